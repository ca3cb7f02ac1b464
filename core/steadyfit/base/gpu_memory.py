"""Running out of a GPU's memory: how to tell, how to go on with fewer rows at once, and what to say otherwise."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from steadyfit.base.devices import current_gpu
from steadyfit.base.errors import GpuMemoryError
from steadyfit.base.messages import first_line, gigabytes

log = logging.getLogger(__name__)

T = TypeVar("T")

# Only torch's own allocator raises `OutOfMemoryError`. The runtime, cuBLAS, cuSOLVER and cuDNN raise these.
_FAILED_ALLOCATION = re.compile(r"CUDA (driver )?error: out of memory|_STATUS_ALLOC_FAILED|_DEVICE_ALLOCATION_FAILED")


class PassSize:
    """The number of rows that go through a network together. It only ever falls."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def halving(self, compute: Callable[[], T]) -> T:
        """Return `compute()`. Whenever the GPU's memory runs out, halve `rows` and call it again from its start.

        So `compute` must read `rows` anew, change nothing before it returns, and depend on `rows` by rounding alone.
        """
        while True:
            try:
                return compute()
            except Exception as error:
                if self.rows == 1 or not _failed_allocation(error):
                    raise
            # Only out here has the traceback let go of the failed pass's tensors.
            torch.cuda.empty_cache()
            self.rows //= 2
            log.warning("The GPU's memory ran out, so passes now take at most %d rows", self.rows)


def require_gpu_memory(needed: int, purpose: str) -> None:
    """Raise `GpuMemoryError` if a GPU is in use that could not hold so many bytes even when empty."""
    if (gpu := current_gpu()) and needed > gpu.memory:
        raise _error(f"{purpose} would take at least {gigabytes(needed)}")


@contextmanager
def explaining_gpu_memory() -> Iterator[None]:
    """Turn a lack of GPU memory within this block into a `GpuMemoryError` that names the card."""
    try:
        yield
    except GpuMemoryError:
        raise
    except Exception as error:
        if cause := _failed_allocation(error):
            raise _error(first_line(cause)) from error
        raise


def _failed_allocation(error: BaseException | None) -> BaseException | None:
    """Return the error, or that of its causes, which says that the GPU's memory ran out."""
    if error is None:
        return None
    if isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and _FAILED_ALLOCATION.search(str(error))
    ):
        return error
    return _failed_allocation(error.__cause__)


def _error(cause: str) -> GpuMemoryError:
    return GpuMemoryError(
        f"The memory of {current_gpu() or 'the GPU'} is not enough: {cause}. Use fewer replicas or rows, or a smaller "
        "model, image size or model.norm_batch; or stop other programs on that card, or use a larger one."
    )
