"""A GPU as a value that needs no torch, and the variable that chooses among them."""

import os
from dataclasses import dataclass
from itertools import takewhile

from steadyfit.base.messages import gigabytes

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Gpu:
    """One card. `card` chooses it in CUDA_VISIBLE_DEVICES, and `uuid` is the same in every process and container."""

    card: str
    name: str
    memory: int
    uuid: str

    def __str__(self) -> str:
        return f"GPU {self.card} ({self.name}, {gigabytes(self.memory)})"


@dataclass(frozen=True)
class Gpus:
    """The cards that torch can use. If there is none, `reason` says why."""

    cards: list[Gpu]
    reason: str = ""
    is_fault: bool = False
    """Whether the machine has a driver that torch cannot use, and does not merely lack a GPU."""


def visible_cards() -> list[str]:
    """Return the cards that CUDA_VISIBLE_DEVICES names. As for CUDA, the list ends at any other word, such as -1."""
    words = (word.strip() for word in os.environ.get(VISIBLE_DEVICES, "").split(","))
    return list(takewhile(lambda word: word.isdigit() or word.startswith(("GPU-", "MIG-")), words))


def set_visible_devices(cards: str | None) -> None:
    """Set CUDA_VISIBLE_DEVICES for this process and its children, or with None unset it."""
    if cards is None:
        os.environ.pop(VISIBLE_DEVICES, None)
    else:
        os.environ[VISIBLE_DEVICES] = cards
