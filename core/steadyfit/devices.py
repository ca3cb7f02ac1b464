"""Where the arithmetic runs. CUDA_VISIBLE_DEVICES and OMP_NUM_THREADS steer it; a spec never does."""

from importlib.metadata import version

import torch

from steadyfit.results import Environment


def choose_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def describe_environment() -> Environment:
    return Environment(
        device=choose_device().type,
        threads=torch.get_num_threads(),
        versions={name: version(name) for name in ("steadyfit", "numpy", "torch", "timm")},
    )
