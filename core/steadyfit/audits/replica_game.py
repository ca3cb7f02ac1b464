"""The game that `replica` noise is made for: which of the known replicas was noised?"""

import numpy as np

from steadyfit.audits.rates import estimate
from steadyfit.audits.report import ReplicaGame
from steadyfit.base.bounds import guess_bound
from steadyfit.base.randomness import Randomness
from steadyfit.mechanisms.replica import ReplicaMechanism
from steadyfit.stability.deviation import deviations
from steadyfit.stability.training_sets import ReplicaSets

_GAMES = 4096
# Large models play fewer games, but each replica at least one.
_MOST_DRAWS = 2**27


def play_replica_game(mechanism: ReplicaMechanism, budget: float, randomness: Randomness) -> ReplicaGame:
    """Sample the mechanism on each replica in turn, and count how often the best attacker names that replica.

    The Bayes-optimal guess is the nearest replica, once each axis is scaled to noise of 1.
    """
    theta, noise = mechanism.ensemble.replicas.parameters, mechanism.noise
    count, offsets = len(theta), deviations(theta)
    games = count * max(min(_GAMES, _MOST_DRAWS // theta.shape[1]) // count, 1)
    scale = np.divide(1, np.sqrt(noise.variances), out=np.zeros_like(noise.variances), where=noise.variances > 0)
    known = noise.coordinates(offsets) * scale
    guesses = [
        (noise.coordinates(seen - mechanism.mean) * scale @ known.T - np.square(known).sum(axis=1) / 2).argmax(axis=1)
        for seen in mechanism.sample(ReplicaSets.in_turn(mechanism.ensemble, games), randomness)
    ]
    wins = np.concatenate(guesses) == np.arange(games) % count
    return ReplicaGame(success=estimate(wins * 1.0, games), chance=1 / count, bound=guess_bound(budget, count))
