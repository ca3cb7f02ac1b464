"""A torch module together with the preprocessing of its input."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from steadyfit.base.arrays import Array
from steadyfit.base.devices import send
from steadyfit.base.gpu_memory import PassSize
from steadyfit.base.random_streams import stream

# Values in one pass through a network: few enough that its activations stay small at any image size.
VALUES_PER_PASS = 128 * 3 * 32 * 32
_MAX_ROWS_PER_PASS = 4096


@dataclass(frozen=True)
class Preprocessing:
    """Resizes images with values from 0 to 1 to `size`, if that is given, and normalizes each channel."""

    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    size: int | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if self.size and x.shape[2:] != (self.size, self.size):
            x = functional.interpolate(x, self.size, mode="bicubic", antialias=max(x.shape[2:]) > self.size)
        mean, std = send(np.array([self.mean, self.std]), x.device).to(x.dtype)[:, :, None, None]
        normalized: Tensor = (x - mean) / std  # grey becomes colour, if there are three means
        return normalized


def preprocessing_key(preprocessing: Preprocessing | None) -> str:
    """Return the text that stands for a preprocessing in a fingerprint.

    Stored replicas are matched to their features by this text, so never change it.
    """
    if preprocessing is None:
        return "None"
    return f"Intake(mean={preprocessing.mean!r}, std={preprocessing.std!r}, size={preprocessing.size!r})"


@dataclass(frozen=True)
class Network:
    """A module, the preprocessing of its input, and what training needs to know about it."""

    module: nn.Module
    preprocessing: Preprocessing | None
    """What is done to images. It is None for features, which are used as they are."""
    heads: tuple[str, ...]
    """The names of its last layers. Only a tree net and some of timm's models have several."""
    row_values: int
    """The size of one input, as the module gets it."""
    maps_over_rows: bool = True
    """Whether `torch.func.vmap` is known to handle it."""
    channels_last: bool = True
    """Whether it takes images in that layout, which convolutions are fastest with."""
    frozen: frozenset[str] = frozenset()
    """Parameters that are never trained."""

    @property
    def parameter_names(self) -> list[str]:
        """The names of the parameters that may be trained, in the module's order."""
        return [name for name, _ in self.module.named_parameters() if name not in self.frozen]

    @cached_property
    def pass_size(self) -> PassSize:
        """The number of rows in one forward pass: few enough that the activations stay small."""
        return PassSize(min(max(VALUES_PER_PASS // self.row_values, 8), _MAX_ROWS_PER_PASS))

    def preprocess(self, x: Tensor) -> Tensor:
        """Return a batch as the module takes it: resized, normalized and in its preferred memory layout."""
        if self.preprocessing is None:
            return x
        if not self.channels_last:
            return self.preprocessing(x).contiguous()
        # `memory_format` would not work under vmap.
        return self.preprocessing(x).permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)

    def tensors(self) -> dict[str, Array]:
        """Return a copy of every parameter and running statistic, by name."""
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.module.state_dict().items()}

    def load(self, tensors: dict[str, Array]) -> None:
        """Set every parameter and running statistic from arrays such as `tensors` returns."""
        self.module.load_state_dict({name: torch.from_numpy(array) for name, array in tensors.items()})


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's global generator within this block, and restore its state afterwards.

    Layers draw their initial weights from that generator.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(stream(seed, "start").bit_generator.random_raw()) >> 1)
        yield
