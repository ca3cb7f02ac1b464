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
from steadyfit.transforms.prepared_data import PreparedData

_ROWS_AT_ONCE = 1024


def measure_input_stability(spec: Spec, data: PreparedData) -> Stability:
    """A replica's vector is its class means, one after another. With restarts, these are the first round's."""
    subsets, twin = draw_subsets(spec.replicas, data.pool_size, spec.seed, persons=data.pool_persons).distinct()
    members = subsets.membership(len(data.pool_rows))
    return measure_in_parts(means[twin] for means in _class_means(data, members, twin))


def _class_means(data: PreparedData, members: Mask, twin: np.ndarray) -> Iterator[Floats]:
    """[subsets, features] for each class. A subset that lacks the class gets the others' mean, and so no deviation."""
    for label in np.unique(data.pool.y):
        rows = np.flatnonzero(data.pool.y == label)
        counts = members[:, rows].sum(axis=1)
        if not counts.any():
            continue
        sums = [
            torch.from_numpy(members[:, part]).double() @ torch.from_numpy(data.flat(data.pool.take(part)).x).double()
            for part in chunked(rows, _ROWS_AT_ONCE)
        ]
        means = torch.stack(sums).sum(dim=0).numpy() / np.maximum(counts, 1)[:, None]
        means[counts == 0] = means[twin][counts[twin] > 0].mean(axis=0)
        yield means
