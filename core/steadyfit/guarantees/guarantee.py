"""The interface through which the ledger, certificates, audits, pages and commands learn what a model promises."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

if TYPE_CHECKING:
    from steadyfit.spec.dataset_info import DatasetInfo
    from steadyfit.spec.experiment import Spec
    from steadyfit.spec.privacy import Privacy

Standing = Literal["exact", "estimated"]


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
        return self.entry.budget

    @property
    def entry_of_one_model(self) -> Privacy:
        """The entry that a mechanism is calibrated to. With restarts, `entry` sums the rounds and this is one."""
        restarts = self.spec.training.restarts
        return (restarts and restarts.noise) or self.entry

    def has_the_noise_of(self, other: Privacy) -> bool:
        """Whether another entry of the same spec gives the same noise, and differs at most in how it is scored."""
        return self.entry.model_dump(exclude={"draws"}) == other.model_dump(exclude={"draws"})

    @property
    @abstractmethod
    def membership_bound(self) -> float | None:
        """The best chance, as a fraction, of guessing a record's membership; None if that is not bounded."""

    @property
    @abstractmethod
    def why_measurement_only(self) -> str | None:
        """Why no such model can be released or audited, with the remedy; None if one can."""

    @abstractmethod
    def secret(self, dataset: DatasetInfo) -> str:
        """What is hidden, in one sentence."""

    @abstractmethod
    def promise(self, dataset: DatasetInfo) -> str:
        """What is protected, and how well."""

    @abstractmethod
    def left_out_of_a_release(self, dataset: DatasetInfo) -> Iterator[str]:
        """What the promise does not cover in a released file, one point at a time."""

    @abstractmethod
    def statement(self, dataset: DatasetInfo, noise_norm: float) -> Statement:
        """The words that go with a privatization's scores, whose noise had this length."""
