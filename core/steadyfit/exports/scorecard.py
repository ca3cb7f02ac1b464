"""A linear model of a table as points: each column gives some, and their sum gives the prediction."""

from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.errors import InputError
from steadyfit.data.tables.cells import quoted
from steadyfit.exports.links import Link, link_of
from steadyfit.exports.terms import (
    DateCycle,
    Number,
    OneHot,
    Pair,
    Ramps,
    Scaled,
    Term,
    Text,
    pairs_of,
    repeated_name,
    terms_of,
)
from steadyfit.releases.columns import is_table
from steadyfit.releases.file import Manifest
from steadyfit.spec.models import NetworkModel
from steadyfit.spec.transforms import Pca, Standardize


@dataclass(frozen=True)
class Curve:
    """A number's `points` [knots, outputs] at its knots. They are linear between the knots, and constant beyond."""

    column: Number
    knots: tuple[float, ...]
    points: Floats
    missing: Floats
    """The points [outputs] of a missing value."""


@dataclass(frozen=True)
class Line:
    """A number x gives (x − `mean`) × `slope` [outputs] points. `std` is the spread that it was scaled by."""

    column: Number
    mean: float
    std: float
    slope: Floats
    missing: Floats
    """The points [outputs] of a missing value."""


@dataclass(frozen=True)
class Categories:
    """The `points` [categories, outputs] of each category. A missing or other value gives none."""

    column: Text | DateCycle
    categories: tuple[str, ...]
    points: Floats


Effect = Curve | Line | Categories


@dataclass(frozen=True)
class Scorecard:
    """A row's score [outputs] is the `intercept` plus the points of each effect and of each pair.

    The `link` makes it a prediction. A regression has one output, in the target's units. A classifier has one for each
    of its `labels`. Under `softmax`, the first of two classes always has 0 points, so the second's are log-odds; the
    points of more classes sum to 0.
    """

    labels: tuple[str, ...]
    link: Link
    intercept: Floats
    effects: tuple[Effect, ...]
    pairs: tuple[Pair, ...]
    """Their points are [first's bins, second's bins, outputs]."""


def scorecard_fault(manifest: Manifest) -> str | None:
    """Return why the release has no scorecard, with the remedy, or None if it has one."""
    others = [step.transform.kind for step in manifest.transforms if not isinstance(step.transform, Standardize | Pca)]
    if not is_table(manifest):
        reason = f"it takes {'images' if manifest.pixels else 'arrays'}, and not the columns of a table"
    elif isinstance(manifest.model, NetworkModel):
        reason = f"its model is `{manifest.model.kind}`, and not `linear`, `least_squares` or `auto`"
    elif others:
        reason = f"after its `{others[0]}` transform, the model is no longer linear in the columns' features"
    elif repeated := repeated_name(term.column.variable for term in terms_of(manifest)):
        reason = f"two of its variables would have the name {quoted(repeated)}"
    else:
        return None
    return f"This release has no scorecard: {reason}. Export it as ONNX."


def scorecard_of(manifest: Manifest, tensors: dict[str, Array]) -> Scorecard:
    """Return the scorecard of what `read_release` returned. Raises `InputError` if the release has none."""
    if fault := scorecard_fault(manifest):
        raise InputError(fault)
    weight, intercept = _on_features(manifest, tensors)
    terms, pairs = terms_of(manifest), pairs_of(manifest)
    blocks = iter(np.split(weight, np.cumsum([one.width for one in terms + pairs])))
    effects = tuple(_effect(term, next(blocks)) for term in terms)
    scored = tuple(replace(pair, points=pair.points @ next(blocks)) for pair in pairs)
    return Scorecard(manifest.labels, link_of(manifest), intercept, effects, scored)


def _on_features(manifest: Manifest, tensors: dict[str, Array]) -> tuple[Floats, Floats]:
    """Return the weight [features, outputs] and the bias [outputs] of the transforms and the model as one layer."""
    weight, bias = tensors["model.head.weight"].T.astype(np.float64), tensors["model.head.bias"].astype(np.float64)
    for number in reversed(range(len(manifest.transforms))):
        mean, factors = tensors[f"transforms.{number}.mean"], tensors[f"transforms.{number}.factors"]
        weight = factors @ weight if factors.ndim == 2 else factors[:, None] * weight
        bias = bias - mean @ weight
    if target := manifest.target:
        return target.std * weight, target.mean + target.std * bias
    if link_of(manifest) != "softmax":
        return weight, bias
    layer = np.vstack([weight, bias])
    layer -= layer[:, :1].copy() if len(bias) == 2 else layer.mean(axis=1, keepdims=True)
    return layer[:-1], layer[-1]


def _effect(term: Term, weight: Floats) -> Effect:
    """Return the effect of a term whose features have this weight [its width, outputs]."""
    match term:
        case Scaled():
            missing = weight[1] if term.flags_missing else np.zeros_like(weight[0])
            return Line(term.column, term.mean, term.std, weight[0] / term.std, missing)
        case Ramps():
            ramps_at_knots = (np.tri(term.width, term.width - 1, -1) - 0.5) * term.height
            return Curve(term.column, term.knots, ramps_at_knots @ weight[:-1], weight[-1])
        case OneHot():
            return Categories(term.column, term.categories, weight[: len(term.categories)])
        case _:
            assert_never(term)
