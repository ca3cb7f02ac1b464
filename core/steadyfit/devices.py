"""Where the arithmetic runs. CUDA_VISIBLE_DEVICES and OMP_NUM_THREADS steer it; a spec never does."""

import platform
from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import version

import torch
from threadpoolctl import threadpool_limits

from steadyfit.results import Environment


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name() -> str:
    return torch.cuda.get_device_name() if choose_device().type == "cuda" else platform.machine()


def use_threads(count: int) -> None:
    """For the rest of this process. Their number changes how sums are rounded, in NumPy's libraries too."""
    if count != torch.get_num_threads():
        threadpool_limits(count)
        torch.set_num_threads(count)


def exact_kernels() -> AbstractContextManager[None]:
    """A GPU's faster kernels vary from run to run, which would count as deviation, and TF32 keeps three digits."""
    flags: AbstractContextManager[None] = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    return flags


def describe_environment() -> Environment:
    return Environment(
        device=choose_device().type,
        threads=torch.get_num_threads(),
        versions=_versions(),
    )


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("steadyfit", "numpy", "torch", "torchvision", "timm")}
