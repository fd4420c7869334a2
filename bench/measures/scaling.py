"""Time and memory must grow no faster than the job."""

from collections.abc import Iterator

from ..catch_up import pipeline_catch_up
from ..figures import Figure
from ..history import written
from ..model import Event
from ..options import Options

PRODUCTS = 1000


def orders(count: int, lines: int) -> Iterator[Event]:
    for order in range(count):
        created = "OrderCreated", {"customerId": f"c{order % 1000}"}
        items = ({"productId": f"p{(order + line) % PRODUCTS}", "name": "Teapot"} for line in range(lines))
        added = [("OrderItemAdded", item | {"quantity": 2, "unitPrice": "1.25"}) for item in items]
        events: list[tuple[str, object]] = [created, *added, ("OrderConfirmed", {})]
        for version, (kind, data) in enumerate(events, 1):
            place = {"stream": f"order-{order}", "version": version}
            yield place | {"type": kind, "occurredAt": "2025-01-01T00:00:00Z", "data": data}


def measure(options: Options) -> Iterator[Figure]:
    """Catch-up of ten times the events, the streams, and the lines in one order."""
    streams, few, lines = options.scaled(10_000), options.scaled(5000), options.scaled(10_000)
    sizes = {  # Orders, and lines in each, before and after.
        f"events ({few:,} orders of 10, then 100)": ((few, 8), (few, 98)),
        f"streams (from {streams:,})": ((streams, 1), (10 * streams, 1)),
        f"lines in one order (from {lines:,})": ((1, lines), (1, 10 * lines)),
    }
    for name, pair in sizes.items():
        small, large = (pipeline_catch_up(options, written(options, orders(*size))) for size in pair)
        yield Figure(f"10 x the {name}", large.seconds, "s", "a tenth of it", small.seconds)
        yield Figure(
            f"10 x the {name.partition(' (')[0]}, peak memory", large.peak_mib, "MiB", "a tenth of it", small.peak_mib
        )
