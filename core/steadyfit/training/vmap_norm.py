"""BatchNorm under `torch.func.vmap`, also for a batch that is padded with rows which must not count."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class VmapBatchNorm(TorchFunctionMode):
    """Within this block, BatchNorm takes torch's own kernel: under vmap, cuDNN's refuses a channels-last input.

    With `kept` [n], a `BatchNorm2d` in training mode sees only the rows where that is true.
    """

    def __init__(self, kept: Tensor | None = None) -> None:
        super().__init__()
        self._kept = kept

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return (self._normalize if function is functional.batch_norm else function)(*args, **kwargs or {})

    def _normalize(
        self,
        x: Tensor,
        running_mean: Tensor,
        running_var: Tensor,
        weight: Tensor,
        bias: Tensor,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        if self._kept is None or not training:
            return torch.native_batch_norm(x, weight, bias, running_mean, running_var, training, momentum, eps)[0]
        kept = self._kept[:, None, None, None]
        count = kept.sum() * x.shape[2] * x.shape[3]
        mean = (x * kept).sum(dim=(0, 2, 3)) / count.clamp(min=1)
        centred = (x - mean[:, None, None]) * kept
        squares = centred.square().sum(dim=(0, 2, 3))
        with torch.no_grad():
            rate = momentum * (count > 1)  # a lone value has no variance, and leaves the statistics alone
            running_mean += rate * (mean - running_mean)
            running_var += rate * (squares / (count - 1).clamp(min=1) - running_var)
        scale = weight * (squares / count.clamp(min=1) + eps).rsqrt()
        return torch.addcmul(bias[:, None, None], centred, scale[:, None, None])
