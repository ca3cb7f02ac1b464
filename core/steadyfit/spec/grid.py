"""A sweep's grid: keys that are paths into a spec, each with the values to try there."""

import copy
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from steadyfit.base.errors import FieldError, SpecError

MAX_EXPERIMENTS = 1000
_MAX_KEYS = 50

Grid = Mapping[str, Sequence[Any]]
Path = tuple[str | int, ...]

_KEY = re.compile(r"\w{1,50}(\.\w{1,50}){0,9}", re.ASCII)
_POSITION = re.compile(r"0|[1-9][0-9]*")


def path_of(key: str) -> Path:
    """Split a dotted key into a path: "privacy.0.budget" gives ("privacy", 0, "budget")."""
    return tuple(int(part) if _POSITION.fullmatch(part) else part for part in key.split("."))


def dotted(path: Path) -> str:
    """Join a path into a dotted key. This is the inverse of `path_of`."""
    return ".".join(map(str, path))


def follow(value: Any, path: Path) -> tuple[Any, Path]:
    """Descend into `value` as far along `path` as it goes. Return the value reached and the rest of the path."""
    for depth, part in enumerate(path):
        if part not in (value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()):
            return value, path[depth:]
        value = value[part]
    return value, ()


def place(fields: dict[str, Any], key: str, value: Any) -> None:
    """Set the field at `key`, making the sections on the way. Raises `SpecError`, at the key's own path."""
    path = path_of(key)
    parent: Any = fields
    for depth, part in enumerate(path):
        if reason := _why_unreachable(parent, dotted(path[:depth]) or "base", part):
            raise SpecError([UnusableKey(path, reason)])
        if depth == len(path) - 1:
            parent[part] = copy.deepcopy(value)
        elif (parent.get(part) if isinstance(parent, dict) else parent[part]) is None:
            parent[part] = [] if isinstance(path[depth + 1], int) else {}
        parent = parent[part]


class UnusableKey(FieldError):
    """The error for a grid key that leads to no place in the spec, whatever its value."""


def _why_unreachable(parent: object, name: str, part: str | int) -> str | None:
    """Return why `part` cannot be set in `parent`, whose dotted path is `name`, or None if it can."""
    match parent, part:
        case dict(), str():
            return None
        case list(entries), int(position) if position < len(entries):
            return None
        case list(entries), int():
            return f"`{name}` has no entry {part}: it has {len(entries)}, counted from 0. Add that entry to `base`."
        case list(), _:
            return f"`{name}` is a list. Name one entry by its position, as in `{name}.0.{part}`."
        case dict(), _:
            return f"`{name}` is not a list. Name one of its fields."
        case _:
            return f"`{name}` is a single value here, so it has no `{part}`. Vary `{name}` itself, or change it."


def grid_errors(grid: Grid) -> list[FieldError]:
    """Return the errors in the grid's size, keys and values that can be found without expanding it."""
    if reason := _size_fault(grid):
        return [FieldError(("grid",), reason)]
    return [*_key_errors(grid)] or [*_repeated_values(grid), *_overlaps(grid)]


def _size_fault(grid: Grid) -> str | None:
    if not grid:
        return 'Give at least one field to vary, as in {"training.weight_decay": [0, 0.01]}.'
    if len(grid) > _MAX_KEYS:
        return f"A grid may have at most {_MAX_KEYS} keys. Move the fields that have one value into `base`."
    sizes = [len(values) for values in grid.values() if len(values) != 1]
    if math.prod(sizes) <= MAX_EXPERIMENTS:
        return None
    return (
        f"This grid makes {math.prod(sizes):,} experiments ({' × '.join(map(str, sizes))} values), and a sweep may "
        f"have at most {MAX_EXPERIMENTS:,}. Use fewer values, or split one key's values between several sweeps."
    )


def _key_errors(grid: Grid) -> Iterator[FieldError]:
    for key, values in grid.items():
        if not _KEY.fullmatch(key):
            reason = "Join field names and list positions by dots, as in `training.epochs` or `privacy.0.budget`."
            yield FieldError(("grid", key), reason)
        elif not values:
            yield FieldError(("grid", key), "List at least one value, or remove this key.")


def _repeated_values(grid: Grid) -> Iterator[FieldError]:
    for key, values in grid.items():
        for position, value in enumerate(values):
            first = values.index(value)
            if first < position and isinstance(value, bool) == isinstance(values[first], bool):
                reason = f"This repeats value {first}, and would give the same results. To repeat a run, vary `seed`."
                yield FieldError(("grid", key, position), reason)


def _overlaps(grid: Grid) -> Iterator[FieldError]:
    """Yield an error wherever one key would overwrite a part of another key's value.

    One key may complete another's values but not overrule them, or the table would show what did not run.
    """
    for outer, inner in [(outer, inner) for outer in grid for inner in grid if inner.startswith(f"{outer}.")]:
        for position, value in enumerate(grid[outer]):
            reached, rest = follow(value, path_of(inner.removeprefix(f"{outer}.")))
            if not rest:
                reason = f"This value sets `{inner}`, which is a key of the grid too. Set it in one place."
            elif not isinstance(reached, dict):
                reason = (
                    f"This value has no place for `{inner}`, which is a key of the grid too. Remove that key "
                    f"and write out each value of `{outer}` in full."
                )
            else:
                continue
            yield FieldError(("grid", outer, position), reason)
