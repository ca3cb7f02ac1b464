"""The differentially private regressor."""

from typing import Any, Self

import numpy as np
from pydantic import ValidationError
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from steadyfit.base.arrays import Floats
from steadyfit.estimators.base import PrivateEstimator, Seed
from steadyfit.estimators.errors import InputValueError, as_value_errors
from steadyfit.estimators.inputs import as_matrix, check_size
from steadyfit.estimators.targets import Classes, as_column, label_name, read_targets
from steadyfit.spec.privacy import USUAL_DELTA
from steadyfit.spec.tables import Declaration


class PrivateRegressor(RegressorMixin, PrivateEstimator):  # type: ignore[misc]
    """A regressor that hides whether any one row was among those it was fitted on, with nothing to tune.

    `epsilon` and `delta` are those of (ε, δ) differential privacy, and every `fit` spends them again. `target_range`
    gives the target's public limits (low, high), which help to find its scale from few rows; they must not be read
    from the rows. `random_state` is for tests: it makes the noise repeatable, so the model protects no one and cannot
    be saved.

    After `fit`, `certificate_` says what is protected and what is not.
    """

    def __init__(
        self,
        epsilon: float = 1.0,
        delta: float = USUAL_DELTA,
        *,
        target_range: tuple[float, float] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.target_range = target_range
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on a data frame or an array X [rows, columns], with a number in y for each row, and return self.

        Raises `DataError` or `InputError`, each also a `ValueError`. Warns of too few rows.
        """
        with as_value_errors():
            check_size(matrix := as_matrix(X))
            self._fit(matrix, read_targets(as_column(y, len(matrix))), label_name(y), Classes(), self._limits())
        return self

    def predict(self, X: Any) -> Floats:
        """Return the float64 predictions [rows], in the target's own units."""
        outputs, target = self._outputs(X)[:, 0], self._model.target
        assert target is not None
        return target.mean + target.std * outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # on the 200 rows by which scikit-learn judges that, the noise prevails
        return tags

    def _limits(self) -> tuple[float, float] | None:
        if self.target_range is None:
            return None
        try:
            return Declaration(range=np.asarray(self.target_range).tolist()).range
        except (ValidationError, ValueError):
            raise InputValueError(
                f"target_range={self.target_range!r} cannot be used. Give two numbers (low, high), with low below high "
                "and both within ±1e38."
            ) from None
