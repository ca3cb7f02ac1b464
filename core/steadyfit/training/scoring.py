"""A network's replicas and noised models, tried on rows."""

import numpy as np
import torch

from steadyfit.devices import exact_kernels
from steadyfit.models.vectorized import Statistics, Vectorized
from steadyfit.training.feed import Feed


def network_accuracy(model: Vectorized, vector: torch.Tensor, statistics: Statistics, feed: Feed) -> float:
    batches = feed.plain(np.arange(len(feed.rows)), model.network.rows_a_pass)
    with exact_kernels():
        hits = sum((model.predictions(vector, statistics, x) == y).sum() for x, y in batches)
    return int(hits) / len(feed.rows)


def network_margins(model: Vectorized, vector: torch.Tensor, statistics: Statistics, feed: Feed) -> torch.Tensor:
    batches = feed.plain(np.arange(len(feed.rows)), model.network.rows_a_pass)
    with exact_kernels():
        return torch.cat([model.margins(vector, statistics, x, y) for x, y in batches])


def public_statistics(model: Vectorized, vector: torch.Tensor, public: Feed, norm_batch: int) -> Statistics:
    with exact_kernels():
        return model.statistics_of(vector, public.plain(np.arange(len(public.rows)), norm_batch))
