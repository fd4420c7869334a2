"""The bare COPY is given the very rows that the import stored, ready made."""

from collections.abc import Iterator

from ..figures import Figure, expect, timed
from ..history import usual
from ..installation import Installation
from ..options import Options

COLUMNS = "version, occurred_at, id, keyed, low, stream, type, data, metadata"


def measure(options: Options) -> Iterator[Figure]:
    """foldline import, against a bare COPY into a like table."""
    history = usual(options)
    with Installation(options) as site:
        site.foldline("migrate")
        site.db.execute("create table bare (like foldline.events including all)")
        rows = site.folder / "rows"
        seconds = timed(site.foldline, "import", history.path)
        site.psql(f"\\copy (select {COLUMNS} from foldline.events order by seq) to '{rows}'")
        bare = timed(site.psql, f"\\copy bare ({COLUMNS}) from '{rows}'")
        again = timed(site.foldline, "import", history.path)
        for table in ("foldline.events", "bare"):
            stored = dict(site.db.execute(f"select stream, count(*) from {table} group by stream").fetchall())
            expect(f"the streams in {table}", stored, dict(history.streams))
    yield Figure(f"import of {history.events:,} events", seconds, "s", "bare COPY", bare)
    yield Figure("import of the same file again", again, "s", "bare COPY", bare)
