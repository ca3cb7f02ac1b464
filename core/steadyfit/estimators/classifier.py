"""The differentially private classifier."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from steadyfit.base.arrays import Array, Floats
from steadyfit.data.classes import warnings_of_rare
from steadyfit.estimators.base import PrivateEstimator, Seed
from steadyfit.estimators.errors import as_value_errors
from steadyfit.estimators.inputs import as_matrix, check_size
from steadyfit.estimators.targets import as_column, label_name, read_classes
from steadyfit.spec.privacy import USUAL_DELTA


class PrivateClassifier(ClassifierMixin, PrivateEstimator):  # type: ignore[misc]
    """A classifier that hides whether any one row was among those it was fitted on, with nothing to tune.

    `epsilon` and `delta` are those of (ε, δ) differential privacy, and every `fit` spends them again. `random_state`
    is for tests: it makes the noise repeatable, so the model protects no one and cannot be saved.

    After `fit`, `classes_` lists the classes, and `certificate_` says what is protected and what is not.
    """

    classes_: Array

    def __init__(self, epsilon: float = 1.0, delta: float = USUAL_DELTA, *, random_state: Seed = None) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on a data frame or an array X [rows, columns], with a class in y for each row, and return self.

        Raises `DataError` or `InputError`, each also a `ValueError`. Warns of too few rows, and of a rare class.
        """
        with as_value_errors():
            check_size(matrix := as_matrix(X))
            numbers, classes = read_classes(as_column(y, len(matrix)))
            self._fit(matrix, numbers, label_name(y), classes)
        for warning in warnings_of_rare(np.bincount(numbers), classes.names, "rows"):
            warnings.warn(warning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's likeliest class [rows]."""
        likeliest = self._outputs(X).argmax(axis=1)
        predicted: Array = self.classes_[likeliest]
        return predicted

    def predict_proba(self, X: Any) -> Floats:
        """Return the float64 probabilities [rows, classes], in the order of `classes_`."""
        probabilities: Floats = softmax(self._outputs(X), axis=1)
        return probabilities

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the 200 rows by which scikit-learn judges that, the noise prevails
        return tags
