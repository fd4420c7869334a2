"""Operates the console's page in Chromium, as a person would. `browser.rs` sets the scene and runs this."""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, Playwright, expect, sync_playwright

PATIENCE_MS = 90_000
PARKED_STREAM = "order-<b>&#?/ü"
MARKUP = "<img src=x onerror=alert(1)>"
LONG_NUMBER = "123456789012345678901234567890.10"


def press(within: Page | Locator, label: str) -> None:
    within.get_by_role("button", name=label, exact=True).click()


def press_and_confirm(within: Locator, label: str) -> None:
    press(within, label)
    press(within.page.get_by_role("dialog"), label)


def region(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def stats(page: Page) -> Locator:
    return page.get_by_role("listitem", name="stats", exact=True)


def the_pipeline_is_drawn_and_moves(page: Page) -> None:
    names = ["Event store", "Relay", "Kafka", "stats", "stock"]
    expect(region(page, "Pipeline").get_by_role("heading")).to_have_text(names)
    expect(page.locator(".wire.flowing").first).to_be_visible()
    expect(region(page, "Throughput")).to_contain_text(re.compile(r"stored[1-9]"))
    expect(region(page, "Lag").locator("path.line[d*=L]")).to_have_count(2)


def event_text_stays_text_and_numbers_stay_exact(page: Page) -> None:
    region(page, "Parked streams").get_by_role("link", name=PARKED_STREAM).click()
    for name in ("Parked streams", "Trace"):
        expect(region(page, name)).to_contain_text(MARKUP)
        expect(region(page, name)).to_contain_text(LONG_NUMBER)
    expect(page.locator("main img")).to_have_count(0)
    expect(region(page, "Trace")).to_contain_text("stats: parked")


def verify_names_a_wrong_row_and_survives_a_reload(page: Page) -> None:
    press(stats(page), "Verify")
    expect(stats(page)).to_contain_text("1 row differs")
    page.reload()
    expect(stats(page).get_by_role("row").last).to_contain_text("777")
    press(stats(page), "Dismiss")
    expect(stats(page).get_by_role("table")).to_have_count(0)


def a_held_rebuild_shows_its_differences(page: Page) -> None:
    press_and_confirm(stats(page), "Rebuild and hold")
    expect(stats(page)).to_contain_text("is held")
    expect(stats(page).get_by_role("table")).to_contain_text("777")


def nothing_sticks_out(page: Page, screenshots: Path) -> None:
    for name, width in (("narrow", 360), ("medium", 1024), ("wide", 1280)):
        page.set_viewport_size({"width": width, "height": 900})
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=screenshots / f"{name}-{scheme}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name


def a_rebuild_is_promoted_and_rolled_back(page: Page) -> None:
    description = stats(page).get_by_text("order events from Kafka")
    before = description.inner_text()
    press_and_confirm(stats(page), "Rebuild and hold")
    press_and_confirm(stats(page), "Promote")
    expect(description).not_to_have_text(before)
    press_and_confirm(stats(page), "Roll back")
    expect(description).to_have_text(before)
    expect(stats(page).get_by_role("button", name="Roll back")).to_be_visible()


def pausing_asks_first(page: Page) -> None:
    asked: list[str] = []
    page.on("request", lambda request: asked.append(request.method))
    press(stats(page), "Pause")
    press(page.get_by_role("dialog"), "Go back")
    press_and_confirm(stats(page), "Pause")
    expect(page.get_by_role("banner")).to_contain_text("Needs attention")
    press(stats(page), "Resume")
    expect(stats(page)).to_contain_text("following")
    assert asked.count("POST") == 2, asked


def a_parked_stream_is_retried_and_skipped(page: Page) -> None:
    press(region(page, "Parked streams"), "Retry")
    expect(stats(page)).to_contain_text("Still parked: 1 stream")
    press_and_confirm(region(page, "Parked streams"), "Skip")
    expect(region(page, "Parked streams")).to_contain_text("Nothing is parked")
    expect(region(page, "Trace")).to_contain_text("stats: skipped")


def repair_mends_the_wrong_row(page: Page) -> None:
    press_and_confirm(stats(page), "Repair")
    expect(stats(page)).to_contain_text("1 row mended")


def the_read_token_only_looks(page: Page) -> None:
    expect(page.get_by_role("banner")).to_contain_text("Read only")
    expect(stats(page).get_by_role("button", name="Pause")).to_be_disabled()
    page.get_by_role("textbox", name="Stream").fill(PARKED_STREAM)
    press(page, "Trace")
    expect(region(page, "Trace")).to_contain_text("OrderItemAdded")


def an_outage_is_not_shown_as_current(page: Page) -> None:
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)


def open_page(browser: Browser, url: str, token: str, faults: list[str]) -> Page:
    """Opens the page with the token in its address, and notes script errors, violations and outside requests."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    host = url.removeprefix("http://")
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: faults.append(line.text) if "Security Policy" in line.text else None)
    page.on("request", lambda request: faults.append(request.url) if host not in request.url else None)
    page.goto(f"http://operator:{token}@{host}/")
    return page


def launch(playwright: Playwright) -> Browser:
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if chromium is None:
        sys.exit("Chromium is not found: put chromium on the PATH, or set CHROMIUM to its program")
    # Chromium cannot have its sandbox as root.
    return playwright.chromium.launch(executable_path=chromium, chromium_sandbox=os.geteuid() != 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("url", "token", "read_token"):
        parser.add_argument(name)
    parser.add_argument("screenshots", type=Path)
    args = parser.parse_args()

    expect.set_options(timeout=PATIENCE_MS)
    faults: list[str] = []
    with sync_playwright() as playwright:
        browser = launch(playwright)
        page = open_page(browser, args.url, args.token, faults)
        try:
            the_pipeline_is_drawn_and_moves(page)
            event_text_stays_text_and_numbers_stay_exact(page)
            verify_names_a_wrong_row_and_survives_a_reload(page)
            a_held_rebuild_shows_its_differences(page)
            nothing_sticks_out(page, args.screenshots)
            press_and_confirm(stats(page), "Cancel rebuild")
            repair_mends_the_wrong_row(page)
            a_rebuild_is_promoted_and_rolled_back(page)
            pausing_asks_first(page)
            a_parked_stream_is_retried_and_skipped(page)
            an_outage_is_not_shown_as_current(page)
        finally:
            page.screenshot(path=args.screenshots / "last.png", full_page=True)
        the_read_token_only_looks(open_page(browser, args.url, args.read_token, faults))
    assert not faults, faults


if __name__ == "__main__":
    main()
