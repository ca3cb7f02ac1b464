"""How long work reports its progress. The field docstrings are also the HTTP API's descriptions."""

from collections.abc import Callable
from typing import Literal

from steadyfit.base.frozen import FrozenModel

Stage = Literal[
    "waiting",
    "downloading",
    "decoding",
    "transforming",
    "pretraining",
    "training",
    "privatizing",
    "auditing",
    "finished",
]


class Progress(FrozenModel):
    """How far the current stage has come."""

    stage: Stage
    """What is being done, or was being done when the work stopped."""
    done: int
    """Units finished: bytes when downloading, images when decoding, rows of one split when transforming, privacy
    entries when privatizing, steps of one or a few models when auditing, and otherwise epochs."""
    total: int
    """Units in the whole stage; 0 if unknown."""


OnProgress = Callable[[Progress], None]
