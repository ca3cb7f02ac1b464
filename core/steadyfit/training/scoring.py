"""The accuracy of a network's replicas and noised models."""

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


def public_statistics(model: Vectorized, vector: torch.Tensor, public: Feed, norm_batch: int) -> Statistics:
    with exact_kernels():
        return model.statistics_of(vector, public.plain(np.arange(len(public.rows)), norm_batch))
