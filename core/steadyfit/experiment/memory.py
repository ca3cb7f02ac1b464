"""How much of a machine's memory an experiment takes, estimated before any row is loaded.

The factors count the copies that are alive at once. benchmarks/memory.py holds the estimate against real peaks.
"""

import math

import torch

from steadyfit.models.build import build_network
from steadyfit.models.layers import trainable_names
from steadyfit.spec.data_checks import final_row_shape
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.everyone_checks import is_tabular
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import Auto, LeastSquares, NetworkModel
from steadyfit.spec.schema import MAX_DEPTH
from steadyfit.spec.transforms import Backbone
from steadyfit.training.concurrency import replicas_on_threads
from steadyfit.transforms.backbone import headless_backbone

_LIBRARIES = 600 * 2**20
_ACTIVATIONS = 400 * 2**20


def estimate_memory(spec: Spec, dataset: DatasetInfo) -> int:
    """Return the bytes in use at the peak of training or privatizing a resolved spec on the CPU."""
    data, count, is_network = spec.data, spec.replicas.count, isinstance(spec.model, NetworkModel)
    row = final_row_shape(data, dataset)
    backbone_shape, backbone_weights = _backbone_sizes(spec)
    shape = row.shape or backbone_shape
    values, pool = math.prod(shape), dataset.usual_rows(dataset.pool_size(data))
    network = build_network(spec.model, shape, dataset.pixels, dataset.class_names, fetch=False)
    sizes = {name: parameter.numel() for name, parameter in network.module.named_parameters()}
    trained = sum(sizes[name] for name in trainable_names(network, spec.training.trainable))

    stored = dataset.train_rows + dataset.test_rows + dataset.public_rows
    set_aside = dataset.public_rows + dataset.usual_rows(data.public_size + data.validation_size)
    used = pool + (data.test_size or dataset.test_rows) + set_aside
    made_once = pool * data.augment_copies if data.augment and not row.is_image else 0
    copies_of_rows = (1 if is_network else 3) + (1 if data.transforms else 0)
    runs_a_network = is_network or any(isinstance(step, Backbone) for step in data.transforms)
    parts = [
        _LIBRARIES,
        _ACTIVATIONS * replicas_on_threads(spec, network) if runs_a_network else 0,
        2 * stored * math.prod(dataset.shape) * (1 if dataset.pixels else 4),
        (used * copies_of_rows + made_once) * values * (1 if is_network and not data.transforms else 4),
        20 * count * pool,  # drawing the subsets
        4 * 6 * sum(sizes.values()),
        4 * 9 * count * trained,  # weights and momentum, before and after an epoch, and as a checkpoint
        8 * 4 * count * count,
        8 * 3 * min(values, pool) ** 2 if isinstance(spec.model, LeastSquares) else 0,
        4 * 3 * backbone_weights,  # as it is read, as a module, and in a release
        _for_everyone(spec, dataset, values),
    ]
    return sum(parts)


def _for_everyone(spec: Spec, dataset: DatasetInfo, values: int) -> int:
    """Return the bytes that a differentially private model takes on top of that, for rows of so many values."""
    is_auto = isinstance(spec.model, Auto)
    if not is_auto and all(entry.protects != "everyone" for entry in spec.privacy):
        return 0
    if dataset.table_schema or (is_auto and is_tabular(spec, dataset)):
        values += 2**MAX_DEPTH * (len(dataset.table_schema.columns) if dataset.table_schema else values)
    elif isinstance(spec.model, NetworkModel):
        return 0
    rows = 8 * 2 * (dataset.train_rows + dataset.test_rows) * values  # in float64
    descents = 4 * (spec.training.epochs + 1) * spec.replicas.count * values * max(dataset.classes, 1)
    return rows + is_auto * (descents + 8 * 6 * values**2)


@torch.no_grad()
def _backbone_sizes(spec: Spec) -> tuple[tuple[int, ...], int]:
    """Return the shape of a backbone's features, found by running it on one blank image, and its number of weights."""
    for position, step in enumerate(spec.data.transforms):
        if isinstance(step, Backbone):
            module = headless_backbone(step, ("data", "transforms", position), ()).module.eval()
            features = module(torch.zeros(1, 3, step.image_size, step.image_size))
            return (features.numel(),), sum(parameter.numel() for parameter in module.parameters())
    return (), 0
