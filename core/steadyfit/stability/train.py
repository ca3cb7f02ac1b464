"""Train an experiment's replicas, and measure them on the way."""

from collections.abc import Callable

from steadyfit.base.progress import Progress
from steadyfit.stability.checkpoint import Checkpoint
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.results import CurvePoint
from steadyfit.stability.snapshot import measure
from steadyfit.stability.trainer import Trainer

# Takes a curve point and the eigenvalues at its epoch.
OnMeasure = Callable[[CurvePoint, list[float]], None]


def train(
    trainer: Trainer, on_measure: OnMeasure, on_checkpoint: Callable[[Checkpoint], None] = lambda _: None
) -> Ensemble:
    """Train all replicas to the last epoch, and return them. `on_checkpoint` is called between epochs."""
    training = trainer.spec.training
    for epoch in range(trainer.checkpoint.next_epoch, training.epochs + 1):
        if snapshot := trainer.step():
            point, eigenvalues = measure(training, epoch, snapshot, trainer.checkpoint.earlier_deviation)
            on_measure(point, eigenvalues)
            trainer.restart_if_due(point)
        if epoch < training.epochs:
            on_checkpoint(trainer.checkpoint)
        trainer.data.on_progress(Progress(stage="training", done=epoch, total=training.epochs))
    return trainer.ensemble()
