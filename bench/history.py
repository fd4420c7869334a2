"""Event files, and the read models that they must give."""

import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from .model import Event, Models, read_events, read_models
from .options import Options

USUAL_ORDERS, FEW_ORDERS = 30_000, 300


@dataclass(frozen=True)
class History:
    """A file in which every event has its version and its time."""

    path: Path

    def __iter__(self) -> Iterator[Event]:
        return read_events(self.path)

    @cached_property
    def streams(self) -> Counter[str]:
        """How many events each has."""
        return Counter(event["stream"] for event in self)

    @property
    def events(self) -> int:
        return self.streams.total()

    @cached_property
    def models(self) -> Models:
        return read_models(self)


@cache
def generated(options: Options, orders: int, shape: str = "realistic") -> History:
    path = options.work / f"{shape}-{orders}.ndjson"
    with path.open("w") as out:
        command = [str(options.binaries / "foldline"), "generate", f"--orders={orders}", f"--shape={shape}"]
        subprocess.run(command, stdout=out, check=True)
    return History(path)


@cache
def usual(options: Options) -> History:
    """The given file, or else a generated one."""
    return History(options.file) if options.file else generated(options, options.scaled(USUAL_ORDERS))


def small_and_usual(options: Options) -> list[History]:
    """The small one shows a path's fixed cost."""
    return [generated(options, options.scaled(FEW_ORDERS, least=100)), usual(options)]


def written(options: Options, events: Iterable[Event]) -> History:
    with tempfile.NamedTemporaryFile("w", dir=options.work, suffix=".ndjson", delete=False) as out:
        out.writelines(json.dumps(event, default=str) + "\n" for event in events)
    return History(Path(out.name))


def orders_copied(events: Iterable[Event], suffix: str) -> Iterator[Event]:
    """The same orders under other ids, so that one store can take a history many times."""
    for event in events:
        if event["stream"].startswith("order-"):
            yield event | {"stream": event["stream"] + suffix, "id": None}
