"""One step of DP-SGD through Opacus, which clips each row's gradient, adds the noise and moves the weights."""

import warnings
from functools import partial
from typing import Any

import torch
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from torch import Tensor, nn

from steadyfit.base.arrays import Indices
from steadyfit.base.chunks import chunked
from steadyfit.base.kernels import exact_kernels
from steadyfit.data.dataset import Examples
from steadyfit.training.learner import Learner
from steadyfit.training.row_gradients import row_gradients, rows_at_once

_Options = dict[str, Any]


class GhostSteps:
    """DP-SGD for one linear layer with no pruned weights, by Opacus's ghost clipping, which forms no row's gradient."""

    def __init__(self, learner: Learner, pool: Examples, sgd: _Options, privacy: _Options) -> None:
        start = learner.model.vector()
        self._x, self._y = (torch.from_numpy(array).to(start.device) for array in (pool.x, pool.y))
        features = pool.x.shape[1]
        self._layer = nn.Linear(features, len(start) // (features + 1), device="meta").to_empty(device=start.device)
        nn.utils.vector_to_parameters(start.clone(), self._layer.parameters())
        self._module = GradSampleModuleFastGradientClipping(self._layer, max_grad_norm=privacy["max_grad_norm"])
        self._optimizer = DPOptimizerFastGradientClipping(torch.optim.SGD(self._layer.parameters(), **sgd), **privacy)
        # Opacus wants each row's loss from an object on which it can set attributes, which a bound method is not.
        self._loss = DPLossFastGradientClipping(self._module, self._optimizer, partial(learner.task.losses))

    def vector(self) -> Tensor:
        """Return the current parameters [m]."""
        return nn.utils.parameters_to_vector(self._layer.parameters()).detach()

    @exact_kernels()
    def step(self, rows: Indices, epoch: int) -> None:
        """Take one clipped and noised step on these pool rows."""
        index = slice(None) if len(rows) == len(self._y) else torch.from_numpy(rows).to(self._x.device)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Full backward hook")  # about inputs that need no gradient
            self._loss(self._module(self._x[index]), self._y[index]).backward()
        self._optimizer.step()
        self._optimizer.zero_grad()


class RowSteps:
    """DP-SGD for any model.

    Opacus is handed each row's gradient, as its hooks cannot follow a tree or a record's copies.
    """

    def __init__(self, learner: Learner, sgd: _Options, privacy: _Options) -> None:
        self._learner, self._weights = learner, nn.Parameter(learner.model.vector())
        self._optimizer = DPOptimizer(torch.optim.SGD([self._weights], **sgd), **privacy)

    def vector(self) -> Tensor:
        """Return the current parameters [m]."""
        return self._weights.detach()

    @exact_kernels()
    def step(self, rows: Indices, epoch: int) -> None:
        """Take one clipped and noised step on these pool rows, augmented as in `epoch`. Pruned weights stay zero."""
        model, mask, weights = self._learner.model, self._learner.mask, self.vector()
        chunks = list(chunked(rows, rows_at_once(model, weights))) or [rows]  # a step with no rows still gets its noise
        for chunk in chunks:
            each = model.network.pass_size.halving(partial(self._row_gradients, chunk, epoch))
            self._weights.grad_sample = each if mask is None else each * mask  # type: ignore[attr-defined]
            self._optimizer.signal_skip_step(chunk is not chunks[-1])
            self._optimizer.step()
            self._optimizer.zero_grad()
        if mask is not None:
            weights *= mask

    def _row_gradients(self, rows: Indices, epoch: int) -> Tensor:
        """Each row's gradient [rows, m]. That takes several passes only if passes have just been halved."""
        model, loader, weights = self._learner.model, self._learner.pool_loader, self.vector()
        parts = list(chunked(rows, model.network.pass_size.rows)) or [rows]
        each = [row_gradients(model, loader, weights, part, epoch) for part in parts]
        return torch.cat(each) if len(each) > 1 else each[0]
