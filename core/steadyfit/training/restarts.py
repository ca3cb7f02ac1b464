"""The dynamic baseline: all replicas start each round as one model."""

import torch

from steadyfit.base.random_streams import stream
from steadyfit.spec.training import Restarts
from steadyfit.training.engine import TrainingState
from steadyfit.training.learner import Learner


def restart(state: TrainingState, restarts: Restarts, learner: Learner, seed: int) -> TrainingState:
    """Copy replica 0 to all, with the round's noise if there is any. Taking the best would flatter the result."""
    vector = state.weights[0]
    if restarts.noise:
        theta = state.weights.cpu().numpy()
        noise = learner.noise(theta, restarts.noise)
        source = stream(seed, "restart noise", state.epoch // restarts.every)
        vector = torch.from_numpy(theta[0] + noise.draw(1, source.standard_normal)[0]).to(vector)
    return TrainingState.shared(state.epoch, len(state.weights), vector, state.statistics_of(0))
