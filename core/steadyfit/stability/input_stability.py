"""How stable the transformed data is, before any model: the usual measures, on each subset's class means."""

from collections.abc import Iterator

import numpy as np
import torch

from steadyfit.base.arrays import Floats, Mask
from steadyfit.base.chunks import chunked
from steadyfit.spec.experiment import Spec
from steadyfit.stability.deviation import measure_in_parts
from steadyfit.stability.results import Stability
from steadyfit.stability.sampling import draw_subsets
from steadyfit.tasks.catalog import task_of
from steadyfit.transforms.prepared_data import PreparedData

_ROWS_AT_ONCE = 1024


def measure_input_stability(spec: Spec, data: PreparedData) -> Stability:
    """Measure the spread of the subsets' class means, as if each subset's means, concatenated, were its model.

    With restarts, the subsets are those of the first round.
    """
    subsets, subset_index = draw_subsets(spec.replicas, data.pool_size, spec.seed, persons=data.pool_persons).distinct()
    members = subsets.membership(len(data.pool_rows))
    return measure_in_parts(means[subset_index] for means in _class_means(data, members, subset_index))


def _class_means(data: PreparedData, members: Mask, subset_index: np.ndarray) -> Iterator[Floats]:
    """Yield each class's mean [subsets, features] in every distinct subset; in regression, the means of x and z·x.

    A subset that lacks the class gets the others' mean, and so no deviation.
    """
    for rows, weights in task_of(data.dataset.info).row_weights(data.pool.y):
        counts = members[:, rows].sum(axis=1)
        if not counts.any():
            continue
        sums = [
            torch.from_numpy(members[:, part] * own) @ torch.from_numpy(data.flat(data.pool.take(part)).x).double()
            for part, own in zip(chunked(rows, _ROWS_AT_ONCE), chunked(weights, _ROWS_AT_ONCE), strict=True)
        ]
        means = torch.stack(sums).sum(dim=0).numpy() / np.maximum(counts, 1)[:, None]
        means[counts == 0] = means[subset_index][counts[subset_index] > 0].mean(axis=0)
        yield means
