"""What the PAC mechanisms share: train without noise, then add Gaussian noise that was calibrated on the replicas."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Self

import torch

from steadyfit.base.arrays import Floats
from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.randomness import Randomness
from steadyfit.mechanisms.calibration import CalibrationData
from steadyfit.mechanisms.mechanism import Mechanism, NoiseReport
from steadyfit.mechanisms.noise import Noise
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import FreshSets, ReplicaSets, TrainingSets
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.scores import Scores

_ENTRIES_AT_ONCE = 2**22


class OutputPerturbation(Mechanism[Floats]):
    """Gives float64 θ + z [k, m], for the learner's parameters θ and z drawn from `noise`. A subclass sizes that."""

    def __init__(self, ensemble: Ensemble, noise: Noise) -> None:
        self.ensemble, self.noise = ensemble, noise

    @staticmethod
    @abstractmethod
    def noise_for(replicas: CalibrationData, entry: Privacy) -> Noise:
        """The noise that meets the entry's budget, for models that vary as these replicas do."""

    @classmethod
    def calibrate(cls, ensemble: Ensemble, entry: Privacy) -> Self:
        replicas, public = ensemble.replicas, _public_features(ensemble) if entry.shape == "feature" else None
        data = CalibrationData(replicas.parameters, ensemble.data.pool_size, replicas.mask, public)
        return cls(ensemble, cls.noise_for(data, entry))

    def sample(self, rows: TrainingSets, randomness: Randomness) -> Iterator[Floats]:
        for clean in self._clean_models(rows):
            yield clean + self.noise.draw(len(clean), randomness)

    def release_rows(self, randomness: Randomness) -> TrainingSets:
        """A fresh subset, which is distributed like a replica's."""
        return FreshSets.draw(self.ensemble.learner, randomness.uniform(1, self.ensemble.data.pool_size))

    def scoring_rows(self, draws: int) -> TrainingSets:
        """The replicas' own subsets, which are distributed like a release's and need no more training."""
        return ReplicaSets.in_turn(self.ensemble, draws)

    def scores(self, models: Floats) -> Scores:
        return self.ensemble.scorer.scores(torch.from_numpy(models))

    def test_predictions(self, models: Floats, most: int) -> Iterator[Predictions]:
        return self.ensemble.scorer.test_predictions(torch.from_numpy(models[:most]))

    def margins(self, models: Floats) -> Floats:
        return self.ensemble.scorer.margins(torch.from_numpy(models))

    def outputs(self, models: Floats) -> Floats:
        return self.ensemble.scorer.pool_outputs(torch.from_numpy(models))

    def noise_report(self, models: Floats) -> NoiseReport:
        return NoiseReport(self.noise.norm)

    def uncovered(self, offsets: Floats) -> Floats:
        return self.noise.uncovered(offsets)

    def _clean_models(self, rows: TrainingSets) -> Iterator[Floats]:
        return rows.models(max(_ENTRIES_AT_ONCE // len(self.noise.mask), 1))


def _public_features(ensemble: Ensemble) -> Floats:
    """The public rows [n, features], as the trained linear layer gets them."""
    data = ensemble.learner.linear_inputs
    if data is None:
        reason = "`feature` noise is for one linear layer, and this model's head is not. Use `diagonal`."
        raise SpecError([FieldError(("shape",), reason)])
    assert data.public is not None
    return data.flat(data.public).x
