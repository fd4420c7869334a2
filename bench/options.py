"""What a run was asked to do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """The command line's choices, and a folder for files that last as long as the run."""

    binaries: Path
    file: Path | None
    scale: float
    peer_jars: Path | None
    work: Path

    def scaled(self, amount: int, least: int = 1) -> int:
        return max(least, round(amount * self.scale))
