"""The noise at which DP-SGD has a given bound on guessing membership, by Opacus's accountant."""

import math
import warnings
from dataclasses import dataclass

from opacus.accountants import PRVAccountant
from scipy.optimize import brentq
from scipy.special import ndtri

_PRECISION = 1e-3


@dataclass(frozen=True)
class Accountant:
    """Converts between DP-SGD's noise multiplier and a bound on guessing membership.

    DP-SGD takes `steps` steps that each sample rows at `rate`. An attacker may be right `bound` of the time.
    """

    rate: float
    steps: int
    bound: float

    def epsilon(self, noise_multiplier: float, delta: float) -> float:
        """Return an upper bound on ε at this noise and δ. It is below zero where δ alone covers the whole leak."""
        accountant = PRVAccountant()
        accountant.history = [(noise_multiplier, self.rate, self.steps)]
        # The accountant's grid grows as this shrinks, and with the steps.
        error = max(self.generic_epsilon(0) / 200, 2e-6 * math.sqrt(self.steps))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "divide by zero|overflow|Optimal order")  # a rate of 1; the grid's range
            return float(accountant.get_epsilon(delta, eps_error=error))

    def generic_epsilon(self, delta: float) -> float:
        """Return the largest ε at which every (ε, δ) mechanism meets `bound`.

        Under any (ε, δ) mechanism, a guess at a fair coin is right at most (e^ε + δ) / (e^ε + 1) of the time.
        """
        return math.log((self.bound - delta) / (1 - self.bound))

    def generic_noise(self, delta: float) -> float:
        """Return the noise multiplier at which DP-SGD is (`generic_epsilon`, δ)-private."""
        epsilon = self.generic_epsilon(delta)
        return self._noise_for(epsilon, delta, shift=epsilon / math.sqrt(-math.log(delta)))

    def tight_noise(self) -> float:
        """Return the least noise multiplier at which DP-SGD itself meets `bound`.

        The best guess is right (1 + δ₀) / 2 of the time, where δ₀ is the mechanism's own δ at ε = 0.
        """
        return self._noise_for(0, 2 * self.bound - 1, shift=2 * ndtri(self.bound))

    def _noise_for(self, epsilon: float, delta: float, shift: float) -> float:
        """Find the noise multiplier that gives (ε, δ), erring towards more noise.

        `shift` is about the mean shift of the one Gaussian mechanism with this guarantee, which gives a first guess.
        """

        def excess(log_noise: float) -> float:
            return self.epsilon(math.exp(log_noise), delta) - epsilon

        low = high = -math.log(math.log1p((shift / self.rate) ** 2 / self.steps)) / 2
        while excess(high) > 0:
            low, high = high, high + 0.2
        while low == high or excess(low) <= 0:
            low -= 0.1
        return math.exp(brentq(excess, low, high, xtol=_PRECISION) + _PRECISION)
