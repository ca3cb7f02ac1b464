"""Where the arithmetic runs. CUDA_VISIBLE_DEVICES and OMP_NUM_THREADS steer it; a spec never does."""

from contextlib import AbstractContextManager
from functools import cache
from importlib.metadata import version

import torch

from steadyfit.results import Environment


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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
