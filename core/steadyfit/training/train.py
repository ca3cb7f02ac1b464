"""Train an experiment's replicas, and measure them on the way."""

import dataclasses
from collections.abc import Callable

import numpy as np

from steadyfit.data.dataset import content_hash
from steadyfit.data.prepare import Prepared
from steadyfit.devices import describe_environment
from steadyfit.replicas import TrainedReplicas
from steadyfit.results import CurvePoint, Progress
from steadyfit.spec.experiment import Spec
from steadyfit.subsets import Subsets, draw_subsets
from steadyfit.training.checkpoint import Checkpoint
from steadyfit.training.diagnosis import check_finite
from steadyfit.training.engine import State
from steadyfit.training.learner import Learner
from steadyfit.training.measure import measure
from steadyfit.training.pruning import prune_each
from steadyfit.training.restarts import restart

# Takes a curve point and the eigenvalues at its epoch.
OnMeasure = Callable[[CurvePoint, list[float]], None]


def train(
    spec: Spec,
    data: Prepared,
    on_measure: OnMeasure,
    on_checkpoint: Callable[[Checkpoint], None] = lambda _: None,
    resume: Checkpoint | None = None,
) -> TrainedReplicas:
    """Run a resolved spec's training. Raises `DivergedError` at the first epoch in which a replica overflows.

    `on_checkpoint` is called between epochs. One of its values given as `resume` skips the epochs up to there,
    unless anything that the results depend on has changed.
    """
    training, restarts, pool_size = spec.training, spec.training.restarts, len(data.pool_rows)
    learner = Learner.start(spec, data)
    model = learner.model
    origin = _origin(spec, data, learner)
    if resume and resume.origin == origin:
        first, state, earlier_deviation = resume.state.epoch + 1, resume.state, resume.earlier_deviation
    else:
        first, state, earlier_deviation = (
            0,
            State.shared(0, spec.replicas.count, model.vector(), model.statistics()),
            0.0,
        )

    drawn = None
    for epoch in range(first, training.epochs + 1):
        if drawn != (draw := training.round_of(epoch) if restarts and restarts.resample else 0):
            drawn, subsets = draw, draw_subsets(spec.replicas, pool_size, spec.seed, draw)
            engine = learner.engine(subsets)
        is_last = epoch == training.epochs
        ends_round = training.round_of(epoch + 1) > training.round_of(epoch)

        state = engine.advance(state, epoch)
        check_finite(spec, epoch, state.weights, *state.statistics.values())
        if is_last and training.pruning and training.pruning.when == "after":
            state = dataclasses.replace(
                state, weights=prune_each(state.weights, model.prunable(), training.pruning.amount)
            )
        if is_last or ends_round or epoch % training.measure_every == 0:
            point, eigenvalues = measure(spec, learner, engine, subsets, state, earlier_deviation)
            on_measure(point, eigenvalues)
        if not is_last:
            if restarts and ends_round:
                state, earlier_deviation = restart(state, restarts, learner, spec.seed), point.total_deviation
            on_checkpoint(Checkpoint(state, earlier_deviation, origin))
        data.on_progress(Progress(stage="training", done=epoch, total=training.epochs))
    return _trained(data, learner, subsets, state)


def _origin(spec: Spec, data: Prepared, learner: Learner) -> str:
    words = np.array([spec.model_dump_json(), data.fingerprint, describe_environment().model_dump_json()])
    return content_hash({**learner.model.network.tensors(), "words": words})


def _trained(data: Prepared, learner: Learner, subsets: Subsets, state: State) -> TrainedReplicas:
    membership = np.zeros((len(state.weights), len(data.dataset.train)), dtype=bool)
    membership[:, data.pool_rows] = subsets.membership(len(data.pool_rows))
    return TrainedReplicas(
        parameters=state.weights.cpu().numpy(),
        initial=learner.model.vector().cpu().numpy(),
        membership=membership,
        source_rows=data.dataset.source_rows,
        mask=None if learner.mask is None else learner.mask.cpu().numpy(),
        start=learner.model.network.tensors(),
        statistics={name: tensor.cpu().numpy() for name, tensor in state.statistics.items()},
        layout=learner.model.layout,
        data_fingerprint=data.fingerprint,
    )
