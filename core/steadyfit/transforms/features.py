"""Feature extraction: images go through a frozen network, and the results are cached by content."""

from pathlib import Path

import numpy as np
import torch

from steadyfit.base.arrays import Array, Floats
from steadyfit.base.cache import cached
from steadyfit.base.devices import choose_device
from steadyfit.base.hashing import content_hash
from steadyfit.base.kernels import exact_kernels
from steadyfit.models.network import Network, preprocessing_key


class FeatureExtractor:
    """Maps images to the features [n, width] of a `network` that has no head.

    `fingerprint` is a hash of the network's weights and of everything that is done to its input.
    """

    def __init__(self, network: Network, name: str, max_value: int, cache: Path) -> None:
        self._network, self._max_value, self._device = network, max_value, choose_device()
        recipe = np.array([name, preprocessing_key(network.preprocessing), str(max_value)])
        self.fingerprint = content_hash({**network.tensors(), "recipe": recipe})
        self._cache = cache / "features" / self.fingerprint
        network.module.to(self._device).eval()

    def __call__(self, images: Array) -> Floats:
        def compute() -> dict[str, Array]:
            passes = torch.split(torch.from_numpy(images), size.rows)
            return {"features": np.concatenate([self._compute(batch) for batch in passes])}

        size = self._network.pass_size
        return cached(self._cache, {"images": images}, lambda: size.halving(compute))["features"]

    @torch.no_grad()
    def _compute(self, images: torch.Tensor) -> Floats:
        x = self._network.preprocess(images.to(self._device, torch.float32) / self._max_value)
        with exact_kernels():
            features: torch.Tensor = self._network.module(x)
        return features.flatten(1).contiguous().cpu().numpy()
