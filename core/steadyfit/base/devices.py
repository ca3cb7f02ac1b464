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
    """Return the GPU if torch sees one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def send(array: Array, device: torch.device) -> torch.Tensor:
    """Put an array on the device as a tensor, without waiting for the work that is queued there."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def device_name() -> str:
    """Return the GPU's name, or without a GPU the CPU's architecture."""
    return torch.cuda.get_device_name() if choose_device().type == "cuda" else platform.machine()


def use_threads(count: int) -> None:
    """Set the number of threads of torch and of NumPy's libraries for the rest of this process.

    The number changes how sums are rounded, and so the last digits of a result.
    """
    if count != torch.get_num_threads():
        threadpool_limits(count)
        torch.set_num_threads(count)


@cache
def keep_freed_memory() -> None:
    """Tell glibc to keep freed memory for reuse.

    It would otherwise hand a step's activations back to the kernel, and fault each page in again for the next step.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 384 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)  # as far as it would have risen by itself


@contextmanager
def exact_kernels() -> Iterator[None]:
    """Use only deterministic, full-precision GPU kernels within this block.

    A GPU's faster kernels vary from run to run, which would count as deviation, and TF32 keeps three digits.
    """
    mode = torch.get_deterministic_debug_mode()
    if choose_device().type == "cuda":  # it warns of an operation that has no such kernel
        torch.set_deterministic_debug_mode(mode or "warn")
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_deterministic_debug_mode(mode)


def describe_environment() -> Environment:
    """Return the device, the number of threads and the library versions of this process."""
    return Environment(
        device=choose_device().type,
        threads=torch.get_num_threads(),
        versions=library_versions(),
    )


@cache
def library_versions() -> dict[str, str]:
    """Return the installed version of each library that results depend on."""
    return {name: version(name) for name in ("steadyfit", "numpy", "torch", "torchvision", "timm")}
