"""The interface of a membership attack, and what it may see of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import torch

from steadyfit.base.arrays import Floats
from steadyfit.spec.schema import PrivateEncoding
from steadyfit.training.scoring import Scorer


class ModelReader(Protocol):
    """Tells what an attacker who holds a few models can compute. Every mechanism does that for its own."""

    def margins(self, models: Any) -> Floats:
        """How well each model fits each pool row, as [models, pool rows]."""

    def outputs(self, models: Any) -> Floats:
        """Each model's outputs, as [models, pool rows, outputs]."""

    def encoding(self, models: Any) -> PrivateEncoding | None:
        """The one model's own encoding of a table, if it has one."""


@dataclass(frozen=True)
class ParameterReader:
    """Reads parameters [models, m] of the scorer's learner, as they were trained."""

    scorer: Scorer

    def margins(self, models: Floats) -> Floats:
        return self.scorer.margins(torch.from_numpy(models))

    def outputs(self, models: Floats) -> Floats:
        return self.scorer.pool_outputs(torch.from_numpy(models))

    def encoding(self, models: Floats) -> None:
        return None


class MembershipAttack(ABC):
    """Gives a score for each target and each attacked record. It knows the pool, and the replicas' subsets."""

    name: ClassVar[str]

    @abstractmethod
    def observe(self, reader: ModelReader, models: Any) -> Floats:
        """Return all that the attack needs of these models, as [models, ...]."""

    @abstractmethod
    def log_ratios(self, clean: Floats, shadows: Floats, targets: Floats) -> Floats:
        """Return the scores [targets, records]. Above 0, the guess is that the target was trained on the record.

        All three are observations: of the replicas without noise; of models that were made as the targets were, for a
        whole number of passes through the replicas' subsets; and of the targets.
        """
