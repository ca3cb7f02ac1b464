"""The errors of a sweep's specs, each told once and at the place in the sweep that the user can change."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from steadyfit.base.errors import FieldError
from steadyfit.spec.grid import Grid, Path, UnusableKey, dotted, follow, path_of

# One point of a grid: for each key in order, the position of its value.
Choice = tuple[int, ...]

_MOST_VALUES_NAMED = 5
_LONGEST_VALUE = 80


def gather(base: dict[str, Any], grid: Grid, checked: Mapping[Choice, Sequence[FieldError]]) -> Iterator[FieldError]:
    """Yield each distinct error once, at its place in the sweep, and say for which values it occurs.

    `checked` holds the errors, if any, of each point that one check was applied to.
    """
    failing: dict[FieldError, set[Choice]] = defaultdict(set)
    for choice, errors in checked.items():
        for error in errors:
            failing[_locate(error, base, grid, choice)].add(choice)
    for error, choices in failing.items():
        peers = {choice for choice in checked if _has_the_value_at_fault(choice, error, grid)}
        yield FieldError(error.loc, error.msg + _circumstances(grid, choices, peers))


def _locate(error: FieldError, base: dict[str, Any], grid: Grid, choice: Choice) -> FieldError:
    """Move an error from its path in one point's spec to the part of `base` or `grid` that caused it."""
    loc = error.loc
    paths = {key: path_of(key) for key in sorted(grid, key=len, reverse=True)}
    source: Path = ("base",)
    written, depth = base, 0
    if key := next((key for key, path in paths.items() if loc[: len(path)] == path), None):
        if loc == paths[key] and (isinstance(error, UnusableKey) or error.msg.startswith("Unknown field")):
            return FieldError(("grid", key), error.msg)
        position = choice[list(grid).index(key)]
        source, written, depth = ("grid", key, position), grid[key][position], len(paths[key])
    # A section that nobody wrote was made by a key on the way to its field, so that key answers for it.
    section = loc[:-1] if loc[-1:] == ("kind",) else loc
    reached, rest = follow(written, section[depth:])
    for key, path in paths.items():
        if (rest or reached is None) and len(section) > depth and path[: len(section)] == section:
            needs_kind = f"Say which kind this field belongs to: set `{dotted(loc)}` in `base`, or vary it too."
            needs_kind += "".join(error.msg.partition(" Choose one of ")[1:])
            return FieldError(("grid", key), f"`{dotted(loc)}`: {error.msg}" if section == loc else needs_kind)
    return FieldError((*source, *loc[depth:]), error.msg)


def _has_the_value_at_fault(choice: Choice, error: FieldError, grid: Grid) -> bool:
    """Whether this point uses the grid value that the error is about. If it is about none, every point does."""
    match error.loc:
        case ("grid", str(key), position, *_):
            return choice[list(grid).index(key)] == position
        case _:
            return True


def _circumstances(grid: Grid, failing: set[Choice], peers: set[Choice]) -> str:
    """Return a sentence, with a leading space, that tells the failing points from their peers, or "" if all fail."""
    if failing == peers:
        return ""
    seen = {axis: {choice[axis] for choice in failing} for axis in range(len(grid))}
    distinguishing = {axis: seen[axis] for axis in seen if any(choice[axis] not in seen[axis] for choice in peers)}
    matching = {choice for choice in peers if all(choice[axis] in distinguishing[axis] for axis in distinguishing)}
    if matching == failing and all(len(positions) <= _MOST_VALUES_NAMED for positions in distinguishing.values()):
        return f" This happens when {_conditions(grid, distinguishing)}."
    first = {axis: {position} for axis, position in enumerate(min(failing))}
    return f" This happens in {len(failing)} combinations, such as when {_conditions(grid, first)}."


def _conditions(grid: Grid, positions: Mapping[int, set[int]]) -> str:
    """Describe the values at these positions of each axis, as in "`seed` is 0 or 1 and `training.epochs` is 5"."""
    return " and ".join(
        f"`{key}` is {' or '.join(_quoted(values[position]) for position in sorted(positions[axis]))}"
        for axis, (key, values) in enumerate(grid.items())
        if axis in positions
    )


def _quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
