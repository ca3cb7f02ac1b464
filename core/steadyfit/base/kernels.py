"""Which of torch's kernels may run: those that give the same, full-precision result every time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import deterministic

from steadyfit.base.devices import choose_device


@contextmanager
def exact_kernels() -> Iterator[None]:
    """Use only deterministic, full-precision kernels within this block, whatever the caller has set for its own work.

    A GPU's faster kernels vary from run to run, which would count as deviation, and TF32 keeps three digits.
    """
    backends: Any = torch.backends  # their settings are made at run time
    cudnn, onednn = backends.cudnn, backends.mkldnn
    with ExitStack() as undo:
        # One by one, since torch's older switches, which `cudnn.flags` reads, raise once any of these has been set.
        for operation in (backends.cuda.matmul, cudnn.conv, cudnn.rnn, onednn.matmul, onednn.conv, onednn.rnn):
            if operation.fp32_precision not in ("none", "ieee"):
                undo.enter_context(_setting(operation, "fp32_precision", "ieee"))
        if choose_device().type != "cpu":
            mode = torch.get_deterministic_debug_mode()
            undo.callback(torch.set_deterministic_debug_mode, mode)
            torch.set_deterministic_debug_mode(mode or "warn")  # it warns of an operation that has no such kernel
            undo.enter_context(_setting(deterministic, "fill_uninitialized_memory", False))  # it would slow every step
            undo.enter_context(_setting(cudnn, "benchmark", False))
            undo.enter_context(_setting(cudnn, "deterministic", True))
            undo.enter_context(sdpa_kernel(SDPBackend.MATH))  # in that mode, fused attention would only warn
        yield


def is_recurrent_on_gpu(module: nn.Module, device: torch.device) -> bool:
    """Tell whether the module has an RNN, LSTM or GRU layer that cuDNN would run."""
    return device.type != "cpu" and any(isinstance(layer, nn.RNNBase) for layer in module.modules())


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Use torch's own kernels within this block.

    cuDNN's recurrent layers refuse a backward pass in evaluation mode, and move their weights into a buffer of theirs.
    """
    with _setting(torch.backends.cudnn, "enabled", False):
        yield


@contextmanager
def _setting(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
