"""Catch-up of other set-ups than the usual one."""

from collections.abc import Iterator

from ..catch_up import catch_up, pipeline_catch_up
from ..checks import BOTH_MODELS, TABLES
from ..figures import Figure
from ..history import History, small_and_usual
from ..installation import PIPELINE, Installation
from ..options import Options

MODES = {
    "Postgres only: stats": (("stats-projector",), tuple(TABLES)),
    "no Kafka: search and stats": (("search-projector", "stats-projector"), BOTH_MODELS),
    "Kafka to search, stats and Redis": ((*PIPELINE, "cache-projector"), (*BOTH_MODELS, "cache")),
}


def figures(options: Options, history: History) -> Iterator[Figure]:
    baseline = pipeline_catch_up(options, history).events_a_second
    for name, (programs, models) in MODES.items():
        with Installation(options, programs) as site:
            site.start()
            rate = catch_up(site, history, models).events_a_second
        yield Figure(f"{name}, {history.events:,} events", rate, "events/s", "Kafka to search and stats", baseline)


def measure(options: Options) -> Iterator[Figure]:
    """Catch-up with Postgres only, without Kafka, and with Redis too, against the usual pipeline."""
    for history in small_and_usual(options):
        yield from figures(options, history)
