"""Loads dashboards into Grafana's own schema types, and names each field that does not fit them.

Usage: check.py DASHBOARD.json...
"""

import enum
import json
import sys
import types
import typing
from collections.abc import Iterator
from pathlib import Path

from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard


def fits(value: object, hint: typing.Any) -> bool:
    """Whether a value has a declared type. The SDK itself takes anything."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, argument) for argument in arguments)
    if origin is typing.Literal:
        return value in arguments
    if isinstance(hint, enum.EnumMeta):
        return value in list(hint)
    return isinstance(value, (int, float) if hint is float else origin or hint)


def misfits(written: object, loaded: typing.Any, place: str) -> Iterator[str]:
    """Walks the JSON beside what was loaded from it."""
    if isinstance(written, list):
        for index, (item, loaded_item) in enumerate(zip(written, loaded, strict=True)):
            yield from misfits(item, loaded_item, f"{place}[{index}]")
    elif isinstance(written, dict):
        fields = loaded if isinstance(loaded, dict) else loaded.to_json()
        for name, value in written.items():
            if name in fields:
                yield from misfits(value, fields[name], f"{place}.{name}")
            else:
                yield f"{place}.{name}: {type(loaded).__name__} has no such field"
        if isinstance(loaded, dict) and place.endswith(("].options", ".custom")) and ".mappings" not in place:
            yield f"{place}: no such kind of panel"
        for name, hint in typing.get_type_hints(type(loaded)).items():
            if (value := getattr(loaded, name)) is not None and not fits(value, hint):
                yield f"{place}.{name}: {value!r} is no {hint}"


def main() -> int:
    register_default_plugins()
    found: list[str] = []
    for path in sys.argv[1:]:
        written = json.loads(Path(path).read_text(encoding="utf-8"))
        found += misfits(written, Dashboard.from_json(written), path)
    print("\n".join(found), end="\n" if found else "", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
