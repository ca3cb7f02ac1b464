"""The model from which all replicas start a new round, in the paper's dynamic baseline."""

from steadyfit.base.arrays import Floats
from steadyfit.base.randomness import SeededRandomness
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import ReplicaSets


def restart_model(ensemble: Ensemble, round: int) -> Floats:
    """Replica 0 [m], with the round's noise if the spec has any. Taking the best replica would flatter the result."""
    spec = ensemble.spec
    assert spec.training.restarts is not None
    if (entry := spec.training.restarts.noise) is None:
        first: Floats = ensemble.replicas.parameters[0]
        return first
    randomness = SeededRandomness(spec.seed, "restart noise", round)
    [models] = calibrate(ensemble, entry).sample(ReplicaSets.in_turn(ensemble, 1), randomness)
    noised: Floats = models[0]
    return noised
