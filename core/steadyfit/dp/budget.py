"""What is public of a data set, and how a recipe divides its (ε, δ) among its steps."""

import math
from dataclasses import dataclass
from typing import Self

from steadyfit.base import gaussian_dp
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.schema import SchemaColumn, TableSchema, Target

# The shares of μ² that every recipe gives to these steps.
COUNT_SHARE, ENCODING_SHARE, TARGET_SHARE = 0.01, 0.24, 0.02
# A hair is left over, so that rounding never puts the ε that was spent above the one that was asked for.
_MARGIN = 1 - 1e-9


@dataclass(frozen=True)
class PublicFacts:
    """All that a recipe may know of a data set without asking the curator."""

    schema: TableSchema | None
    """None unless the rows are a table's."""
    features: int
    """The number of values in a row that is no table's."""
    classes: int
    """0 in regression."""
    target: Target | None = None
    """A target's scale, if it was declared or fitted on public rows."""
    target_range: tuple[float, float] | None = None

    @classmethod
    def of(cls, dataset: DatasetInfo, schema: TableSchema | None, features: int) -> Self:
        """Pick the public facts from a data set's description, which also holds private ones."""
        scale = dataset.target
        known = Target(mean=scale.mean, std=scale.std) if scale and not scale.is_from_private_rows else None
        return cls(schema, 0 if schema else features, dataset.classes, known, scale.range if scale else None)

    @property
    def unsettled(self) -> list[SchemaColumn]:
        """The columns whose categories or knots must be learnt from the private rows."""
        columns = self.schema.columns if self.schema else ()
        return [column for column in columns if not (column.categories or column.knots_by_level)]


@dataclass(frozen=True)
class Budget:
    """An (ε, δ), as the μ of Gaussian differential privacy and a δ for selecting categories."""

    epsilon: float
    delta: float
    categories_delta: float
    mu: float

    @classmethod
    def of(cls, epsilon: float, delta: float, facts: PublicFacts) -> Self:
        """Set a tenth of δ aside if there are categories to select, and turn the rest into μ."""
        for_categories = delta / 10 if any(column.kind == "category" for column in facts.unsettled) else 0.0
        return cls(epsilon, delta, for_categories, gaussian_dp.mu_for(epsilon, delta - for_categories) * _MARGIN)

    def share(self, share: float) -> float:
        """Return the μ of a step that takes this share of μ²."""
        return self.mu * math.sqrt(share)

    def share_left(self, spent_mu: float) -> float:
        """Return the share of μ² that is left once `spent_mu` is spent."""
        return 1 - (spent_mu / self.mu) ** 2
