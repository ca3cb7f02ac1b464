"""The interface through which scoring, audits and releases all make private models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

from steadyfit.base.arrays import Floats
from steadyfit.base.randomness import Randomness
from steadyfit.dp.accounting import Spending
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.schema import PrivateEncoding
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import TrainingSets
from steadyfit.tasks.predictions import Predictions
from steadyfit.tasks.scores import Scores

# One or a few private models, in the form that their mechanism has them.
Models = TypeVar("Models")


@dataclass(frozen=True)
class NoiseReport:
    """How much noise some private models have had."""

    norm: float
    """The root mean square length of the noise."""
    spending: Spending | None = None
    """Under differential privacy, the accounting events."""
    warnings: tuple[str, ...] = ()


class Mechanism(ABC, Generic[Models]):
    """A randomized map from training rows to a private model. It is calibrated once, and then sampled.

    `sample` is the only way to a private model, so the models that are scored and audited are made by the code that
    makes a release.
    """

    @classmethod
    @abstractmethod
    def calibrate(cls, ensemble: Ensemble, entry: Privacy) -> Self:
        """The mechanism that meets the entry's guarantee for the ensemble's learner. Raises `SpecError`."""

    @abstractmethod
    def sample(self, rows: TrainingSets, randomness: Randomness) -> Iterator[Models]:
        """One private model for each training set, a few models at a time."""

    @abstractmethod
    def release_rows(self, randomness: Randomness) -> TrainingSets:
        """The one training set of a release, drawn as the guarantee assumes."""

    @abstractmethod
    def scoring_rows(self, draws: int) -> TrainingSets:
        """The training sets of the `draws` models whose scores estimate those of a release."""

    @abstractmethod
    def scores(self, models: Models) -> Scores:
        """The models' metrics on the test and validation rows."""

    @abstractmethod
    def test_predictions(self, models: Models, most: int) -> Iterator[Predictions]:
        """What each of the first `most` models predicts for the test rows. `most` is at least 1."""

    @abstractmethod
    def margins(self, models: Models) -> Floats:
        """How well each of the models fits each pool row, as [models, pool rows]."""

    @abstractmethod
    def outputs(self, models: Models) -> Floats:
        """The models' outputs [models, pool rows, outputs], in regression on the scale of the replicas' own."""

    def encoding(self, models: Models) -> PrivateEncoding | None:
        """The encoding of a table that the one model has learnt for itself, if any."""
        return None

    @abstractmethod
    def noise_report(self, models: Models) -> NoiseReport:
        """The noise that the models have had."""

    @property
    def is_low_rank(self) -> bool:
        """Whether the noise lies in only a few directions, which an attacker knows and can cut out."""
        return False

    @abstractmethod
    def uncovered(self, offsets: Floats) -> Floats:
        """The part of each vector [n, m] that lies in directions with no noise."""
