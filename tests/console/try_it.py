"""Places an order through the order API's page in Chromium, as a person would. `browser.rs` runs this."""

import argparse
import json

from browser import PATIENCE_MS, launch, press
from playwright.sync_api import Page, expect, sync_playwright


def sign_in_when_asked(page: Page, token: str, challenges: list[str]) -> None:
    """Stands in for the browser's prompt, which appears only for a challenge that Chromium understands."""
    session = page.context.new_cdp_session(page)

    def answer(event: dict) -> None:
        challenges.append(event["authChallenge"]["realm"])
        credentials = {"response": "ProvideCredentials", "username": "anyone", "password": token}
        session.send("Fetch.continueWithAuth", {"requestId": event["requestId"], "authChallengeResponse": credentials})

    session.on("Fetch.authRequired", answer)
    session.on(
        "Fetch.requestPaused", lambda event: session.send("Fetch.continueRequest", {"requestId": event["requestId"]})
    )
    session.send("Fetch.enable", {"handleAuthRequests": True})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("url", "token", "order"):
        parser.add_argument(name)
    args = parser.parse_args()

    expect.set_options(timeout=PATIENCE_MS)
    challenges: list[str] = []
    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        page.set_default_timeout(PATIENCE_MS)
        sign_in_when_asked(page, args.token, challenges)
        page.goto(f"{args.url}/docs")
        assert challenges == ["Foldline"], f"the browser's prompts were {challenges}, and it shows {page.content()}"

        call = page.locator(".opblock-post").filter(has=page.locator('[data-path="/orders"]'))
        call.locator(".opblock-summary-control").click()
        call.locator("textarea").fill(json.dumps({"orderId": args.order, "customerId": "ada"}))
        press(call, "Execute")
        expect(call.locator(".live-responses-table")).to_contain_text(f"order-{args.order}@1")


if __name__ == "__main__":
    main()
