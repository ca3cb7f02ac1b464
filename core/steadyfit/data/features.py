"""Images through a frozen network, cached by content."""

from pathlib import Path

import numpy as np
import torch

from steadyfit.arrays import Array, Floats
from steadyfit.cache import cached
from steadyfit.data.dataset import content_hash
from steadyfit.devices import choose_device, exact_kernels
from steadyfit.models.network import Network


class FeatureExtractor:
    """`network` has no head. `fingerprint` names its weights and everything done to its input."""

    def __init__(self, network: Network, name: str, white: int, cache: Path) -> None:
        self._network, self._white, self._device = network, white, choose_device()
        recipe = np.array([name, repr(network.intake), str(white)])
        self.fingerprint = content_hash({**network.tensors(), "recipe": recipe})
        self._cache = cache / "features" / self.fingerprint
        network.module.to(self._device).eval()

    def __call__(self, images: Array) -> Floats:
        def compute() -> dict[str, Array]:
            passes = torch.split(torch.from_numpy(images), self._network.rows_a_pass)
            return {"features": np.concatenate([self._compute(batch) for batch in passes])}

        return cached(self._cache, {"images": images}, compute)["features"]

    @torch.no_grad()
    def _compute(self, images: torch.Tensor) -> Floats:
        x = self._network.take_in(images.to(self._device, torch.float32) / self._white)
        with exact_kernels():
            features: torch.Tensor = self._network.module(x)
        return features.flatten(1).contiguous().cpu().numpy()
