"""Both write to a file."""

import subprocess
from collections.abc import Iterator
from functools import partial

from ..figures import Figure, expect, timed
from ..history import History, small_and_usual
from ..installation import Installation
from ..options import Options


def figures(options: Options, history: History) -> Iterator[Figure]:
    with Installation(options) as site:
        site.foldline("migrate")
        site.foldline("import", history.path)
        # Or the first reader would pay for marking the rows as committed.
        site.db.execute("vacuum analyze foldline.events")
        exported = History(site.folder / "exported.ndjson")
        with exported.path.open("w") as out:
            seconds = timed(partial(subprocess.check_call, site.command("export"), env=site.environment, stdout=out))
        bare = timed(site.psql, f"\\copy foldline.events to '{site.folder / 'rows'}'")
    expect("the export folds to the same read models", exported.models == history.models, True)
    yield Figure(f"export of {history.events:,} events", seconds, "s", "bare COPY", bare)


def measure(options: Options) -> Iterator[Figure]:
    """foldline export, against a bare COPY out of the store."""
    for history in small_and_usual(options):
        yield from figures(options, history)
