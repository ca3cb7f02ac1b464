"""What a mechanism spent, and the (ε, δ) that this comes to, alone or together with other releases.

Gaussian steps compose in closed form. Steps on sampled batches are not Gaussian, and go through dp-accounting's privacy
loss distributions. That library takes over a second to import, so it is loaded only where it is needed.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from steadyfit.base import gaussian_dp
from steadyfit.base.frozen import FrozenModel
from steadyfit.guarantees.guarantee import PrivacyLoss

LEDGER_DELTA = 1e-5
# The noise multiplier is found to this share of itself.
_PRECISION = 2e-3


class SampledSteps(FrozenModel):
    """Steps that each take every record with the chance `rate`, and add Gaussian noise to a sum over those."""

    rate: float
    noise_multiplier: float
    """The noise's standard deviation, as a multiple of the most that one record moves the sum."""
    count: int


class Spending(FrozenModel):
    """The accounting events of one run of a mechanism. Ledgers store these, so no field may change its meaning."""

    mu: float
    """All steps that read every record, composed: √Σμ²."""
    sampled: tuple[SampledSteps, ...] = ()
    categories_delta: float = 0.0
    """The chance that a category which only one record has was kept."""

    def loss(self, delta: float) -> PrivacyLoss:
        """Return the guarantee at this δ, of which `categories_delta` is a part. Its ε is rounded up."""
        if self.sampled:
            distribution = _distribution(self.mu, self.sampled)
            epsilon = distribution.get_epsilon_for_delta(delta - self.categories_delta)
            bound = (1 + distribution.get_delta_for_epsilon(0.0)) / 2
        else:
            epsilon = gaussian_dp.epsilon_at(self.mu, delta - self.categories_delta)
            bound = gaussian_dp.bound_of(self.mu)
        return PrivacyLoss(_rounded_up(epsilon), delta, min(float(bound) + self.categories_delta / 2, 1.0))


def compose(spendings: Sequence[Spending]) -> tuple[float, float]:
    """Return the (ε, δ) of all these releases together: ε at `LEDGER_DELTA`, and that plus the categories' δ."""
    if not spendings:
        return 0.0, 0.0
    mu = math.hypot(*(each.mu for each in spendings))
    if sampled := tuple(steps for each in spendings for steps in each.sampled):
        epsilon = _distribution(mu, sampled).get_epsilon_for_delta(LEDGER_DELTA)
    else:
        from dp_accounting import get_epsilon_gaussian

        epsilon = get_epsilon_gaussian(1 / mu, LEDGER_DELTA)
    return _rounded_up(epsilon), LEDGER_DELTA + math.fsum(each.categories_delta for each in spendings)


@lru_cache(maxsize=256)
def noise_multiplier_for(epsilon: float, delta: float, spent_mu: float, rate: float, steps: int) -> float:
    """Return nearly the least noise at which these sampled steps, after Gaussian ones of `spent_mu`, meet (ε, δ)."""
    left = math.sqrt(gaussian_dp.mu_for(epsilon, delta) ** 2 - spent_mu**2)

    def is_enough(noise: float) -> bool:
        events = (SampledSteps(rate=rate, noise_multiplier=noise, count=steps),)
        return _rounded_up(_distribution(spent_mu, events).get_epsilon_for_delta(delta)) <= epsilon

    # By the central limit theorem, the steps have about μ = rate·√(steps·(exp(1/noise²) − 1)).
    low = high = 1 / math.sqrt(math.log1p((left / rate) ** 2 / steps))
    growth = 1.02
    while not is_enough(high):
        low, high, growth = high, high * growth, growth**2
    while high > low * (1 + _PRECISION):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


@lru_cache(maxsize=8)
def _distribution(mu: float, sampled: tuple[SampledSteps, ...]) -> Any:
    """Return dp-accounting's pessimistic privacy loss distribution of these events, for adding or removing a record."""
    from dp_accounting.pld.privacy_loss_distribution import from_gaussian_mechanism

    counts: Counter[tuple[float, float]] = Counter()
    for steps in sampled:
        counts[steps.noise_multiplier, steps.rate] += steps.count
    # The grid must be fine beside the loss of one step, and yet span that of all steps in few enough points.
    spreads = {
        (noise, rate): min(rate * math.sqrt(math.expm1(min(noise**-2, 50))), 1 / noise) for noise, rate in counts
    }
    total = math.hypot(mu, *(spreads[step] * math.sqrt(count) for step, count in counts.items()))
    widest = max(noise**-2 + 10 / noise if noise < 2 else 0 for noise, _ in counts)
    interval = max(min(spreads.values()) / 10, (total**2 + 10 * total + widest) / 50_000)
    distribution = from_gaussian_mechanism(1 / mu, value_discretization_interval=interval)
    for (noise, rate), count in counts.items():
        step = from_gaussian_mechanism(noise, value_discretization_interval=interval, sampling_prob=rate)
        distribution = distribution.compose(step.self_compose(count))
    return distribution


def _rounded_up(epsilon: float) -> float:
    """Round up to six decimals, since an ε that is rounded down no longer holds."""
    return math.ceil(epsilon * 1e6) / 1e6 if math.isfinite(epsilon) else math.inf
