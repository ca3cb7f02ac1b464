"""A sweep: one spec for each combination of a grid's values."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, JsonValue

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.messages import printable
from steadyfit.spec.applied import applied_fields, is_auto
from steadyfit.spec.base import Label, Section
from steadyfit.spec.experiment import Spec
from steadyfit.spec.files import parse_spec
from steadyfit.spec.grid import Path, grid_errors, place
from steadyfit.spec.sweep_errors import Choice, gather

MAX_ERRORS = 20
_MAX_DEPTH = 16


def _is_a_list(values: object) -> object:
    if not isinstance(values, list | tuple):
        raise ValueError('Give one field\'s values as a list, as in "training.epochs": [10, 50].')
    return values


class SweepSpec(Section):
    """Experiments that share `base` and differ in the fields of `grid`."""

    name: Label = None
    """A label for people. It changes no result."""
    base: dict[str, Any] = Field(default_factory=dict)
    """The fields that all experiments share, written as in a spec. Defaults are filled in for each experiment. If the
    grid has `auto` among other models, the settings of training here are for those others."""
    grid: dict[str, Annotated[list[Any], BeforeValidator(_is_a_list)]]
    """The values to try for each field, under a key such as `training.weight_decay` or `privacy.0.epsilon`. They
    replace what `base` has there. Each combination is one experiment, of at most 1,000; the first key varies
    slowest."""
    # Left out of the JSON when it is null, since stored idempotency keys hold hashes of that JSON.
    metric: str | None = Field(default=None, exclude_if=lambda metric: metric is None)
    """What the sweep is ranked by, unless a request asks for another, such as `auc`. Null is `accuracy`, or in
    regression `r2`."""


class Point(NamedTuple):
    """One experiment of a sweep: its value for each key of the grid, and the spec that they make."""

    values: list[JsonValue]
    spec: Spec


def expand(sweep: SweepSpec, resolve: Callable[[Spec], Spec]) -> list[Point]:
    """Return every point of the grid with its resolved spec, the first key varying slowest.

    Raises `SpecError` if any of them cannot run.
    """
    base, grid = sweep.base, sweep.grid
    _raise_if_any(grid_errors(grid) or [*_unstorable(base, ("base",)), *_unstorable(grid, ("grid",))])

    points = []
    # Apart, because a spec that does not parse says nothing about whether it would resolve.
    parsing: dict[Choice, list[FieldError]] = {}
    resolving: dict[Choice, list[FieldError]] = {}
    for choice in itertools.product(*(range(len(values)) for values in grid.values())):
        chosen = {key: grid[key][position] for key, position in zip(grid, choice, strict=True)}
        errors = parsing[choice] = []
        try:
            spec = _spec_with(_base_for(chosen, sweep), chosen)
            errors = resolving[choice] = []
            points.append(Point(list(chosen.values()), resolve(spec)))
        except SpecError as failure:
            errors += failure.errors
    _raise_if_any([*gather(base, grid, parsing), *gather(base, grid, resolving)])
    return points


def _base_for(chosen: Mapping[str, Any], sweep: SweepSpec) -> dict[str, Any]:
    """Return `base`, but for `auto` among other models without their settings, which it would refuse."""
    model = {"kind": chosen["model.kind"]} if "model.kind" in chosen else chosen.get("model")
    is_one_of_several = any(len(sweep.grid.get(key, ())) > 1 for key in ("model", "model.kind"))
    if not (is_one_of_several and is_auto({"model": model})):
        return sweep.base
    fields: dict[str, Any] = applied_fields({**sweep.base, "model": model}) | {"model": {}}
    if isinstance(training := fields.get("training"), dict):
        training.pop("epochs", None)
    return fields


def _spec_with(base: dict[str, Any], chosen: Mapping[str, Any]) -> Spec:
    """Parse `base` with each chosen value set at its key."""
    fields = copy.deepcopy(base)
    # A section comes before the fields inside it, and `privacy` after the fields that its default follows from.
    for key in sorted(chosen, key=lambda key: (key.startswith("privacy."), len(key))):
        if key.startswith("privacy.") and "privacy" not in fields:
            # An ε or a δ chooses `everyone`, whichever guarantee the default entry has.
            implied = {"protects"} if any(each.endswith((".epsilon", ".delta")) for each in chosen) else None
            default = parse_spec(fields).privacy
            fields["privacy"] = [entry.model_dump(exclude_unset=True, exclude=implied) for entry in default]
        place(fields, key, chosen[key])
    return parse_spec(fields)


def _unstorable(value: object, loc: Path) -> Iterator[FieldError]:
    """Yield an error for each part of `value` that strict JSON cannot carry.

    A spec's own checks would miss it in a field of `base` that the grid replaces.
    """
    match value:
        case _ if len(loc) > _MAX_DEPTH:
            yield FieldError(loc, "No field of a spec is nested this deep. Remove the extra levels.")
        case float() if not math.isfinite(value):
            yield FieldError(loc, "NaN and infinity cannot be used: give a finite number.")
        case str() if printable(value) != value:
            yield FieldError(loc, "This text holds a NUL or half of a surrogate pair. Remove that character.")
        case list():
            for position, item in enumerate(value):
                yield from _unstorable(item, (*loc, position))
        case dict():
            for name, item in value.items():
                yield from _unstorable(name, (*loc, name))
                yield from _unstorable(item, (*loc, name))


def _raise_if_any(errors: list[FieldError]) -> None:
    if len(errors) > MAX_ERRORS:
        rest = FieldError((), f"And {len(errors) - MAX_ERRORS} more. Correct those above to see them.")
        errors = [*errors[:MAX_ERRORS], rest]
    if errors:
        raise SpecError(errors)
