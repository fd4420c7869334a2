"""Every high event is a new order, and each one is timed from its commit until both read models have it."""

import time
from collections.abc import Iterator

from ..checks import check_against_store, events_in_view
from ..figures import Figure, expect, percentile
from ..history import generated
from ..installation import PIPELINE, Installation, frozen
from ..options import Options
from ..traffic import Probes, for_seconds

# They have about two million events.
LOW_ORDERS = 150_000
HIGH_RATE, QUIET_SECONDS = 200, 5


def measure(options: Options) -> Iterator[Figure]:
    """High events at 200 a second while two million low ones drain, against the same with no backlog."""
    backlog = generated(options, options.scaled(LOW_ORDERS))
    with Installation(options, PIPELINE) as site:
        site.start()
        probes = Probes(site, HIGH_RATE, 0.005)
        quiet = probes.waits_ms(for_seconds(options.scaled(QUIET_SECONDS)))
        with frozen(site.named("outbox-relay")):
            site.foldline("import", backlog.path, "--priority=low")
            site.db.execute("checkpoint")
            low_events = site.value("select count(*) from foldline.events where low")
            expect("events applied before the start", events_in_view(site), len(quiet))
            drained = site.spawn("wait", site.command("wait")).process
        started = time.monotonic()
        waits = probes.waits_ms(lambda: drained.poll() is None)
        seconds = time.monotonic() - started
        expect("the exit code of `foldline wait`", drained.returncode, 0)
        check_against_store(site)
    for percent in (50, 99):
        name = f"high, commit to visible, p{percent}"
        yield Figure(name, percentile(waits, percent), "ms", "with no backlog", percentile(quiet, percent))
    yield Figure("high, rate reached", len(waits) / seconds, "events/s", "the rate asked for", HIGH_RATE)
    yield Figure(
        f"low, {low_events:,} drained", low_events / seconds, "events/s", "the high rate", len(waits) / seconds
    )
