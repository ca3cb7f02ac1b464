"""Pairs of columns for a table's `auto` model: a few rounds of boosting, each with one table of two columns' bins."""

import math
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import softmax

from steadyfit.base.arrays import Floats, Indices
from steadyfit.data.dataset import Examples
from steadyfit.dp.curator import Curator
from steadyfit.dp.encoding import bin_count, bin_of, points_of
from steadyfit.dp.gradients import clip_factors, row_lengths
from steadyfit.dp.model import AutoModel
from steadyfit.dp.plan import standardized
from steadyfit.spec.schema import Bins, EncodedPair, PrivateEncoding

# Below this ñ·μ of the whole budget, pairs cost more than they gain.
_LEAST_SIGNAL = 1500
# These bound the time for each row, and the size of a table.
_MOST_COLUMNS, _MOST_CATEGORIES, _MOST_CLASSES, _MOST_ROUNDS = 16, 63, 32, 4
# The shares of a round's μ² that choose its pair, and of the rest that go to the cells' curvatures.
_CHOICE_SHARE, _CURVATURE_SHARE = 0.15, 0.2
# A pair is chosen on a sample of the records, if that still has this many and this ñ·μ of its own.
_ENOUGH_RECORDS, _ENOUGH_SIGNAL = 60_000, 1500
_REGRESSION_CLIP, _CLASSIFICATION_CLIP = 0.6, 0.8
_PRIOR_VARIANCES = np.array([0, *np.geomspace(1e-4, 1, 25)])


def can_have_pairs(encoding: PrivateEncoding, classes: int, signal: float) -> bool:
    """Tell whether pairs are worth a share of the budget. `signal` is ñ times the whole budget's μ."""
    return signal >= _LEAST_SIGNAL and classes <= _MOST_CLASSES and len(_usable_columns(encoding)) >= 2


def with_pairs(curator: Curator, model: AutoModel, count: float, mu: float) -> AutoModel:
    """Spend μ on pairs, each fitted to what the model still gets wrong. `count` is ñ."""
    candidates, rounds = _candidates(model), min(math.ceil(math.sqrt(count * mu / 250)), _MOST_ROUNDS)
    curator.set_features(lambda rows: model.outputs(rows.raw or rows.x))
    for _ in range(rounds):
        model = _Round(model).run(curator, candidates, count, mu / math.sqrt(rounds))
    return model


class _Round:
    """One Newton step on the points of one pair's cells. The curator's rows have the model's outputs as their `x`."""

    def __init__(self, model: AutoModel) -> None:
        assert isinstance(model.features, PrivateEncoding)
        self._model, self._encoding, outputs = model, model.features, len(model.bias)
        self._width = 1 if outputs == 2 else outputs  # of two logits the first is always 0
        self._clip = _REGRESSION_CLIP if model.target else _CLASSIFICATION_CLIP
        self._largest_curvature = 1 if model.target else 1 / 4 if outputs == 2 else math.sqrt(2) / 4

    def run(self, curator: Curator, candidates: list[tuple[Bins, Bins]], count: float, mu: float) -> AutoModel:
        """Return the model with one more pair."""
        sums_mu, width = mu * math.sqrt(1 - _CHOICE_SHARE), self._width
        noise = 1 / (sums_mu * math.sqrt(1 - _CURVATURE_SHARE))  # in a cell's sum of residuals, over the clip
        choice_mu = mu * math.sqrt(_CHOICE_SHARE)
        rate = min(max(_ENOUGH_RECORDS, _ENOUGH_SIGNAL / choice_mu) / count, 1)
        sizes = [[bin_count(bins, self._encoding) for bins in pair] for pair in candidates]
        chosen = curator.largest_table(
            lambda rows: self._residuals_and_curvatures(rows)[0],
            partial(self._cells, candidates),
            [(math.prod(size), width) for size in sizes],
            rate * noise * width**0.25 / 2,
            rate,
            choice_mu,
        )
        (first, second), size = candidates[chosen], sizes[chosen]
        factors = np.repeat(np.sqrt([1 - _CURVATURE_SHARE, _CURVATURE_SHARE]), width)
        sums = curator.cell_sums(
            lambda rows: np.hstack(self._residuals_and_curvatures(rows)) * factors,
            partial(self._cells, [(first, second)]),
            (math.prod(size), 2 * width),
            sums_mu,
        )
        residuals, curvatures = np.hsplit(sums / factors, 2)
        points = self._shrunk(residuals * self._clip, curvatures * self._largest_curvature, noise * self._clip)
        # Rounding drops the low bits of the noise, as float32 does in the weights.
        pair = EncodedPair(first=first, second=second, points=points.round(4).reshape(*size, width).tolist())
        encoding = self._encoding.model_copy(update={"pairs": (*self._encoding.pairs, pair)})
        ones = np.eye(len(self._model.bias), dtype=np.float32)[:, -width:]
        curator.set_features(partial(self._outputs_with, pair))
        return replace(self._model, features=encoding, weight=np.hstack([self._model.weight, ones]))

    def _outputs_with(self, pair: EncodedPair, rows: Examples) -> Floats:
        assert rows.raw is not None
        outputs = rows.x.copy()
        outputs[:, -self._width :] += points_of(rows.raw, pair, self._encoding)
        return outputs

    def _residuals_and_curvatures(self, rows: Examples) -> tuple[Floats, Floats]:
        """The loss's negative first derivatives and its second, each as [n, width] and scaled to a length of 0 to 1."""
        outputs = rows.x
        if self._model.target:
            residuals, curvatures = standardized(rows.y, self._model.target)[:, None] - outputs, np.ones_like(outputs)
        else:
            chances = softmax(outputs, axis=1)
            residuals = (np.eye(chances.shape[1])[rows.y] - chances)[:, -self._width :]
            curvatures = (chances * (1 - chances))[:, -self._width :]
        factors = clip_factors(row_lengths(residuals), self._clip) / self._clip
        return residuals * factors[:, None], curvatures / self._largest_curvature

    def _cells(self, pairs: list[tuple[Bins, Bins]], rows: Examples) -> list[Indices]:
        assert rows.raw is not None
        binned = {bins: bin_of(rows.raw, bins, self._encoding) for bins in {bins for pair in pairs for bins in pair}}
        return [binned[first] * bin_count(second, self._encoding) + binned[second] for first, second in pairs]

    def _shrunk(self, residuals: Floats, curvatures: Floats, noise: float) -> Floats:
        """Return the posterior means of the points, under the normal prior that best explains the noisy sums.

        A cell's sum of residuals is its curvature times its points, plus the privacy noise and that of sampling.
        """
        curvatures = curvatures.clip(min=0)
        errors = noise**2 + curvatures * (self._clip**2 / 3 if self._model.target else 1)
        variances = errors + _PRIOR_VARIANCES[:, None, None] * curvatures**2
        best = (np.log(variances) + residuals**2 / variances).sum(axis=(1, 2)).argmin()
        points: Floats = _PRIOR_VARIANCES[best] * curvatures * residuals / variances[best]
        return points


def _usable_columns(encoding: PrivateEncoding) -> list[int]:
    return [number for number, column in enumerate(encoding.columns) if column.width <= _MOST_CATEGORIES]


def _candidates(model: AutoModel) -> list[tuple[Bins, Bins]]:
    """Return all pairs of the columns with the largest weights: numbers cut at their quartiles, and at all knots."""
    encoding = model.features
    assert isinstance(encoding, PrivateEncoding)
    blocks = np.hsplit(model.weight, np.cumsum([column.width for column in encoding.columns]))
    columns = sorted(sorted(_usable_columns(encoding), key=lambda n: -np.linalg.norm(blocks[n]))[:_MOST_COLUMNS])
    fine = [Bins(column=number, cuts=encoding.columns[number].knots) for number in columns]
    coarse = [Bins(column=bins.column, cuts=bins.cuts and _quartiles(bins.cuts)) for bins in fine]
    return [*dict.fromkeys([*combinations(coarse, 2), *combinations(fine, 2)])]


def _quartiles(knots: tuple[float, ...]) -> tuple[float, ...]:
    step = max((len(knots) + 1) // 4, 1)
    return knots[step - 1 :: step]
