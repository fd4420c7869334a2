"""No projector runs, so the whole store is backlog, which is the most that `status` has to count."""

from collections.abc import Iterator
from statistics import median

from ..figures import Figure, expect, timed, until
from ..installation import Installation
from ..options import Options

EVENTS, CALLS = 10_000_000, 5
FILL = """
    insert into foldline.events (version, occurred_at, id, keyed, low, stream, type, data)
    select n %% 10 + 1, now(), '00000000-0000-0000-0000-000000000000', false, false,
           'order-' || (1000000000 + n / 10), 'Noted', '{}'
    from generate_series(%s::bigint, %s::bigint) n"""


def status_ms(site: Installation, stored: int, events: int) -> float:
    site.db.execute(FILL, (stored + 1, events))
    until("every event to have its position", lambda: not site.value("select more from foldline.advance()"), 0)
    status = site.status()
    expect("the store's events", status["position"], events)
    expect("the largest lag", max(each["lagEvents"] for each in status["projections"]), events)
    return 1000 * median(timed(site.status) for _ in range(CALLS))


def measure(options: Options) -> Iterator[Figure]:
    """foldline status on ten million events, against a thousandth of them."""
    many = options.scaled(EVENTS, least=1000)
    few = many // 1000
    with Installation(options) as site:
        site.foldline("migrate")
        site.db.execute("select foldline.admit_category('order')")
        small, large = status_ms(site, 0, few), status_ms(site, few, many)
    yield Figure(f"status on {many:,} events", large, "ms", f"on {few:,}", small)
