"""Build the network that a spec's `model` describes, with its initial weights."""

import dataclasses
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import assert_never

from torch import nn

from steadyfit.models.convnets import build_convnet, use_group_norm
from steadyfit.models.custom import build_custom
from steadyfit.models.network import Network, Preprocessing, seeded
from steadyfit.models.tree import TreeNet
from steadyfit.spec.dataset_info import DatasetInfo, Pixels
from steadyfit.spec.experiment import Spec
from steadyfit.spec.hierarchy import numbered
from steadyfit.spec.models import Auto, ConvNet, Custom, LeastSquares, Linear, Model, Timm, Tree


def initial_network(spec: Spec, inputs: DatasetInfo, *, fetch: bool = True) -> Network:
    """Return the spec's model as it is before any training, for rows as `inputs` describes them.

    A linear model starts from zero, unless it is to be pruned before any training. `fetch` is as in `build_network`.
    """
    network = build_network(spec.model, inputs.shape, inputs.pixels, inputs.class_names, spec.seed, fetch=fetch)
    pruning = spec.training.pruning
    if pruning and pruning.when == "before" and not spec.pretrain:
        # Pruning a head of zeros, as some of timm's are too, would remove whole classes. So it gets PyTorch's start.
        with seeded(spec.seed):
            for head in map(network.module.get_submodule, network.heads if isinstance(spec.model, Timm) else ()):
                for layer in head.modules():
                    if isinstance(layer, nn.Linear | nn.Conv2d):
                        layer.reset_parameters()
    elif isinstance(spec.model, Linear | LeastSquares | Auto):
        for parameter in network.module.parameters():
            nn.init.zeros_(parameter)
    return network


def build_network(
    model: Model, shape: tuple[int, ...], pixels: Pixels | None, labels: Sequence[str], seed: int = 0, *, fetch: bool
) -> Network:
    """Build `model` for rows of `shape`, with weights drawn from `seed`.

    It has an output for each label, or a single one for a regression, which has no labels.
    Without `fetch`, pretrained weights are not downloaded, and are left for the caller to load.
    """
    preprocessing, values = Preprocessing(pixels.mean, pixels.std) if pixels else None, math.prod(shape)
    outputs = len(labels) or 1
    with seeded(seed):
        match model:
            case Linear() | LeastSquares() | Auto():
                layers = OrderedDict(flatten=nn.Flatten(), head=nn.Linear(values, outputs))
                return Network(nn.Sequential(layers), preprocessing, ("head",), values)
            case ConvNet():
                return Network(
                    build_convnet(model.kind, shape[0], outputs, model.norm), preprocessing, ("head",), values
                )
            case Tree():
                assert model.hierarchy is not None
                tree = TreeNet(numbered(model.hierarchy, labels), model.levels, shape[0], model.norm)
                heads = tuple(f"{node}.head" for node, _ in tree.named_children())
                return Network(tree, preprocessing, heads, values, maps_over_rows=False)
            case Timm():
                return _timm(model, shape, pixels, outputs, fetch)
            case Custom():
                return build_custom(model, shape, outputs, preprocessing)
            case _:
                assert_never(model)


def _timm(model: Timm, shape: tuple[int, ...], pixels: Pixels | None, classes: int, fetch: bool) -> Network:
    from steadyfit.models.hub import build_timm  # timm takes seconds to import

    size = (model.image_size,) * 2 if model.image_size else shape[1:]
    network = build_timm(model.name, model.pretrained and fetch, classes, size, ("model", "name"))
    if model.norm == "group":
        use_group_norm(network.module)
    assert network.preprocessing is not None
    preprocessing = (
        network.preprocessing if pixels else Preprocessing((0.0,) * 3, (1.0,) * 3)
    )  # floats are used as they are
    return dataclasses.replace(network, preprocessing=dataclasses.replace(preprocessing, size=model.image_size))
