"""The interface through which scoring, audits and releases all make private models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

from steadyfit.base.arrays import Floats
from steadyfit.mechanisms.randomness import Randomness
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.training_sets import TrainingSets


class Mechanism(ABC):
    """A randomized map from training rows to a private model. It is calibrated once, and then sampled.

    `sample` is the only way to a private model, so the models that are scored and audited are made by the code that
    makes a release.
    """

    @classmethod
    @abstractmethod
    def calibrate(cls, ensemble: Ensemble, entry: Privacy) -> Self:
        """The mechanism that meets the entry's guarantee for the ensemble's learner. Raises `SpecError`."""

    @abstractmethod
    def sample(self, rows: TrainingSets, randomness: Randomness) -> Iterator[Floats]:
        """One private model for each training set, as float64 parameters [k, m], a few models at a time."""

    @abstractmethod
    def release_rows(self, randomness: Randomness) -> TrainingSets:
        """The one training set of a release, drawn as the guarantee assumes."""

    @abstractmethod
    def scoring_rows(self, draws: int) -> TrainingSets:
        """The training sets of the `draws` models whose scores estimate those of a release."""

    @property
    @abstractmethod
    def noise_norm(self) -> float:
        """The root mean square length of the noise."""

    @property
    def is_low_rank(self) -> bool:
        """Whether the noise lies in only a few directions, which an attacker knows and can cut out."""
        return False

    @abstractmethod
    def uncovered(self, offsets: Floats) -> Floats:
        """The part of each vector [n, m] that lies in directions with no noise."""
