"""How much of a machine's memory an experiment takes, estimated before any row is loaded.

The factors count the copies that are alive at once. benchmarks/memory.py holds the estimate against real peaks.
"""

import math

import torch

from steadyfit.models.build import build_network
from steadyfit.models.layers import trainable_names
from steadyfit.spec.data_checks import final_row_shape
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import LeastSquares, NetworkModel
from steadyfit.spec.transforms import Backbone
from steadyfit.transforms.backbone import headless_backbone

_LIBRARIES = 600 * 2**20
_ACTIVATIONS = 400 * 2**20


def estimate_memory(spec: Spec, dataset: DatasetInfo) -> int:
    """Return the bytes in use at the peak of training or privatizing a resolved spec on the CPU."""
    data, count, is_network = spec.data, spec.replicas.count, isinstance(spec.model, NetworkModel)
    row = final_row_shape(data, dataset)
    shape = row.shape or _backbone_shape(spec)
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
        _ACTIVATIONS if runs_a_network else 0,
        2 * stored * math.prod(dataset.shape) * (1 if dataset.pixels else 4),
        (used * copies_of_rows + made_once) * values * (1 if is_network and not data.transforms else 4),
        20 * count * pool,  # drawing the subsets
        4 * 6 * sum(sizes.values()),
        4 * 9 * count * trained,  # weights and momentum, before and after an epoch, and as a checkpoint
        8 * 4 * count * count,
        8 * 3 * min(values, pool) ** 2 if isinstance(spec.model, LeastSquares) else 0,
    ]
    return sum(parts)


@torch.no_grad()
def _backbone_shape(spec: Spec) -> tuple[int, ...]:
    """Return the shape of the backbone's features, found by running its architecture on one blank image."""
    position, backbone = next((n, step) for n, step in enumerate(spec.data.transforms) if isinstance(step, Backbone))
    network = headless_backbone(backbone, ("data", "transforms", position), ())
    return (network.module.eval()(torch.zeros(1, 3, backbone.image_size, backbone.image_size)).numel(),)
