"""A `sitecustomize` for a deployment's processes, in which torch finds cards, though it computes on the CPU.

PRETEND_GPUS names a file, which holds the number of cards, or `old driver`.
"""

import os
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace


def cards():
    """The numbers of those that CUDA_VISIBLE_DEVICES leaves."""
    there = Path(os.environ["PRETEND_GPUS"]).read_text()
    if there == "old driver":
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
        return []
    numbers = [str(number) for number in range(int(there))]
    return [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(numbers)).split(",") if name in numbers]


def init():
    if not cards():
        raise RuntimeError("No CUDA GPUs are available")


def properties(index):
    return SimpleNamespace(name=f"Card {cards()[index]}", total_memory=8 * 10**9, uuid=f"id-{cards()[index]}")


if "multiprocessing.forkserver" in " ".join(sys.orig_argv):
    import torch

    from steadyfit.base import devices

    # For steadyfit alone, since torch's own code would go on to call the driver.
    cuda = SimpleNamespace(is_available=lambda: bool(cards()), init=init, get_device_properties=properties)
    cuda.device_count, cuda.current_device = lambda: len(cards()), lambda: 0
    devices.torch = SimpleNamespace(**vars(torch) | {"cuda": cuda})
    devices._GPU_TYPE, describe = "cpu", devices.describe_environment
    devices.describe_environment = lambda: describe().model_copy(update={"device": "cuda" if cards() else "cpu"})
