"""Train an experiment's replicas, and measure them on the way."""

import math
import statistics
from collections.abc import Callable

import numpy as np

from steadyfit.data.prepare import Prepared
from steadyfit.devices import choose_device
from steadyfit.errors import DivergedError
from steadyfit.replicas import TrainedReplicas
from steadyfit.results import CurvePoint, OnProgress, Progress
from steadyfit.spec.experiment import Spec
from steadyfit.stability import measure_stability
from steadyfit.subsets import draw_subsets
from steadyfit.training.linear import scorers
from steadyfit.training.stacked import StackedEngine

# Takes a curve point and the eigenvalues at its epoch.
OnMeasure = Callable[[CurvePoint, list[float]], None]


def train(spec: Spec, data: Prepared, on_measure: OnMeasure, on_progress: OnProgress) -> TrainedReplicas:
    """Run a resolved spec's training. Raises `DivergedError` at the first epoch that overflows."""
    device, dataset, epochs = choose_device(), data.dataset, spec.training.epochs
    subsets = draw_subsets(spec.replicas, len(data.pool), spec.seed)
    engine = StackedEngine(data.pool, dataset.info.classes, subsets, spec.training, spec.seed, device)
    test, validation = scorers(data, device)
    state = engine.start()
    initial = engine.parameters(state)[0]

    for epoch in range(epochs + 1):
        state = engine.advance(state, epoch)
        theta = engine.parameters(state)
        if not np.isfinite(theta).all():
            raise _diverged(spec, epoch)
        if epoch % spec.training.measure_every == 0 or epoch == epochs:
            if not math.isfinite(loss := engine.train_loss(state)):
                raise _diverged(spec, epoch)
            stability, accuracies = measure_stability(theta), test.accuracies(theta)
            point = CurvePoint(
                epoch=epoch,
                deviation=stability.deviation,
                percent_deviation=stability.percent_deviation,
                mean_norm=stability.mean_norm,
                sqrt_eigenvalue_sum=stability.sqrt_eigenvalue_sum,
                accuracy=statistics.fmean(accuracies),
                accuracy_std=statistics.pstdev(accuracies),
                validation_accuracy=statistics.fmean(validation.accuracies(theta)) if validation else None,
                train_loss=loss,
            )
            on_measure(point, stability.eigenvalues)
        on_progress(Progress(stage="training", done=epoch, total=epochs))

    membership = np.zeros((spec.replicas.count, len(dataset.train)), dtype=bool)
    membership[:, data.pool_rows] = subsets.membership(len(data.pool))
    return TrainedReplicas(theta, initial, membership, dataset.source_rows, data.fingerprint)


def _diverged(spec: Spec, epoch: int) -> DivergedError:
    training = spec.training
    decay = f" or training.weight_decay (now {training.weight_decay:g})" if training.weight_decay else ""
    return DivergedError(
        f"Training overflowed in epoch {epoch}. Lower training.learning_rate (now {training.learning_rate:g})"
        f"{decay}, or scale the features down."
    )
