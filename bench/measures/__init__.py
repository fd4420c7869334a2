"""Every measure by name. Each file has one, as a function `measure` that yields its figures."""

from collections.abc import Callable, Iterator

from ..figures import Figure
from ..options import Options
from . import (
    append,
    export,
    http,
    idle,
    importing,
    modes,
    plan,
    priority,
    race,
    rebuild,
    replicas,
    scaling,
    shapes,
    status,
)

# Idle comes first, while the servers have no earlier work to tidy up.
MEASURES: dict[str, Callable[[Options], Iterator[Figure]]] = {
    "idle": idle.measure,
    "append": append.measure,
    "import": importing.measure,
    "export": export.measure,
    "http": http.measure,
    "rebuild": rebuild.measure,
    "modes": modes.measure,
    "priority": priority.measure,
    "plan": plan.measure,
    "scaling": scaling.measure,
    "shapes": shapes.measure,
    "replicas": replicas.measure,
    "status": status.measure,
    "race": race.measure,
}
