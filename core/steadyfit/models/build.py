"""From a spec's `model` to a network with its first weights."""

import dataclasses
import math
from collections import OrderedDict
from typing import assert_never

from torch import nn

from steadyfit.data.dataset import DatasetInfo
from steadyfit.models.convnets import build_convnet
from steadyfit.models.network import Intake, Network, seeded
from steadyfit.models.tree import TreeNet
from steadyfit.spec.experiment import Spec
from steadyfit.spec.hierarchy import numbered
from steadyfit.spec.models import ConvNet, LeastSquares, Linear, Timm, Tree


def build_network(spec: Spec, inputs: DatasetInfo, *, fetch: bool = True) -> Network:
    """For rows as `inputs` describes them. Without `fetch`, pretrained weights are left for the caller to load."""
    model, shape, values = spec.model, inputs.shape, math.prod(inputs.shape)
    intake = Intake(inputs.pixels.mean, inputs.pixels.std) if inputs.pixels else None
    with seeded(spec.seed):
        match model:
            case Linear() | LeastSquares():
                return Network(_linear(spec, values, inputs.classes), intake, ("head",), values)
            case ConvNet():
                return Network(
                    build_convnet(model.kind, shape[0], inputs.classes, model.norm), intake, ("head",), values
                )
            case Tree():
                assert model.hierarchy is not None
                tree = TreeNet(numbered(model.hierarchy, inputs.class_names), model.levels, shape[0], model.norm)
                heads = tuple(f"{node}.head" for node, _ in tree.named_children())
                return Network(tree, intake, heads, values, maps_over_rows=False)
            case Timm():
                return _timm(model, inputs, fetch)
            case _:
                assert_never(model)


def _linear(spec: Spec, features: int, classes: int) -> nn.Module:
    head, pruning = nn.Linear(features, classes), spec.training.pruning
    # Zeros are all tied, so pruning them would remove whole classes. Then PyTorch's own start stays.
    if spec.pretrain or not (pruning and pruning.when == "before" and pruning.amount):
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
    return nn.Sequential(OrderedDict(flatten=nn.Flatten(), head=head))


def _timm(model: Timm, inputs: DatasetInfo, fetch: bool) -> Network:
    from steadyfit.models.hub import build_timm, use_group_norm  # timm takes seconds to import

    size = (model.image_size,) * 2 if model.image_size else inputs.shape[1:]
    network = build_timm(model.name, model.pretrained and fetch, inputs.classes, size, ("model", "name"))
    if model.norm == "group":
        use_group_norm(network.module)
    assert network.intake is not None
    intake = network.intake if inputs.pixels else Intake((0.0,) * 3, (1.0,) * 3)  # floats are used as they are
    return dataclasses.replace(network, intake=dataclasses.replace(intake, size=model.image_size))
