"""One point of an experiment's curve."""

import statistics

import numpy as np
import torch

from steadyfit.results import CurvePoint
from steadyfit.spec.experiment import Spec
from steadyfit.stability import measure_stability
from steadyfit.subsets import Subsets
from steadyfit.training.diagnosis import check_finite
from steadyfit.training.engine import Engine, State
from steadyfit.training.learner import Learner


def measure(
    spec: Spec, learner: Learner, engine: Engine, subsets: Subsets, state: State, earlier_deviation: float
) -> tuple[CurvePoint, list[float]]:
    """The point, and the eigenvalues. `earlier_deviation` is the sum over the rounds before this one."""
    losses, rows = engine.loss_sums(state), subsets.kept.sum(axis=1)
    check_finite(spec, state.epoch, torch.from_numpy(losses)[:, None])
    stability = measure_stability(state.weights.cpu().numpy())
    scored = len(state.weights) if state.epoch else 1  # all start as the same model
    scores = learner.scores(state.weights[:scored], [state.statistics_of(replica) for replica in range(scored)])
    point = CurvePoint(
        epoch=state.epoch,
        **stability.model_dump(exclude={"eigenvalues"}),
        accuracy=statistics.fmean(scores.test),
        accuracy_std=statistics.pstdev(scores.test),
        validation_accuracy=statistics.fmean(scores.validation) if scores.validation else None,
        train_loss=float(np.mean(losses[rows > 0] / rows[rows > 0])),
        round=spec.training.round_of(state.epoch),
        total_deviation=earlier_deviation + stability.deviation,
    )
    return point, stability.eigenvalues
