"""The unit of training: advance some replicas by one epoch, from a state that can be saved."""

import dataclasses

import numpy as np
import torch

from steadyfit.base.devices import describe_environment
from steadyfit.base.hashing import content_hash
from steadyfit.spec.experiment import Spec
from steadyfit.stability.checkpoint import Checkpoint
from steadyfit.stability.divergence import check_finite
from steadyfit.stability.replicas import TrainedReplicas
from steadyfit.stability.results import CurvePoint
from steadyfit.stability.sampling import draw_subsets
from steadyfit.stability.snapshot import Snapshot
from steadyfit.training.engine import Engine, TrainingState
from steadyfit.training.learner import Learner, Scores
from steadyfit.training.pruning import prune_each
from steadyfit.training.restarts import restart
from steadyfit.training.subsets import Subsets
from steadyfit.transforms.prepared_data import PreparedData


def origin_of(spec: Spec, data: PreparedData) -> str:
    words = np.array([spec.model_dump_json(), data.fingerprint, describe_environment().model_dump_json()])
    return content_hash({"words": words})


class Trainer:
    """For a resolved spec. It goes on from `resume`, unless anything that the results depend on has changed.

    `at` is where it stands. A part of a checkpoint may be trained by itself to the end of its round, with the same
    results, unless `learner.is_stacked`.
    """

    def __init__(self, spec: Spec, data: PreparedData, resume: Checkpoint | None = None) -> None:
        self.spec, self.data = spec, data
        self._drawn: tuple[int, Subsets, Engine] | None = None
        origin = origin_of(spec, data)
        if resume and resume.origin == origin:
            self.learner, self.at = Learner.restore(spec, data, resume.start, resume.mask), resume
        else:
            self.learner = learner = Learner.start(spec, data)
            count, mask = spec.replicas.count, None if learner.mask is None else learner.mask.cpu().numpy()
            state = TrainingState.shared(0, count, learner.model.vector(), learner.model.statistics())
            self.at = Checkpoint(state, range(count), 0, 0.0, origin, learner.model.network.tensors(), mask)

    def step(self) -> Snapshot | None:
        """One more epoch, with its snapshot if it is a measured one. Raises `ReplicaOverflowError`."""
        training, epoch = self.spec.training, self.at.next_epoch
        subsets, engine = self._engine(epoch)
        state, is_last = engine.advance(self.at.state, epoch), epoch == training.epochs
        check_finite(self.spec, epoch, self.at.replicas, state.weights, *state.statistics.values())
        if is_last and training.pruning and training.pruning.when == "after":
            pruned = prune_each(state.weights, self.learner.model.prunable(), training.pruning.amount)
            state = dataclasses.replace(state, weights=pruned)
        self.at = dataclasses.replace(self.at, state=state, next_epoch=epoch + 1)
        is_measured = epoch == training.end_of_round(epoch) or epoch % training.measure_every == 0
        return self._snapshot(subsets, engine) if is_measured else None

    def restart_if_due(self, point: CurvePoint) -> None:
        """With all replicas, once `point` has been measured of them."""
        training = self.spec.training
        if training.restarts and training.end_of_round(point.epoch) == point.epoch < training.epochs:
            state = restart(self.at.state, training.restarts, self.learner, self.spec.seed)
            self.at = dataclasses.replace(self.at, state=state, earlier_deviation=point.total_deviation)

    def trained(self) -> TrainedReplicas:
        """With all replicas, after the last epoch."""
        data, model, state = self.data, self.learner.model, self.at.state
        membership = np.zeros((len(state.weights), len(data.dataset.train)), dtype=bool)
        membership[:, data.pool_rows] = self.subsets(state.epoch).membership(len(data.pool_rows))
        return TrainedReplicas(
            parameters=state.weights.cpu().numpy(),
            initial=model.vector().cpu().numpy(),
            membership=membership,
            source_rows=data.dataset.source_rows,
            mask=self.at.mask,
            start=self.at.start,
            statistics={name: tensor.cpu().numpy() for name, tensor in state.statistics.items()},
            layout=model.layout,
            data_fingerprint=data.fingerprint,
        )

    def subsets(self, epoch: int) -> Subsets:
        spec = self.spec
        if self._drawn and self._drawn[0] == self._draw(epoch):
            return self._drawn[1]
        drawn = draw_subsets(spec.replicas, self.data.pool_size, spec.seed, self._draw(epoch), self.data.pool_persons)
        return drawn.of(self.at.replicas)

    def _draw(self, epoch: int) -> int:
        training = self.spec.training
        return training.round_of(epoch) if training.restarts and training.restarts.resample else 0

    def _engine(self, epoch: int) -> tuple[Subsets, Engine]:
        if self._drawn is None or self._drawn[0] != self._draw(epoch):
            subsets = self.subsets(epoch)
            self._drawn = self._draw(epoch), subsets, self.learner.engine(subsets)
        return self._drawn[1:]

    def _snapshot(self, subsets: Subsets, engine: Engine) -> Snapshot:
        state, replicas = self.at.state, self.at.replicas
        losses, rows = engine.loss_sums(state), subsets.kept.sum(axis=1)
        check_finite(self.spec, state.epoch, replicas, torch.from_numpy(losses)[:, None])
        scored = len(replicas) if state.epoch else int(0 in replicas)
        scores = self._scores(scored)
        mean_losses = losses[rows > 0] / rows[rows > 0]
        return Snapshot(state.weights.cpu().numpy(), mean_losses, np.array(scores.test), np.array(scores.validation))

    def _scores(self, count: int) -> Scores:
        state, learner = self.at.state, self.learner
        if learner.is_stacked:
            return learner.scores(state.weights[:count])
        # One by one, since a product of several models would round by how many a shard has.
        each = [learner.scores(state.weights[[own]], [state.statistics_of(own)]) for own in range(count)]
        return Scores([x for one in each for x in one.test], [x for one in each for x in one.validation])
