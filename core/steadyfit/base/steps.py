"""Long work as named steps, whose results are kept so that the work can go on after it was stopped."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from steadyfit.base.arrays import Array, strip_prefix

_Result = TypeVar("_Result", bound=BaseModel)


class Steps:
    """Runs each step unless `finished` has its result. `on_step` is called after each one that was run.

    `done` counts the steps so far, and `total` those that the work has announced.
    """

    def __init__(
        self, finished: dict[str, Array] | None = None, on_step: Callable[["Steps"], None] = lambda _: None
    ) -> None:
        self._finished, self._on_step = finished or {}, on_step
        self.done = self.total = 0

    def arrays(self, name: str, compute: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        """Return the step's named arrays, of which there must be one or more."""
        is_new = not (result := strip_prefix(f"{name}/", self._finished))
        if is_new:
            result = {key: np.ascontiguousarray(array) for key, array in compute().items()}
            self._finished |= {f"{name}/{key}": array for key, array in result.items()}
        self.done += 1
        if is_new:
            self._on_step(self)
        return result

    def model(self, name: str, kind: type[_Result], compute: Callable[[], _Result]) -> _Result:
        """Return the result of a step that gives a pydantic model."""
        stored = self.arrays(name, lambda: {"json": np.frombuffer(compute().model_dump_json().encode(), np.uint8)})
        return kind.model_validate_json(stored["json"].tobytes())

    @property
    def name(self) -> str:
        """Says how far the work has come."""
        return f"after-step-{self.done}"

    def to_bytes(self) -> bytes:
        """Return the finished steps as safetensors. Loaded, they are the `finished` of the next try."""
        return safetensors.numpy.save(self._finished)
