"""Histories that each strain one part of the pipeline."""

from collections.abc import Iterator

from ..catch_up import pipeline_catch_up
from ..figures import Figure
from ..history import USUAL_ORDERS, generated
from ..options import Options

ORDERS = {"tiny": 2_000_000, "interleaved": 25_000, "huge": 10, "hot-product": 15_000}


def measure(options: Options) -> Iterator[Figure]:
    """Catch-up of each shape of `foldline generate`, against the realistic one."""
    realistic = pipeline_catch_up(options, generated(options, options.scaled(USUAL_ORDERS)))
    for shape, orders in ORDERS.items():
        run = pipeline_catch_up(options, generated(options, options.scaled(orders), shape))
        yield Figure(shape, run.events_a_second, "events/s", "realistic", realistic.events_a_second)
        yield Figure(f"{shape}, peak memory", run.peak_mib, "MiB", "realistic", realistic.peak_mib)
