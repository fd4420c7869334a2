"""All projections are rebuilt at once, as they caught up at once."""

from collections.abc import Iterator

from ..catch_up import catch_up
from ..checks import check
from ..figures import Figure, expect, timed, until
from ..history import History, small_and_usual
from ..installation import PIPELINE, Installation
from ..options import Options


def figures(options: Options, history: History) -> Iterator[Figure]:
    with Installation(options, PIPELINE) as site:
        site.start()
        baseline = catch_up(site, history).seconds
        site.foldline("wait")
        projections = len(site.status()["projections"])
        newest = site.value("select max(number) from foldline.generations")
        new = "select count(*) from foldline.generations where number > %s"

        command = site.spawn("rebuild", site.command("rebuild", "--all")).process

        def filled() -> bool:
            return bool(command.poll() or site.value(f"{new} and fill_after is null", newest) == projections)

        fill = until("the fill", filled)
        whole = fill + timed(command.wait)
        expect("the rebuild's exit code", command.returncode, 0)
        expect("new generations that serve", site.value(f"{new} and state = 'serving'", newest), projections)
        check(site, history.models)
        verify = timed(site.foldline, "verify")
    times = {"rebuild, without its verify pass": fill, "rebuild, verified and switched": whole, "verify": verify}
    for name, seconds in times.items():
        yield Figure(f"{name}, {history.events:,} events", seconds, "s", "catch-up", baseline)


def measure(options: Options) -> Iterator[Figure]:
    """A rebuild's fill, a whole rebuild, and verify, against catch-up of the same events."""
    for history in small_and_usual(options):
        yield from figures(options, history)
