"""The interface through which the ledger, certificates, audits, pages and commands learn what a model promises."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, TypedDict

if TYPE_CHECKING:
    from steadyfit.spec.dataset_info import DatasetInfo
    from steadyfit.spec.experiment import Spec
    from steadyfit.spec.privacy import Privacy

Standing = Literal["exact", "estimated", "proved"]
# An amount within this factor of a refuted one counts as the same.
_ROUNDING = 1.01


class Figures(TypedDict):
    """The size and the standing of a guarantee."""

    budget: float
    epsilon: float | None
    delta: float | None
    standing: Standing


@dataclass(frozen=True)
class PrivacyLoss:
    """What the accountant makes of all that a differentially private mechanism has spent."""

    epsilon: float
    delta: float
    membership_bound: float


@dataclass(frozen=True)
class Statement:
    """A guarantee in plain words. As a string, it is one paragraph."""

    promise: str
    left_out: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([self.promise, *self.left_out])


@dataclass(frozen=True)
class Guarantee(ABC):
    """What the models of one privacy entry of one spec promise. Each value of `protects` has a subclass."""

    entry: Privacy
    spec: Spec
    loss: PrivacyLoss | None = None
    """Under differential privacy, once the mechanism has run."""

    standing: ClassVar[Standing]
    """How sure the bound is."""
    is_differential_privacy: ClassVar[bool]
    protects_records: ClassVar[bool]
    """Whether the budget limits what a freshly trained model tells about the pool's records. Only then does it
    count toward a ledger's cap, and only then can an attack on fresh models refute the bound."""
    is_compared_with_dp_sgd: ClassVar[bool]
    """Whether a DP-SGD baseline with the same membership bound is shown beside it."""
    bound_qualifier: ClassVar[str]
    """The few words that go beside `membership_bound`."""
    caveat: ClassVar[str]
    """The one sentence that goes under a table of results, in place of the whole statement."""

    @property
    def budget(self) -> float:
        """What a release spends, in nats."""
        return self.entry.nats

    @property
    def epsilon(self) -> float | None:
        """The ε of (ε, δ) differential privacy: as it was spent, or before that as it is asked for."""
        return None

    @property
    def delta(self) -> float | None:
        """Its δ."""
        return None

    @property
    def figures(self) -> Figures:
        """The fields in which results state the size and the standing of the guarantee."""
        return Figures(budget=self.budget, epsilon=self.epsilon, delta=self.delta, standing=self.standing)

    @property
    def entry_of_one_model(self) -> Privacy:
        """The entry that a mechanism is calibrated to. With restarts, `entry` sums the rounds and this is one."""
        restarts = self.spec.training.restarts
        return (restarts and restarts.noise) or self.entry

    def falls_with(self, refuted: Guarantee, noise_norm: float, refuted_noise_norm: float) -> bool:
        """Whether an audit that beat another's bound on the same data has refuted this one too.

        It has if both promise the same of the same recipe, and this one has no more noise. A larger budget with no
        more replicas counts as that too, whatever noise another seed happens to give.
        """
        alike = (self.entry.protects, self.entry.shape, _recipe(self.spec))
        if not self.protects_records or alike != (refuted.entry.protects, refuted.entry.shape, _recipe(refuted.spec)):
            return False
        is_no_stricter = self.budget * _ROUNDING >= refuted.budget
        if self.is_differential_privacy:
            return is_no_stricter
        has_no_more_replicas = self.spec.replicas.count <= refuted.spec.replicas.count
        return noise_norm <= refuted_noise_norm * _ROUNDING or (is_no_stricter and has_no_more_replicas)

    @abstractmethod
    def most_found(self, accused: float) -> float | None:
        """The largest share of members that an attack can find while it accuses this share of the others; or None."""

    @property
    @abstractmethod
    def membership_bound(self) -> float | None:
        """The best chance, as a fraction, of guessing a record's membership; None if that is not bounded."""

    @property
    @abstractmethod
    def why_not_released(self) -> str | None:
        """Why no such model can be released, with the remedy; None if one can."""

    @property
    def why_not_audited(self) -> str | None:
        """Why no such model can be audited, with the remedy; None if one can."""
        return self.why_not_released

    @abstractmethod
    def secret(self, dataset: DatasetInfo) -> str:
        """What is hidden, in one sentence."""

    @abstractmethod
    def promise(self, dataset: DatasetInfo) -> str:
        """What is protected, and how well."""

    def taken_as_public(self, dataset: DatasetInfo) -> Iterator[str]:
        """What a proof takes as known, one point at a time. A guarantee without a proof has no such list."""
        return iter(())

    @abstractmethod
    def left_out_of_a_release(self, dataset: DatasetInfo) -> Iterator[str]:
        """What the promise does not cover in a released file, one point at a time."""

    @abstractmethod
    def statement(self, dataset: DatasetInfo, noise_norm: float) -> Statement:
        """The words that go with a privatization's scores, whose noise had this length."""


def _recipe(spec: Spec) -> dict[str, object]:
    """All of a spec that decides how a model is trained, but for the seed and which of a ledger's rows it gets."""
    others = {
        "data": {"dataset", "sha256", "pool_size", "test_size"},
        "replicas": {"count"},
        "training": {"measure_every"},
    }
    return spec.model_dump(exclude={"name": True, "seed": True, "privacy": True, **others})
