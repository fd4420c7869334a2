"""The replicas share this machine's cores, so this shows what sharing costs, and not what more machines would give."""

from collections.abc import Iterator

from ..catch_up import pipeline_catch_up
from ..figures import Figure
from ..history import usual
from ..options import Options


def measure(options: Options) -> Iterator[Figure]:
    """Catch-up with 2 and 4 replicas of each projector, against 1."""
    one = pipeline_catch_up(options, usual(options))
    for replicas in (2, 4):
        many = pipeline_catch_up(options, usual(options), replicas)
        yield Figure(f"{replicas} replicas", many.events_a_second, "events/s", "1 replica", one.events_a_second)
        yield Figure(f"{replicas} replicas, peak memory", many.peak_mib, "MiB", "1 replica", one.peak_mib)
