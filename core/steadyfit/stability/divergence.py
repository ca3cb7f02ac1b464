"""Detecting divergence: replicas that overflow, and a training loss that rises."""

from collections.abc import Sequence

import numpy as np
import torch

from steadyfit.base.errors import DivergedError
from steadyfit.spec.experiment import Spec
from steadyfit.stability.results import CurvePoint
from steadyfit.training.engine import finite_rows


class ReplicaOverflowError(DivergedError):
    """The `replicas` with these numbers reached NaN or infinity in `epoch`."""

    epoch: int
    replicas: list[int]


def check_finite(spec: Spec, epoch: int, replicas: range, *tensors: torch.Tensor) -> None:
    """Raise `ReplicaOverflowError` if any tensor, which has a row for each replica, holds NaN or infinity.

    One replica that overflows ends the experiment, since the rest would look too stable without it.
    """
    if failed := np.flatnonzero(~finite_rows(*tensors)).tolist():
        raise overflow(spec, epoch, [replicas[row] for row in failed])


def overflow(spec: Spec, epoch: int, replicas: list[int]) -> ReplicaOverflowError:
    """Return the error for replicas that overflowed in `epoch`. Its message names the settings to change."""
    training = spec.training
    others = f" and {len(replicas) - 1} more" if len(replicas) > 1 else ""
    decay = f" or training.weight_decay (now {training.weight_decay:g})" if training.weight_decay else ""
    noise = ", or raise the budget of training.restarts.noise" if training.restarts and training.restarts.noise else ""
    error = ReplicaOverflowError(
        f"Replica {replicas[0]}{others} overflowed in epoch {epoch}. Lower training.learning_rate (now "
        f"{training.learning_rate:g}){decay}, or scale the features down{noise}."
    )
    error.epoch, error.replicas = epoch, replicas
    return error


def instability_warnings(curve: Sequence[CurvePoint]) -> list[str]:
    """Return a warning if the training loss more than doubled from its start, and otherwise none.

    Softmax gradients are bounded, so too large a step makes the loss leap about and never overflow.
    """
    # Later rounds are left out, since noise at a restart raises the loss on purpose.
    start, worst = curve[0], max(curve, key=lambda point: (point.round == 0, point.train_loss))
    if worst.train_loss <= 2 * start.train_loss:
        return []
    return [
        f"Training was unstable: the loss rose from {start.train_loss:.3g} to {worst.train_loss:.3g} at epoch "
        f"{worst.epoch}, which inflates the deviation and the noise. Lower training.learning_rate, or scale the "
        "features to about 1."
    ]
