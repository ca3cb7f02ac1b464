"""Which task a data set poses."""

from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.models import LeastSquares, Model
from steadyfit.tasks.classification import Classification, LeastSquaresClassification
from steadyfit.tasks.regression import Regression
from steadyfit.tasks.task import Task


def task_of(dataset: DatasetInfo, model: Model | None = None) -> Task:
    """The task of predicting this data set's label. Give the `model` wherever its probabilities are needed."""
    target = dataset.target
    return classification_by(model, dataset.classes) if target is None else Regression(target.mean, target.std)


def classification_by(model: Model | None, classes: int) -> Classification:
    """The classification task that reads this model's outputs rightly."""
    return LeastSquaresClassification(classes) if isinstance(model, LeastSquares) else Classification(classes)
