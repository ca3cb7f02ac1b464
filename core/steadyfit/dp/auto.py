"""The `auto` recipe: a differentially private linear model on a private encoding, with nothing to tune.

It never sees a row. Every setting follows from the public facts and from the curator's noisy answers.
"""

import math
from collections import deque
from dataclasses import astuple, dataclass

import numpy as np

from steadyfit.base.arrays import Floats
from steadyfit.dp.accounting import Spending
from steadyfit.dp.budget import Budget, PublicFacts
from steadyfit.dp.calibration import platt_scaling
from steadyfit.dp.curator import Curator
from steadyfit.dp.descent import Descent
from steadyfit.dp.gradients import Loss
from steadyfit.dp.model import AutoModel
from steadyfit.dp.pairs import can_have_pairs, with_pairs
from steadyfit.dp.plan import Plan, bounded_features, centred_features
from steadyfit.dp.preprocessing import Preprocessed, preprocess
from steadyfit.spec.everyone_checks import FEATURE_STEPS, TABLE_STEPS
from steadyfit.spec.schema import PrivateEncoding

_STEP_SIZES: dict[Loss, float] = {"logistic": 4, "softmax": 2, "squared": 0.8}
_LEAST_FLOOR = 1e-4


@dataclass(frozen=True)
class _Shares:
    """The proportions in which the steps divide what the count, the target and the encoding have left of μ²."""

    mean: float
    moment: float
    descent: float
    calibration: float = 0
    pairs: float = 0

    def mu(self, share: float, budget: Budget, left: float) -> float:
        return budget.share(left * share / sum(astuple(self)))


@dataclass(frozen=True)
class PrivateFit:
    """What is known of any differentially private model besides its weights. All of it has been paid for."""

    spending: Spending
    count: float
    """The noisy number of records."""
    noise_norm: float
    """The root mean square length of the noise in one step's mean gradient."""
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class AutoFit(PrivateFit):
    """A model of the `auto` recipe."""

    model: AutoModel


def fit_auto(curator: Curator, facts: PublicFacts, budget: Budget) -> AutoFit:
    """Spend the whole budget on one model of the curator's rows."""
    found = preprocess(curator, facts, budget)
    left, shares = budget.share_left(curator.spending.mu), _shares(facts, budget, found)
    plan = make_plan(curator, facts, budget, found)
    descent = plan.descent
    step_mu = shares.mu(shares.descent, budget, left) / math.sqrt(descent.steps)
    curator.train_on(plan.linear_rows)
    steps = descent.run(lambda weights: curator.gradient_sum(weights, descent.max_norm, step_mu) / found.count)
    [weights] = deque(steps, maxlen=1)
    if shares.calibration:
        weights = _calibrated(curator, plan, weights, shares.mu(shares.calibration, budget, left))
    model = plan.model(weights)
    if shares.pairs:
        model = with_pairs(curator, model, found.count, shares.mu(shares.pairs, budget, left))
    noise_norm = descent.max_norm / step_mu * math.sqrt(weights.size) / found.count
    return AutoFit(curator.spending, found.count, noise_norm, found.warnings, model)


def make_plan(curator: Curator, facts: PublicFacts, budget: Budget, found: Preprocessed) -> Plan:
    """Ask for the features' mean and second moment, and derive the whitening and the descent's settings from them."""
    left, shares = budget.share_left(curator.spending.mu), _shares(facts, budget, found)
    encoding, count = found.encoding, found.count
    width, max_norm = (encoding.features, 0.9) if encoding else (facts.features, 1.0)
    mean_mu, moment_mu, descent_mu = (
        shares.mu(share, budget, left) for share in (shares.mean, shares.moment, shares.descent)
    )
    mean = curator.feature_sum(lambda rows: bounded_features(rows, encoding), width, 1, mean_mu) / count
    moment = curator.outer_product_sum(lambda rows: centred_features(rows, encoding, mean), width, max_norm, moment_mu)

    # The noise alone gives eigenvalues of up to this floor, so no direction is stretched further than that allows.
    floor = max(max_norm**2 / moment_mu * math.sqrt(2 * width) / count, _LEAST_FLOOR)
    eigenvalues, axes = np.linalg.eigh(moment / count)
    eigenvalues = eigenvalues.clip(min=0)
    whitening, rank = (axes / np.sqrt(eigenvalues + floor)) @ axes.T, float((eigenvalues / (eigenvalues + floor)).sum())
    return Plan(encoding, found.target, mean, whitening, _descent(facts, width, rank, count * descent_mu))


def _shares(facts: PublicFacts, budget: Budget, found: Preprocessed) -> _Shares:
    if found.encoding is None:
        return _Shares(mean=4, moment=12, descent=83)
    pairs = 25 if can_have_pairs(found.encoding, facts.classes, found.count * budget.mu) else 0
    if facts.classes == 2:
        return _Shares(mean=3, moment=9, descent=56, calibration=7, pairs=pairs)
    return _Shares(mean=3, moment=9, descent=63, pairs=pairs)


def _descent(facts: PublicFacts, width: int, rank: float, signal: float) -> Descent:
    """Return the settings for whitened rows of this effective rank. `signal` is ñ times the descent's μ."""
    if facts.schema is None and facts.classes:
        return Descent(
            loss="softmax",
            outputs=facts.classes,
            inputs=width,
            steps=FEATURE_STEPS,
            averaged=10,
            step_size=2 * min(signal / 50, 200),
            max_norm=0.5,
            ridge=0,
        )
    loss: Loss = "squared" if not facts.classes else "logistic" if facts.classes == 2 else "softmax"
    max_norm = math.sqrt(rank + 1) / (1 if loss == "squared" else 2)
    return Descent(
        loss=loss,
        outputs=facts.classes if loss == "softmax" else 1,
        inputs=width + 1,
        steps=TABLE_STEPS,
        averaged=22,
        step_size=_STEP_SIZES[loss],
        max_norm=max_norm,
        ridge=min((max_norm / signal) ** 2 * (rank + 1) / 0.6, 1 / _STEP_SIZES[loss]),  # a larger one would overshoot
    )


def _calibrated(curator: Curator, plan: Plan, weights: Floats, mu: float) -> Floats:
    """Return the weights [1, d + 1] of a table's logit, after Platt scaling."""
    model = plan.model(weights)
    assert isinstance(model.features, PrivateEncoding)
    slope, shift = platt_scaling(curator, lambda rows: model.outputs(rows.raw or rows.x)[:, 1:], mu)
    scaled = slope * weights
    scaled[0, -1] += shift
    return scaled
