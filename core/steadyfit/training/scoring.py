"""A network's replicas and noised models, tried on rows."""

import numpy as np
import torch

from steadyfit.base.devices import exact_kernels
from steadyfit.models.vectorized import Statistics, VectorizedModel
from steadyfit.training.loader import DeviceLoader


def network_accuracy(
    model: VectorizedModel, vector: torch.Tensor, statistics: Statistics, loader: DeviceLoader
) -> float:
    batches = loader.plain(np.arange(len(loader.rows)), model.network.rows_a_pass)
    with exact_kernels():
        hits = sum((model.predictions(vector, statistics, x) == y).sum() for x, y in batches)
    return int(hits) / len(loader.rows)


def network_margins(
    model: VectorizedModel, vector: torch.Tensor, statistics: Statistics, loader: DeviceLoader
) -> torch.Tensor:
    batches = loader.plain(np.arange(len(loader.rows)), model.network.rows_a_pass)
    with exact_kernels():
        return torch.cat([model.margins(vector, statistics, x, y) for x, y in batches])


def public_statistics(
    model: VectorizedModel, vector: torch.Tensor, public: DeviceLoader, norm_batch: int
) -> Statistics:
    with exact_kernels():
        return model.statistics_of(vector, public.plain(np.arange(len(public.rows)), norm_batch))
