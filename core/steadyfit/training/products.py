"""Float32 matrix products, by the fastest kernel that this machine has."""

from functools import cache

import torch
from torch import Tensor

# Below so many multiplications, setting oneDNN up costs more than it saves.
_LARGE = 2**21


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, of two matrices or two stacks of them, with no autograd."""
    if a.shape[-2] * b.shape[-2] * b.shape[-1] < _LARGE or not a.is_cpu or not _has_onednn():
        return a @ b
    if a.ndim == 3:
        return torch.stack([product(*pair) for pair in zip(a, b, strict=True)])
    result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
    return result


@cache
def _has_onednn() -> bool:
    """torch's own product is MKL's, which leaves AVX-512 unused on AMD's processors and so runs at half the speed.

    The operator is the one that torch.compile calls. It is not public, hence the check.
    """
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(torch.ops.mkldnn, "_linear_pointwise")
