"""The same events, servers and checks for both sides. Foldline goes first, so the peer has the warmer servers."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

from .. import peer
from ..checks import caught_up, check, events_in_search, events_in_view
from ..figures import Figure, expect, percentile, until
from ..history import History, orders_copied, usual, written
from ..installation import PIPELINE, Installation, cpu_seconds, frozen
from ..model import Event, moment, read_models
from ..options import Options
from ..traffic import Load, Probes, creation

TIMED_COPIES = 2
LOAD_RATE, PROBE_RATE = 1000, 30
# The peer's compiler needs about a minute of this load.
WARM_SECONDS, PROBED_SECONDS = 60, 30
FIRST: Event = {
    "stream": "order-first",
    "version": 1,
    "type": "OrderCreated",
    "occurredAt": "2025-01-01T00:00:00Z",
    "data": {"customerId": "c"},
}


def known_to_peer(events: Iterable[Event]) -> Iterator[Event]:
    """The peer has no stock and no removal of lines, and keeps times to the millisecond."""
    versions = Counter[str]()
    for event in events:
        if event["stream"].startswith("order-") and event["type"] != "OrderItemRemoved":
            versions[event["stream"]] += 1
            occurred_at = moment(event["occurredAt"]).isoformat(timespec="milliseconds")
            yield event | {"version": versions[event["stream"]], "occurredAt": occurred_at}


def append(site: Installation, side: str, events: Iterable[Event]) -> None:
    """One transaction an order."""
    streams = defaultdict(list)
    for event in events:
        streams[event["stream"]].append({key: event[key] for key in ("type", "occurredAt", "data")})
    with site.connect() as db:
        db.execute("set synchronous_commit = off")
        for stream, batch in streams.items():
            db.execute(f"select {side}.append(%s, 0, %s::jsonb)", (stream, json.dumps(batch, default=str)))
        db.execute("checkpoint")


@contextmanager
def running(options: Options, side: str, mode: str) -> Iterator[Installation]:
    """Foldline's default settings serve both modes."""
    with Installation(options, PIPELINE) as site:
        if side == "peer":
            peer.start(site, mode)
        else:
            site.start()
        # One event alone, since Debezium's first snapshot does not keep a stream's order.
        append(site, side, [FIRST])
        until("the first order", caught_up(site, read_models([FIRST])), 0.25)
        yield site


def catch_up(options: Options, side: str, history: History) -> dict[tuple[str, str], float]:
    def copies(*suffixes: str) -> Iterator[Event]:
        return chain.from_iterable(map(partial(orders_copied, history), suffixes))

    timed = [f"t{copy}" for copy in range(TIMED_COPIES)]
    models = read_models(chain([FIRST], copies("w", *timed)))
    with running(options, side, "throughput") as site:
        append(site, side, copies("w"))
        until("the warm-up", caught_up(site, read_models(chain([FIRST], copies("w")))), 0.25)
        done, processes = caught_up(site, models), [service.process for service in site.services]
        applied = events_in_view(site)
        with frozen(site.services[:1]):
            append(site, side, copies(*timed))
            expect("events applied before the start", events_in_view(site), applied)
            cpu_before = cpu_seconds(processes)
        seconds, events = until("the read models", done, 0.05), TIMED_COPIES * history.events
        figures = {
            ("catch-up", "events/s"): events / seconds,
            ("own CPU", "µs/event"): 1e6 * (cpu_seconds(processes) - cpu_before) / events,
            ("peak memory", "MiB"): sum(service.peak_mib() for service in site.services),
        }
        check(site, models)
        return figures


def latency(options: Options, side: str) -> dict[tuple[str, str], float]:
    warm_seconds = options.scaled(WARM_SECONDS)
    with running(options, side, "latency") as site:
        load = Load(site, creation(":id", side), warm_seconds + options.scaled(PROBED_SECONDS), "-c4", f"-R{LOAD_RATE}")
        time.sleep(warm_seconds)
        waits = Probes(site, PROBE_RATE, 0.001, side).waits_ms(load.is_running)
        appended, rate = load.finish()
        events = 1 + appended + len(waits)
        until("every order of the load", lambda: events_in_view(site) == events == events_in_search(site), 0.25)
    waited = {(f"commit to visible, p{percent}", "ms"): percentile(waits, percent) for percent in (50, 99)}
    return waited | {("load reached", "events/s"): rate}


def measure(options: Options) -> Iterator[Figure]:
    """Catch-up, memory and latency, against Debezium and Kafka Streams."""
    history = written(options, known_to_peer(usual(options)))
    for contest in (partial(catch_up, history=history), partial(latency)):
        ours, theirs = contest(options, "foldline"), contest(options, "peer")
        for (name, unit), value in ours.items():
            yield Figure(name, value, unit, "Debezium + Kafka Streams", theirs[name, unit])
