"""Each statement stores one event on a new stream, in a transaction of its own."""

from collections.abc import Iterator
from statistics import mean

from ..figures import Figure, expect
from ..installation import Installation
from ..options import Options
from ..traffic import Load, creation

ROUNDS, ROUND_SECONDS = 2, 4
STATEMENTS = {
    "foldline.events": creation(":id"),
    "bare": """insert into bare (version, occurred_at, id, keyed, low, stream, type, data)
        values (1, now(), gen_random_uuid(), false, false, 'order-' || :id, 'OrderCreated', '{"customerId": "c"}')""",
}


def measure(options: Options) -> Iterator[Figure]:
    """foldline.append from 16 clients, against a bare INSERT into a like table."""
    runs: dict[str, list[tuple[int, float]]] = {table: [] for table in STATEMENTS}
    with Installation(options) as site:
        site.foldline("migrate")
        site.db.execute("create table bare (like foldline.events including all)")
        for table, statement in [*STATEMENTS.items()] * ROUNDS:
            runs[table].append(Load(site, statement, options.scaled(ROUND_SECONDS), "-c16", "-Mprepared").finish())
            expect(
                f"rows in {table}", site.value(f"select count(*) from {table}"), sum(rows for rows, _ in runs[table])
            )
    ours, bare = (mean(rate for _, rate in runs[table]) for table in STATEMENTS)
    yield Figure("append, 16 clients", ours, "events/s", "bare INSERT", bare)
