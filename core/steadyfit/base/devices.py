"""Where the arithmetic runs. CUDA_VISIBLE_DEVICES and OMP_NUM_THREADS steer it; a spec never does."""

import ctypes
import platform
import warnings
from functools import cache
from importlib.metadata import version

import torch
from threadpoolctl import threadpool_limits

from steadyfit.base.arrays import Array
from steadyfit.base.environment import Environment
from steadyfit.base.gpus import Gpu, Gpus, visible_cards
from steadyfit.base.messages import first_line

_GPU_TYPE = "cuda"


def choose_device() -> torch.device:
    """Return the GPU if torch sees one, and otherwise the CPU."""
    return torch.device(_GPU_TYPE if _has_gpu() else "cpu")


def list_gpus() -> Gpus:
    """Return every card that this process may use, or else torch's reason why there is none."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        has_gpu = _has_gpu()
    if caught and not has_gpu:  # torch only warns of a driver that is too old, and then counts no card
        return Gpus([], first_line(caught[0].message), is_fault=True)
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except (RuntimeError, AssertionError) as error:  # the latter from a build without CUDA
        if has_gpu:
            raise
        return Gpus([], first_line(error))
    return Gpus([_describe_gpu(index) for index in range(torch.cuda.device_count())])


def current_gpu() -> Gpu | None:
    """Return the card that the arithmetic runs on, or None if that is the CPU."""
    return _describe_gpu(torch.cuda.current_device()) if _has_gpu() else None


def _has_gpu() -> bool:
    return torch.cuda.is_available()


def _describe_gpu(index: int) -> Gpu:
    found, named = torch.cuda.get_device_properties(index), visible_cards()
    return Gpu(named[index] if named else str(index), found.name, found.total_memory, str(found.uuid))


def send(array: Array, device: torch.device) -> torch.Tensor:
    """Put an array on the device as a tensor, without waiting for the work that is queued there."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def device_name() -> str:
    """Return the GPU's name, or without a GPU the CPU's architecture."""
    return gpu.name if (gpu := current_gpu()) else platform.machine()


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
