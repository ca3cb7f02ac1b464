"""The closed-form ridge fit to the task's ideal outputs, as an engine whose one epoch is the solution."""

from collections.abc import Iterator

import torch
from torch import Tensor

from steadyfit.base.arrays import Floats
from steadyfit.data.dataset import Examples
from steadyfit.tasks.task import Task
from steadyfit.training.engine import TrainingState
from steadyfit.training.linear import TILE_ROWS, from_vectors, to_vectors, with_bias_feature
from steadyfit.training.subsets import Subsets

# Directions whose second moment is this far below the largest are float32 rounding of features that repeat others.
_NEGLIGIBLE = 1e-12


class LeastSquaresEngine:
    """Minimizes mean ½‖Wx + b - y‖² + ½ ridge (‖W‖² + ‖b‖²) in float64. Of several minima it takes the shortest."""

    def __init__(self, pool: Examples, task: Task, subsets: Subsets, ridge: float, device: torch.device) -> None:
        self._x, self._y = with_bias_feature(pool.x, device), torch.from_numpy(pool.y).to(device)
        self._members = torch.from_numpy(subsets.membership(len(pool))).to(device)
        self._task, self._ridge = task, ridge

    def advance(self, state: TrainingState, epoch: int) -> TrainingState:
        """Solve for every replica, unless `state` is already at `epoch`."""
        if epoch == state.epoch:
            return state
        solutions = torch.stack([self._solve(members) for members in self._members])
        return TrainingState(epoch, to_vectors(solutions).float(), state.velocity)

    def loss_sums(self, state: TrainingState) -> Floats:
        """Return ½‖Wx + b - y‖² for each replica [R], summed over its own rows."""
        sums = self._x.new_zeros(len(self._members), dtype=torch.float64)
        for replica, weights in enumerate(from_vectors(state.weights.double(), self._task.outputs)):
            for x, targets in self._tiles(self._members[replica]):
                sums[replica] += (x @ weights.T - targets).square().sum() / 2
        return sums.cpu().numpy()

    def _solve(self, members: Tensor) -> Tensor:
        """Solve the normal equations on the rows where `members` is True, for weights [outputs, features + 1]."""
        width, rows = self._x.shape[1], max(int(members.sum()), 1)
        moments = self._x.new_zeros(width, width, dtype=torch.float64)
        products = moments.new_zeros(self._task.outputs, width)
        for x, targets in self._tiles(members):
            moments.addmm_(x.T, x, alpha=1 / rows)
            products.addmm_(targets.T, x, alpha=1 / rows)
        moments.diagonal().add_(self._ridge)
        if self._ridge:
            factor, failed = torch.linalg.cholesky_ex(moments)
            if not failed:
                return torch.cholesky_solve(products.T, factor).T
        # Scaled to a unit diagonal, so that a feature in small units is not taken for rounding.
        scale = torch.where(moments.diagonal() > 0, moments.diagonal().rsqrt(), 1.0)
        values, vectors = torch.linalg.eigh(moments * scale * scale[:, None])
        directions, spanned = vectors * scale[:, None], values > _NEGLIGIBLE * values[-1]
        solution: Tensor = (products @ directions[:, spanned] / values[spanned]) @ directions[:, spanned].T
        null_space: Tensor = torch.linalg.qr(directions[:, ~spanned]).Q  # moving along these changes no prediction
        return solution - solution @ null_space @ null_space.T

    def _tiles(self, members: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in torch.split(torch.nonzero(members)[:, 0], TILE_ROWS):
            yield self._x[rows].double(), self._task.ideal_outputs(self._y[rows])
