"""`plan` learns its costs from one backlog and a trickle. It then predicts a load and a backlog that it has not seen."""

import json
from collections.abc import Iterator
from statistics import mean
from typing import Any

from ..checks import check_against_store
from ..figures import Figure, percentile, until
from ..history import History, orders_copied, usual, written
from ..installation import Installation, frozen
from ..options import Options
from ..traffic import Load, Probes, creation, for_seconds

LOAD_RATE, PROBE_RATE = 1000, 50
TRICKLE_SECONDS, LOAD_SECONDS = 4, 10


def predict(site: Installation, arrival_rate: float, *flags: str) -> Any:
    """For the one replica that runs."""
    metrics = f"--metrics=http://{site.named('stats-projector')[0].address('metrics')}/metrics"
    given = f"--arrival-rate={arrival_rate}", "--target-ms=60000", *flags
    return json.loads(site.foldline("plan", "stats", "--json", metrics, *given))["choices"][0]


def drain(site: Installation, backlog: History) -> float:
    """The whole backlog is in Kafka before the projector may take any."""
    last = {stream.removeprefix("order-"): events for stream, events in list(backlog.streams.items())[-100:]}
    applied = "select sum(version) from orders_view where id = any(%s)"
    with frozen(site.named("stats-projector")):
        site.foldline("import", backlog.path)
        until("the relay", lambda: site.status()["relay"]["lagEvents"] == 0, 0.1)
    seconds = until("the backlog", lambda: site.value(applied, list(last)) == sum(last.values()))
    check_against_store(site, with_search=False)
    return seconds


def measure(options: Options) -> Iterator[Figure]:
    """The wait and the drain time that `foldline plan` predicts for stats, against measured ones."""
    first, second = (written(options, orders_copied(usual(options), suffix)) for suffix in "ab")
    with Installation(options, ("outbox-relay", "stats-projector")) as site:
        site.start()
        probes = Probes(site, PROBE_RATE, 0.001, with_search=False)
        drain(site, first)
        trickle = probes.waits_ms(for_seconds(options.scaled(TRICKLE_SECONDS)))
        transit_ms = max(0, mean(trickle) - 1000 * predict(site, PROBE_RATE)["meanWaitSeconds"])
        loaded = predict(site, LOAD_RATE + PROBE_RATE, f"--transit-ms={transit_ms}")
        behind = predict(site, 0, f"--backlog={second.events}")

        load = Load(site, creation(":id"), options.scaled(LOAD_SECONDS), "-c4", f"-R{LOAD_RATE}")
        waits = probes.waits_ms(load.is_running)
        _, rate = load.finish()
        seconds = drain(site, second)
    yield Figure("load reached", rate, "events/s", "the rate planned for", LOAD_RATE)
    yield Figure("transit, given to plan", transit_ms, "ms", "the mean wait of a trickle", mean(trickle))
    yield Figure("predicted mean wait", 1000 * loaded["meanWaitSeconds"], "ms", "measured", mean(waits))
    yield Figure("predicted p99 wait", 1000 * loaded["percentileWaitSeconds"], "ms", "measured", percentile(waits, 99))
    yield Figure(f"predicted drain of {second.events:,} events", behind["drainSeconds"], "s", "measured", seconds)
