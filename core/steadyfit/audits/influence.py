"""The influence attack, which holds a model's weights against how each record would move them.

With Δ the influence of a record, Σ the weights' covariance over subsets and B that of the noise, the log-likelihood
ratio of its membership is Δᵀ (Σ + B)⁻¹ (θ − mean θ). Each way to find Δ has its own axes, along which Σ and B are
taken to be diagonal.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from steadyfit.audits.attack import MembershipAttack, ModelReader, ParameterReader
from steadyfit.audits.last_layer import LastLayer
from steadyfit.audits.records import AttackedRecords
from steadyfit.base.arrays import Floats
from steadyfit.base.chunks import chunked
from steadyfit.dp.gradients import clip_factors, row_lengths
from steadyfit.spec.models import LeastSquares
from steadyfit.spec.training import SampleClipping
from steadyfit.stability.ensemble import Ensemble
from steadyfit.training.linear import from_vectors
from steadyfit.training.subsets import Subsets

# Leaving each record out takes records × rows × parameters × epochs of work, with 200 more parameters for the rest.
_MOST_WORK, _MOST_RECORDS = 2e11, 2000
_RETRAINED_AT_ONCE, _OUTPUTS_AT_ONCE, _REFERENCE_REPLICAS = 128, 2**23, 4
# The ridge is this share of the replicas' variance that the influences do not explain.
_RIDGE = 0.1


class InfluenceAttack(MembershipAttack):
    """The attack on a last layer. It may train without each record in turn, if `may_retrain` and that is quick."""

    name = "influence"

    def __init__(self, ensemble: Ensemble, records: AttackedRecords, layer: LastLayer, *, may_retrain: bool) -> None:
        self._ensemble, self._layer = ensemble, layer
        self._influences = (_Retrained if may_retrain and _is_quick(ensemble) else _Linearized)(
            ensemble, records, layer
        )

    def observe(self, reader: ModelReader, models: Any) -> Floats:
        parts = chunked(models, _models_at_once(self._ensemble)) if isinstance(models, np.ndarray) else [models]
        return np.concatenate([self._layer.weights(reader.outputs(some)) for some in parts])

    def log_ratios(self, clean: Floats, shadows: Floats, targets: Floats) -> Floats:
        influences = self._influences
        clean, shadows, targets = map(influences.coordinates, (clean, shadows, targets))
        offsets = clean - clean.mean(axis=0)
        gains, unexplained = min(
            (_scaled_to_fit(each, influences.sums, offsets) for each in influences.gains), key=lambda fit: fit[1]
        )
        noise = (shadows - np.tile(clean, (len(shadows) // len(clean), 1))).var(axis=0)
        # A few shadows give a rough variance along one axis, so it is averaged with that of a usual one.
        variances = gains**2 * influences.variances + (noise + np.median(noise)) / 2 + _RIDGE * unexplained
        return influences.scores((targets - shadows.mean(axis=0)) * gains / np.where(variances > 0, variances, 1))


class _Retrained:
    """Influences by training without each record in turn, along their own principal axes."""

    def __init__(self, ensemble: Ensemble, records: AttackedRecords, layer: LastLayer) -> None:
        self._ensemble, self._records, self._layer = ensemble, records, layer

    def coordinates(self, weights: Floats) -> Floats:
        return weights.reshape(len(weights), -1) @ self._decomposition[1].T

    def scores(self, coordinates: Floats) -> Floats:
        return coordinates @ self._decomposition[0].T

    @property
    def gains(self) -> list[Floats]:
        return [np.ones(len(self.variances))]

    @property
    def sums(self) -> Floats:
        members = self._records.in_replicas
        sums: Floats = (members - members.mean(axis=0)) @ self._decomposition[0]
        return sums

    @property
    def variances(self) -> Floats:
        variances: Floats = self._records.in_replicas.var(axis=0) @ np.square(self._decomposition[0])
        return variances

    @cached_property
    def _decomposition(self) -> tuple[Floats, Floats]:
        """The influences' coordinates [records, k], and the axes [k, outputs × the layer's axes]."""
        learner, owners = self._ensemble.learner, self._records.owners

        def without(records: list[int]) -> Floats:
            kept = owners != np.array(records)[:, None]
            # Batches are cut from the slots, so these models take as many steps as the replicas do.
            subsets = Subsets(np.arange(len(owners))[None], kept, self._records.slots_per_row)
            return from_vectors(learner.fit(subsets), learner.task.outputs).cpu().double().numpy()

        each = np.concatenate([*map(without, chunked(self._records.numbers.tolist(), _RETRAINED_AT_ONCE))])
        influences = self._layer.rotated(without([-1]) - each).reshape(len(each), -1)
        left, lengths, axes = np.linalg.svd(influences, full_matrices=False)
        return left * lengths, axes


class _Linearized:
    """Influences as −(H + λ)⁻¹ g, with the Hessian H taken to be diagonal along the last layer's axes.

    λ stands for weight decay and for stopping early. The replicas tell which one fits.
    """

    def __init__(self, ensemble: Ensemble, records: AttackedRecords, layer: LastLayer) -> None:
        self._records, self._layer, self._at_once = records, layer, _models_at_once(ensemble)
        self._errors, curvatures = _errors_and_curvatures(ensemble, layer)
        members = records.rows_in_replicas
        squares = layer.square_sums(np.stack([curvatures, members.var(axis=0)[:, None] * np.square(self._errors)]))
        hessian, self.variances = squares.reshape(2, -1)
        self.gains = [1 / (hessian + ridge) for ridge in (hessian.mean() or 1) * np.geomspace(1e-4, 100, 19)]
        offsets = members - members.mean(axis=0)
        self.sums = np.concatenate(
            [self.coordinates(layer.sums(some[:, :, None] * self._errors)) for some in chunked(offsets, self._at_once)]
        )

    def coordinates(self, weights: Floats) -> Floats:
        return weights.reshape(len(weights), -1)

    def scores(self, coordinates: Floats) -> Floats:
        weights = coordinates.reshape(len(coordinates), self._errors.shape[1], -1)
        return self._records.by_record(
            self._layer.products(some, self._errors) for some in chunked(weights, self._at_once)
        )


def _models_at_once(ensemble: Ensemble) -> int:
    return max(_OUTPUTS_AT_ONCE // (len(ensemble.data.pool_rows) * ensemble.learner.task.outputs), 1)


def _is_quick(ensemble: Ensemble) -> bool:
    data, spec = ensemble.data, ensemble.spec
    work = data.pool_size * len(data.pool_rows) * (ensemble.replicas.parameters.shape[1] + 200) * spec.training.epochs
    is_stacked_sgd = ensemble.learner.is_stacked and not data.plan and not isinstance(spec.model, LeastSquares)
    return is_stacked_sgd and work <= _MOST_WORK and data.pool_size <= _MOST_RECORDS


def _errors_and_curvatures(ensemble: Ensemble, layer: LastLayer) -> tuple[Floats, Floats]:
    """Return the loss's negative first derivatives in the outputs, as clipped, and its second: each [rows, outputs]."""
    data, clipping = ensemble.data, ensemble.spec.training.clipping
    outputs = ParameterReader(ensemble.scorer).outputs(ensemble.replicas.parameters[:_REFERENCE_REPLICAS])
    predicted = softmax(outputs, axis=2).mean(axis=0) if layer.is_softmax else outputs.mean(axis=0)
    errors = ensemble.learner.task.ideal_outputs(torch.from_numpy(data.pool.y)).numpy() - predicted
    if data.plan or isinstance(clipping, SampleClipping):
        max_norm = data.plan.descent.max_norm if data.plan else clipping.max_norm  # type: ignore[union-attr]
        errors *= clip_factors(row_lengths(errors) * layer.lengths, max_norm)[:, None]
    return errors, predicted * (1 - predicted) if layer.is_softmax else np.ones_like(predicted)


def _scaled_to_fit(gains: Floats, sums: Floats, offsets: Floats) -> tuple[Floats, float]:
    """Scale the gains so that gains × sums is nearest to the replicas' offsets. Also return the mean squared rest."""
    predicted = gains * sums
    scale = abs(float((predicted * offsets).sum())) / (float(np.square(predicted).sum()) or 1)
    return scale * gains, float(np.square(offsets - scale * predicted).mean())
