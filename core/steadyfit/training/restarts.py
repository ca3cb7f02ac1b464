"""The dynamic baseline: all replicas start each round as one model."""

import torch

from steadyfit.arrays import Mask
from steadyfit.privacy.noise import calibrate, noised
from steadyfit.spec.training import Restarts
from steadyfit.streams import stream
from steadyfit.training.engine import State


def restart(state: State, restarts: Restarts, mask: Mask | None, pool_size: int, seed: int) -> State:
    """Copy replica 0 to all, with the round's noise if there is any. Taking the best would flatter the result."""
    vector = state.weights[0]
    if restarts.noise:
        theta = state.weights.cpu().numpy()
        noise = calibrate(theta if mask is None else theta[:, mask], restarts.noise, pool_size)
        source = stream(seed, "restart noise", state.epoch // restarts.every)
        vector = torch.from_numpy(noised(theta[:1], noise, mask, source)[0]).to(vector)
    return State.shared(state.epoch, len(state.weights), vector, state.statistics_of(0))
