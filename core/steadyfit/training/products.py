"""Float32 matrix products, by the fastest kernel that this machine has.

The choice goes by processor and shape, never by a timing, since each kernel rounds in its own way.
"""

from functools import cache
from pathlib import Path

import torch
from torch import Tensor

# Below so many multiplications, choosing another kernel costs more than it saves.
_LARGE = 2**21
# MKL multiplies up to so many rows by a transposed matrix at half the speed of the same product transposed.
_NARROW = 32
# With fewer features, transposing the result back costs more than that saves.
_LONG = 256


def product(a: Tensor, b: Tensor) -> Tensor:
    """Return `a @ b` without autograd: [n, k] by [k, m], or two stacks of such matrices."""
    if a.shape[-2] * b.shape[-2] * b.shape[-1] < _LARGE or not a.is_cpu:
        return a @ b
    if a.ndim == 3:
        return torch.stack([product(*pair) for pair in zip(a, b, strict=True)])
    if _prefers_onednn():
        result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
        return result
    is_narrow = len(a) <= _NARROW and len(b) >= _LONG and b.stride(0) == 1
    return (b.T @ a.T).T.contiguous() if is_narrow else a @ b


@cache
def _prefers_onednn() -> bool:
    """Return whether large products should go through oneDNN, as on an AMD processor with AVX-512.

    torch's own product is MKL's, which is the faster on Intel's processors but leaves AVX-512 unused on AMD's. There,
    whole linear trainings take 1.3 to 1.7 times as long without oneDNN (`benchmarks/products.py`). Its operator is the
    one that torch.compile calls, and is not public, hence the check that it exists.
    """
    processor = Path("/proc/cpuinfo")
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX512"
        and hasattr(torch.ops.mkldnn, "_linear_pointwise")
        and processor.exists()
        and b"AuthenticAMD" in processor.read_bytes()
    )
