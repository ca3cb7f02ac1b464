"""The game that `replica` noise is made for: which of the known replicas was noised?"""

import numpy as np

from steadyfit.audits.rates import estimate
from steadyfit.audits.report import ReplicaGame
from steadyfit.base.arrays import Floats
from steadyfit.guarantees.pac import guess_bound
from steadyfit.mechanisms.noise import Noise, Normal
from steadyfit.mechanisms.privatize import noised_models
from steadyfit.stability.deviation import deviations

_GAMES = 4096
# Large models play fewer games, but each replica at least one.
_MOST_DRAWS = 2**27


def play_replica_game(theta: Floats, noise: Noise, budget: float, normal: Normal) -> ReplicaGame:
    """The Bayes-optimal guess is the nearest replica, once each axis is scaled to noise of 1."""
    count, offsets = len(theta), deviations(theta)
    games = count * max(min(_GAMES, _MOST_DRAWS // theta.shape[1]) // count, 1)
    scale = np.divide(1, np.sqrt(noise.variances), out=np.zeros_like(noise.variances), where=noise.variances > 0)
    known = noise.coordinates(offsets) * scale
    guesses = [
        (noise.coordinates(seen) * scale @ known.T - np.square(known).sum(axis=1) / 2).argmax(axis=1)
        for seen in noised_models(offsets, noise, games, normal)
    ]
    wins = np.concatenate(guesses) == np.arange(games) % count
    return ReplicaGame(success=estimate(wins * 1.0, games), chance=1 / count, bound=guess_bound(budget, count))
