"""Times a pipeline that works off a backlog."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from .checks import BOTH_MODELS, caught_up, check, events_in_view
from .figures import expect, until
from .history import History
from .installation import PIPELINE, Installation, frozen
from .options import Options


@dataclass(frozen=True)
class CatchUp:
    """Memory is the sum of each process's peak."""

    seconds: float
    events_a_second: float
    peak_mib: float


def catch_up(site: Installation, history: History, names: Sequence[str] = BOTH_MODELS) -> CatchUp:
    """Imports while the store's readers are frozen, and times from their thaw until the models can be queried."""
    done = caught_up(site, history.models, names)
    with frozen(site.named("outbox-relay") or site.services):
        site.foldline("import", history.path)
        site.db.execute("checkpoint")
        expect("events applied before the start", events_in_view(site), 0)
    seconds = until("the read models", done)
    peak_mib = sum(service.peak_mib() for service in site.services)
    check(site, history.models, names)
    return CatchUp(seconds, history.events / seconds, peak_mib)


@cache
def pipeline_catch_up(options: Options, history: History, replicas: int = 1) -> CatchUp:
    """Through Kafka to search and stats. It is the baseline of several measures, and is run once."""
    with Installation(options, PIPELINE) as site:
        site.start(replicas)
        return catch_up(site, history)
