"""What is measured of a mechanism's private models."""

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.privacy import Protects, Shape


class Privatization(FrozenModel):
    """The accuracy that is left once noise has been added, and what that noise protects."""

    protects: Protects
    shape: Shape
    budget: float
    draws: int
    accuracy: float
    accuracy_std: float
    validation_accuracy: float | None
    clean_accuracy: float
    noise_norm: float
    membership_bound: float | None
    guarantee: str
