"""BatchNorm for a batch that is padded with rows which must not count."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class MaskedBatchNorm(TorchFunctionMode):
    """Within this block, a `BatchNorm2d` in training mode sees only the rows where `kept` [n] is true."""

    def __init__(self, kept: Tensor) -> None:
        super().__init__()
        self._kept = kept[:, None, None, None]

    def __torch_function__(
        self, function: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        is_live_norm = function is functional.batch_norm and kwargs["training"]
        return (self._normalize if is_live_norm else function)(*args, **kwargs or {})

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
        count = self._kept.sum() * x.shape[2] * x.shape[3]
        mean = (x * self._kept).sum(dim=(0, 2, 3)) / count.clamp(min=1)
        centred = (x - mean[:, None, None]) * self._kept
        squares = centred.square().sum(dim=(0, 2, 3))
        with torch.no_grad():
            rate = momentum * (count > 1)  # a lone value has no variance, and leaves the statistics alone
            running_mean += rate * (mean - running_mean)
            running_var += rate * (squares / (count - 1).clamp(min=1) - running_var)
        scale = weight * (squares / count.clamp(min=1) + eps).rsqrt()
        return torch.addcmul(bias[:, None, None], centred, scale[:, None, None])
