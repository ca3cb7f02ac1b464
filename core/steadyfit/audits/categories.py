"""The attack on a model's encoding: a category that only one record has gives that record away, if it is listed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steadyfit.audits.attack import MembershipAttack, ModelReader
from steadyfit.base.arrays import Floats


class CategoryAttack(MembershipAttack):
    """Looks for each attacked record's own spelling among one column's categories."""

    name = "categories"

    def __init__(self, column: int, spellings: Sequence[str]) -> None:
        self._column, self._spellings = column, spellings

    def observe(self, reader: ModelReader, models: Any) -> Floats:
        if (encoding := reader.encoding(models)) is None:
            return np.zeros((len(models), len(self._spellings)))
        listed = set(encoding.columns[self._column].categories or ())
        return np.array([[spelling in listed for spelling in self._spellings]], dtype=float)

    def log_ratios(self, clean: Floats, shadows: Floats, targets: Floats) -> Floats:
        return targets - 0.5
