"""Convolutional networks for small images. Each ends in global average pooling and a linear layer, `head`."""

import math
from collections import OrderedDict
from typing import assert_never

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from steadyfit.spec.models import ConvNetKind, Norm


def build_convnet(kind: ConvNetKind, channels: int, classes: int, norm: Norm) -> nn.Module:
    """Build a network for images of so many channels. With 0 classes it has no head, and gives pooled features."""
    match kind:
        case "cnn":
            return _plain([[32], [64], [128]], channels, classes, norm)
        case "vgg19":
            return _plain([[64] * 2, [128] * 2, [256] * 4, [512] * 4, [512] * 4], channels, classes, norm)
        case "resnet8":
            return _resnet(1, channels, classes, norm)
        case "resnet20":
            return _resnet(3, channels, classes, norm)
        case _:
            assert_never(kind)


def use_group_norm(module: nn.Module) -> None:
    """Replace each BatchNorm by a GroupNorm with the same scale and shift."""
    for name, layer in list(module.named_modules(remove_duplicate=False)):
        if isinstance(layer, _BatchNorm):
            # A feature has no pixels to be normalized over, so alone in a group it would come out as zero.
            groups = 1 if isinstance(layer, nn.BatchNorm1d) else _norm_groups(layer.num_features)
            group = nn.GroupNorm(groups, layer.num_features, layer.eps, layer.affine)
            group.weight, group.bias = layer.weight, layer.bias
            activation = getattr(layer, "act", None)  # some of timm's hold theirs
            module.set_submodule(name, group if activation is None else nn.Sequential(group, activation))


def _norm_groups(channels: int) -> int:
    return math.gcd(channels, 8)


def _plain(stages: list[list[int]], channels: int, classes: int, norm: Norm) -> nn.Module:
    """Build a VGG-style network. Each stage lists the widths of its convolutions, and ends in max pooling."""
    layers: dict[str, nn.Module] = {}
    for number, widths in enumerate(stages, start=1):
        units = [
            _conv_norm_relu(in_channels, out_channels, norm)
            for in_channels, out_channels in zip([channels, *widths], widths, strict=False)
        ]
        layers[f"stage{number}"] = nn.Sequential(*units, nn.MaxPool2d(2, ceil_mode=True))
        channels = widths[-1]
    return _with_head(layers, channels, classes)


def _resnet(blocks: int, channels: int, classes: int, norm: Norm) -> nn.Module:
    """Build He et al.'s ResNet for CIFAR-10, of 6 × `blocks` + 2 layers."""
    layers: dict[str, nn.Module] = {"stem": _conv_norm_relu(channels, 16, norm)}
    for number, (in_channels, out_channels) in enumerate([(16, 16), (16, 32), (32, 64)], start=1):
        rest = (_Residual(out_channels, out_channels, norm) for _ in range(blocks - 1))
        layers[f"stage{number}"] = nn.Sequential(_Residual(in_channels, out_channels, norm), *rest)
    return _with_head(layers, 64, classes)


class _Residual(nn.Module):
    """A residual block of two convolutions.

    A block that widens also halves the image. Its shortcut has no parameters: it subsamples and pads.
    """

    def __init__(self, in_channels: int, out_channels: int, norm: Norm) -> None:
        super().__init__()
        self._added = out_channels - in_channels
        self.conv1, self.norm1 = (
            _convolution(in_channels, out_channels, stride=2 if self._added else 1),
            _norm(out_channels, norm),
        )
        self.conv2, self.norm2 = _convolution(out_channels, out_channels), _norm(out_channels, norm)

    def forward(self, x: Tensor) -> Tensor:
        shortcut = functional.pad(functional.avg_pool2d(x, 1, 2), (0, 0, 0, 0, 0, self._added)) if self._added else x
        inner = functional.relu(self.norm1(self.conv1(x)), inplace=True)
        return functional.relu(self.norm2(self.conv2(inner)).add_(shortcut), inplace=True)


class _GlobalPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        # Unlike a mean or a slice, pooling keeps the gradient in the layout of `x`. Mixed layouts are slow.
        return functional.avg_pool2d(x, tuple(x.shape[2:])).flatten(1)


def _with_head(layers: dict[str, nn.Module], width: int, classes: int) -> nn.Module:
    return nn.Sequential(
        OrderedDict(**layers, pool=_GlobalPool(), head=nn.Linear(width, classes) if classes else nn.Identity())
    )


def _conv_norm_relu(in_channels: int, out_channels: int, norm: Norm) -> nn.Module:
    return nn.Sequential(
        OrderedDict(conv=_convolution(in_channels, out_channels), norm=_norm(out_channels, norm), relu=nn.ReLU(True))
    )


def _convolution(in_channels: int, out_channels: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer


def _norm(channels: int, norm: Norm) -> nn.Module:
    return nn.GroupNorm(_norm_groups(channels), channels) if norm == "group" else nn.BatchNorm2d(channels)
