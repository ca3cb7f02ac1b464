"""The engine of `auto`'s replicas, which take the recipe's clipped steps without their noise."""

from functools import cached_property

import numpy as np
import torch

from steadyfit.base.arrays import Floats, Mask
from steadyfit.base.progress import Progress
from steadyfit.dp.gradients import LinearRows
from steadyfit.dp.plan import as_layer, standardized
from steadyfit.training.engine import TrainingState
from steadyfit.training.subsets import Subsets
from steadyfit.transforms.prepared_data import PreparedData


class AutoEngine:
    """Runs the descent of `data.plan` on each subset. An epoch is one step.

    The descent is short and starts from zero, so it is run whole on first use, and needs no state to resume from.
    """

    def __init__(self, data: PreparedData, subsets: Subsets) -> None:
        assert data.plan is not None
        self._data, self._plan, self._subsets = data, data.plan, subsets

    def advance(self, state: TrainingState, epoch: int) -> TrainingState:
        weights = np.stack([vectors[epoch] for vectors, _ in self._descents])
        return TrainingState(epoch, torch.from_numpy(weights).to(state.weights), state.velocity)

    def loss_sums(self, state: TrainingState) -> Floats:
        return np.array([losses[state.epoch] for _, losses in self._descents])

    @cached_property
    def _descents(self) -> list[tuple[Floats, list[float]]]:
        return [self._descend(members) for members in self._subsets.membership(len(self._data.pool))]

    def _descend(self, members: Mask) -> tuple[Floats, list[float]]:
        """Return one replica's parameters [steps + 1, m] and its summed loss, at the start and after each step."""
        data, descent = self._data, self._plan.descent
        data.on_progress(Progress(stage="training", done=0, total=descent.steps))
        own, width = data.pool.take(np.flatnonzero(members)), len(self._plan.mean)
        x = np.ones((len(own), descent.inputs))
        x[:, :width] = own.x
        rows = LinearRows(x, standardized(own.y, self._plan.target), descent.loss, data.persons_among(members))
        steps = descent.run(lambda weights: rows.gradient_sum(weights, descent.max_norm) / max(len(rows), 1))
        path = [np.zeros((descent.outputs, descent.inputs)), *steps]
        vectors = [np.concatenate(as_layer(weights, descent, width), axis=None) for weights in path]
        return np.array(vectors, dtype=np.float32), [*map(rows.loss_sum, path)]
