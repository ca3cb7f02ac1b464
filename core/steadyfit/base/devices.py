"""Where the arithmetic runs. CUDA_VISIBLE_DEVICES and OMP_NUM_THREADS steer it; a spec never does."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version

import torch
from threadpoolctl import threadpool_limits

from steadyfit.base.arrays import Array
from steadyfit.base.environment import Environment


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def send(array: Array, device: torch.device) -> torch.Tensor:
    """To the device, without waiting for the work that is queued there."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def device_name() -> str:
    return torch.cuda.get_device_name() if choose_device().type == "cuda" else platform.machine()


def use_threads(count: int) -> None:
    """For the rest of this process. Their number changes how sums are rounded, in NumPy's libraries too."""
    if count != torch.get_num_threads():
        threadpool_limits(count)
        torch.set_num_threads(count)


@cache
def keep_freed_memory() -> None:
    """glibc would hand a step's activations back to the kernel, and fault each page in again for the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 384 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)  # as far as it would have risen by itself


@contextmanager
def exact_kernels() -> Iterator[None]:
    """A GPU's faster kernels vary from run to run, which would count as deviation, and TF32 keeps three digits."""
    mode = torch.get_deterministic_debug_mode()
    if choose_device().type == "cuda":  # it warns of an operation that has no such kernel
        torch.set_deterministic_debug_mode(mode or "warn")
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_deterministic_debug_mode(mode)


def describe_environment() -> Environment:
    return Environment(
        device=choose_device().type,
        threads=torch.get_num_threads(),
        versions=library_versions(),
    )


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("steadyfit", "numpy", "torch", "torchvision", "timm")}
