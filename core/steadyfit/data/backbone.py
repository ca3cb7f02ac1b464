"""The `backbone` transform: images to the pooled features of a pretrained timm model."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import timm
import torch
from safetensors import SafetensorError
from torch.nn import functional

from steadyfit.arrays import Array, Floats, Indices
from steadyfit.atomic import write_atomically
from steadyfit.data.dataset import content_hash
from steadyfit.devices import choose_device
from steadyfit.errors import DownloadError, FieldError, SpecError
from steadyfit.spec.data import Backbone
from steadyfit.spelling import did_you_mean

# Features are computed and cached in blocks of the data set's fixed order. So any split of a data set
# shares its blocks with every other, a stopped run keeps what it did, and a row's rounding never
# depends on which experiment reached it first.
BLOCK_ROWS = 128
_PIXELS_A_PASS = 32 * 128 * 128


class FeatureExtractor:
    """A backbone, with its cache. `fingerprint` names its weights and everything done to its input."""

    def __init__(self, transform: Backbone, white: int, cache: Path) -> None:
        self._device = choose_device()
        self._size, self._white, self._cache = transform.image_size, white, cache
        network, mean, std = _load(transform)
        weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        recipe = [transform.model.removeprefix("timm/"), "bicubic", self._size, white, *mean, *std]
        self.fingerprint = content_hash({**weights, "recipe": np.array([str(part) for part in recipe])})
        self._network = network.to(self._device)
        self._mean = torch.tensor(mean, device=self._device)[:, None, None]
        self._std = torch.tensor(std, device=self._device)[:, None, None]

    def blocks(self, images: Array, order: Indices, positions: range) -> Iterator[Floats]:
        """The features of images[order[positions]], a block at a time."""
        for start in range(positions.start - positions.start % BLOCK_ROWS, positions.stop, BLOCK_ROWS):
            block = self._cached(images[order[start : start + BLOCK_ROWS]])
            yield block[max(positions.start - start, 0) : positions.stop - start]

    def _cached(self, images: Array) -> Floats:
        path = self._cache / self.fingerprint / f"{content_hash({'images': images})}.safetensors"
        with suppress(FileNotFoundError, SafetensorError):
            return safetensors.numpy.load(path.read_bytes())["features"]
        passes = torch.split(torch.from_numpy(images), max(_PIXELS_A_PASS // self._size**2, 1))
        features = np.concatenate([self._compute(batch) for batch in passes])
        write_atomically(path, safetensors.numpy.save({"features": features}))
        return features

    @torch.inference_mode()
    def _compute(self, images: torch.Tensor) -> Floats:
        x = images.to(self._device, torch.float32) / self._white
        x = functional.interpolate(x, self._size, mode="bicubic", antialias=max(x.shape[2:]) > self._size)
        x = ((x - self._mean) / self._std).contiguous(memory_format=torch.channels_last)  # grey becomes colour
        # TF32 would make a GPU's features differ from a CPU's in the third digit.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            features: torch.Tensor = self._network(x)
        return features.flatten(1).contiguous().cpu().numpy()


def _load(transform: Backbone) -> tuple[torch.nn.Module, tuple[float, ...], tuple[float, ...]]:
    """The network without its classifier, and the mean and deviation that it wants its input scaled by."""
    name, size = transform.model.removeprefix("timm/"), transform.image_size
    known = timm.list_pretrained()
    if name not in known and name not in {model.partition(".")[0] for model in known}:
        hint = did_you_mean(name, known)
        raise _refusal("model", f"timm has no pretrained model {name!r}.{hint} See timm.list_pretrained().")
    config = timm.get_pretrained_cfg(name)
    assert config is not None
    options: dict[str, Any] = {}
    if config.fixed_input_size and config.input_size[1:] != (size, size):
        options["img_size"] = size

    network = None
    try:
        with torch.random.fork_rng(devices=[]):  # building a network draws from the caller's generator
            network = timm.create_model(name, pretrained=True, num_classes=0, **options).eval()
        with torch.inference_mode():
            network(torch.zeros(1, 3, size, size))
    except Exception as error:  # the hub's client, its HTTP library and each architecture have their own
        if network is not None or isinstance(error, AssertionError):
            reason = f"{name} cannot take images of {size} pixels ({error}). Use {config.input_size[1]}."
            raise _refusal("image_size", reason) from error
        raise DownloadError(
            f"Could not download the weights of {name}. On a machine that is online, run `hf download "
            f"{config.hf_hub_id or name}` and copy its ~/.cache/huggingface/hub folder to the same place "
            f"here, or into the folder that HF_HOME names. The cause: {error}"
        ) from error
    return network, tuple(config.mean), tuple(config.std)


def _refusal(field: str, message: str) -> SpecError:
    return SpecError([FieldError(("data", "transforms", 0, field), message)])
