"""The curator for DP-SGD, which also answers with the noisy gradients of any network on sampled batches."""

import dataclasses
from functools import partial

import numpy as np
import torch
from torch import Tensor

from steadyfit.base.arrays import Floats, Indices, Mask
from steadyfit.base.chunks import chunked
from steadyfit.base.kernels import exact_kernels
from steadyfit.base.randomness import Randomness
from steadyfit.data.dataset import Examples
from steadyfit.dp.curator import Curator
from steadyfit.dp.gradients import LinearRows
from steadyfit.dp.plan import standardized
from steadyfit.mechanisms.everyone import secret_seed
from steadyfit.spec.schema import Target
from steadyfit.training.learner import Learner
from steadyfit.training.linear import from_vectors, to_vectors
from steadyfit.training.loader import DeviceLoader
from steadyfit.training.row_gradients import row_gradients, rows_at_once
from steadyfit.transforms.prepared_data import PreparedData


class SgdCurator(Curator):
    """Holds the rows of the pool where `members` is true."""

    def __init__(self, data: PreparedData, members: Mask, randomness: Randomness) -> None:
        self._members, train = np.flatnonzero(members), data.dataset.train
        without_inputs = dataclasses.replace(train, x=np.empty((len(train), 0)))
        super().__init__(without_inputs.take(data.pool_rows[members]), data.persons_among(members), randomness)
        self._owners = np.arange(len(self._members)) if self._persons is None else self._persons

    def train(self, learner: Learner) -> None:
        """Fix the model of `batch_gradient_sum`. The learner's data must be the same rows, in the model's encoding."""
        self._learner, data, spec = learner, learner.data, learner.spec
        if learner.mask is None and (pool := learner.linear_pool):
            self._training = self._linear_rows(pool.take(self._members))
        else:
            copies, seed = data.pool_copies or spec.data.augment_copies, secret_seed(self._randomness)
            self._loader = DeviceLoader(data.pool, data.max_value, spec.data.augment, seed, copies)

    def batch_gradient_sum(
        self, weights: Tensor, epoch: int, max_norm: float, rate: float, noise_multiplier: float
    ) -> Floats:
        """Return the sum [m] of clipped gradients over a secret batch that has each record with chance `rate`."""
        records = np.arange(len(self._one_each))
        if rate < 1:
            records = records[self._randomness.uniform(len(records)) < rate]
        if self._training is None:
            compute = partial(self._network_gradient_sum, weights, records, epoch, max_norm)
            exact = self._learner.model.network.pass_size.halving(compute)
        else:
            batch = self._training.take(records) if rate < 1 else self._training
            matrix = from_vectors(weights[None], self._learner.task.outputs)[0].double().cpu().numpy()
            exact = to_vectors(torch.from_numpy(batch.gradient_sum(matrix, max_norm))[None])[0].numpy()
        return self._add_noise_to_sample(exact, max_norm, rate, noise_multiplier)

    def _linear_rows(self, rows: Examples) -> LinearRows:
        scale = self._learner.data.dataset.info.target
        y = standardized(rows.y, Target(mean=scale.mean, std=scale.std) if scale else None)
        x = np.concatenate([rows.x, np.ones((len(rows), 1))], axis=1)
        return LinearRows(x, y, "squared" if scale else "softmax", self._persons)

    @exact_kernels()
    def _network_gradient_sum(self, weights: Tensor, records: Indices, epoch: int, max_norm: float) -> Floats:
        """The sum over the records of their rows' mean gradient, each clipped. One that overflows counts as zero."""
        model, mask = self._learner.model, self._learner.mask
        total, at_once = weights.new_zeros(len(weights), dtype=torch.float64), rows_at_once(model, weights)
        for some in chunked(records, at_once):
            rows = np.flatnonzero(np.isin(self._owners, some))
            places = np.searchsorted(some, self._owners[rows])
            means = weights.new_zeros(len(some), len(weights))
            for part in chunked(np.arange(len(rows)), at_once):
                each = row_gradients(model, self._loader, weights, self._members[rows[part]], epoch)
                means.index_add_(0, torch.from_numpy(places[part]).to(weights.device), each)
            means /= torch.from_numpy(np.bincount(places)).to(weights)[:, None]
            means = (means if mask is None else means * mask).nan_to_num_(0, 0, 0)
            norms = torch.linalg.vector_norm(means, dim=1, dtype=torch.float64)
            total += (max_norm / norms.clamp(min=max_norm)).to(means) @ means
        return total.cpu().numpy()
