"""A measured value beside its baseline, and the small tools that measuring needs."""

import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Figure:
    """Both values come from one run, and are in one unit."""

    name: str
    value: float
    unit: str
    baseline: str
    baseline_value: float

    @property
    def ratio(self) -> float | None:
        return self.value / self.baseline_value if self.baseline_value else None

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"ratio": self.ratio}

    def __str__(self) -> str:
        ratio = "-" if self.ratio is None else f"{self.ratio:.2f}"
        value = f"{self.value:12,.2f} {self.unit:11}"
        return f"{self.name:52}{value}{ratio:>8} x {self.baseline} ({self.baseline_value:,.2f})"


class WrongResultError(Exception):
    """A run did not do its work, so its time means nothing."""


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise WrongResultError(f"{what}: expected {expected!r:.300}, found {found!r:.300}")


def timed(action: Callable[..., object], *arguments: object) -> float:
    started = time.monotonic()
    action(*arguments)
    return time.monotonic() - started


def until(what: str, condition: Callable[[], object], pause_seconds: float = 0.02) -> float:
    """Returns the seconds that it took."""
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > PATIENCE_SECONDS:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause_seconds)
    return time.monotonic() - started


def percentile(values: list[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]
