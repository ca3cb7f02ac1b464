"""Advance an experiment's replicas by one epoch at a time, from a state that can be saved."""

import dataclasses
from collections.abc import Callable

import numpy as np
import torch

from steadyfit.base.arrays import Floats
from steadyfit.base.devices import describe_environment
from steadyfit.base.gpu_memory import require_gpu_memory
from steadyfit.base.hashing import content_hash
from steadyfit.spec.experiment import Spec
from steadyfit.stability.checkpoint import Checkpoint
from steadyfit.stability.divergence import check_finite
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.replicas import TrainedReplicas
from steadyfit.stability.results import CurvePoint
from steadyfit.stability.sampling import draw_subsets
from steadyfit.stability.snapshot import Snapshot
from steadyfit.training.concurrency import replicas_at_once
from steadyfit.training.engine import Engine, TrainingState
from steadyfit.training.learner import Learner
from steadyfit.training.scoring import Scorer
from steadyfit.training.subsets import Subsets
from steadyfit.transforms.prepared_data import PreparedData

# Takes the ensemble at the end of a round and that round's number, from 1. Gives the model [m] that starts the next.
Restart = Callable[[Ensemble, int], Floats]


def origin_of(spec: Spec, data: PreparedData) -> str:
    """A hash of all that the results depend on: the spec, the data and the environment."""
    words = np.array([spec.model_dump_json(), data.fingerprint, describe_environment().model_dump_json()])
    return content_hash({"words": words})


class Trainer:
    """Trains the replicas of a resolved spec. It goes on from `resume`, unless that has another origin.

    `checkpoint` is where it stands. A part of a checkpoint may be trained by itself to the end of its round, with the
    same results, unless `learner.is_stacked`. `at_once` replicas of a network train at a time, so a part must start and
    end where such a group does.
    """

    def __init__(self, spec: Spec, data: PreparedData, restart: Restart, resume: Checkpoint | None = None) -> None:
        self.spec, self.data, self._restart = spec, data, restart
        self._drawn: tuple[int, Subsets, Engine] | None = None
        origin = origin_of(spec, data)
        if resume and resume.origin == origin:
            self.learner, self.checkpoint = Learner.restore(spec, data, resume.start, resume.mask), resume
        else:
            self.learner = learner = Learner.start(spec, data)
            count, mask = spec.replicas.count, None if learner.mask is None else learner.mask.cpu().numpy()
            start = learner.model.network.tensors()
            self.checkpoint = Checkpoint(learner.initial_state(count), range(count), 0, 0.0, origin, start, mask)
        self._scorer, self.at_once = Scorer(self.learner), replicas_at_once(spec, self.learner.model.network)
        if not self.learner.is_stacked:  # or it would fail only after a whole epoch, which may take hours
            # Weights and momentum in float32, once as each replica's own and once stacked.
            needed = 4 * 2 * 2 * self.checkpoint.state.weights.numel()
            require_gpu_memory(needed, f"the weights and momentum of {len(self.checkpoint.replicas)} replicas")

    def step(self) -> Snapshot | None:
        """Train one more epoch, and return its snapshot if it is a measured one. Raises `ReplicaOverflowError`."""
        training, epoch = self.spec.training, self.checkpoint.next_epoch
        subsets, engine = self._engine(epoch)
        state = engine.advance(self.checkpoint.state, epoch)
        check_finite(self.spec, epoch, self.checkpoint.replicas, state.weights, *state.statistics.values())
        if epoch == training.epochs:
            state = dataclasses.replace(state, weights=self.learner.prune_after_training(state.weights))
        self.checkpoint = dataclasses.replace(self.checkpoint, state=state, next_epoch=epoch + 1)
        is_measured = epoch == training.end_of_round(epoch) or epoch % training.measure_every == 0
        return self._snapshot(subsets, engine) if is_measured else None

    def restart_if_due(self, point: CurvePoint) -> None:
        """If `point` ends a round, reset all replicas to one model. The trainer must hold all of them."""
        training, state = self.spec.training, self.checkpoint.state
        if training.restarts and training.end_of_round(point.epoch) == point.epoch < training.epochs:
            model = self._restart(self.ensemble(), state.epoch // training.restarts.every)
            vector = torch.from_numpy(model).to(state.weights)
            state = TrainingState.shared(state.epoch, len(state.weights), vector, state.statistics_of(0))
            self.checkpoint = dataclasses.replace(self.checkpoint, state=state, earlier_deviation=point.total_deviation)

    def ensemble(self) -> Ensemble:
        """The replicas as they stand. The trainer must hold all of them."""
        data, model, state = self.data, self.learner.model, self.checkpoint.state
        membership = np.zeros((len(state.weights), len(data.dataset.train)), dtype=bool)
        membership[:, data.pool_rows] = self.subsets(state.epoch).membership(len(data.pool_rows))
        replicas = TrainedReplicas(
            parameters=state.weights.cpu().numpy(),
            initial=model.vector().cpu().numpy(),
            membership=membership,
            source_rows=data.dataset.source_rows,
            mask=self.checkpoint.mask,
            start=self.checkpoint.start,
            statistics={name: tensor.cpu().numpy() for name, tensor in state.statistics.items()},
            layout=model.layout,
            data_fingerprint=data.fingerprint,
            plan=data.plan.arrays() if data.plan else {},
        )
        return Ensemble(self.learner, replicas)

    def subsets(self, epoch: int) -> Subsets:
        """The subsets that this trainer's replicas have in this epoch."""
        spec, draw = self.spec, self._draw_number(epoch)
        if self._drawn and self._drawn[0] == draw:
            return self._drawn[1]
        drawn = draw_subsets(spec.replicas, self.data.pool_size, spec.seed, draw, self.data.pool_persons)
        return drawn.of(self.checkpoint.replicas)

    def _draw_number(self, epoch: int) -> int:
        """Subsets are drawn once, or with `resample` once for each round."""
        training = self.spec.training
        return training.round_of(epoch) if training.restarts and training.restarts.resample else 0

    def _engine(self, epoch: int) -> tuple[Subsets, Engine]:
        if self._drawn is None or self._drawn[0] != self._draw_number(epoch):
            subsets = self.subsets(epoch)
            self._drawn = self._draw_number(epoch), subsets, self.learner.engine(subsets, self.at_once)
        return self._drawn[1:]

    def _snapshot(self, subsets: Subsets, engine: Engine) -> Snapshot:
        state, replicas = self.checkpoint.state, self.checkpoint.replicas
        losses, rows = engine.loss_sums(state), subsets.kept.sum(axis=1)
        check_finite(self.spec, state.epoch, replicas, torch.from_numpy(losses)[:, None])
        count = len(replicas) if state.epoch else int(0 in replicas)
        statistics = [state.statistics_of(replica) for replica in range(count)]
        scores = self._scorer.replica_scores(state.weights[:count], statistics, self.learner.task.curve_metrics)
        return Snapshot(state.weights.cpu().numpy(), losses[rows > 0] / rows[rows > 0], scores)
