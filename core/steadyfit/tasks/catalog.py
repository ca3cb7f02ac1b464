"""Which task a data set poses."""

from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.tasks.classification import Classification
from steadyfit.tasks.regression import Regression
from steadyfit.tasks.task import Task


def task_of(dataset: DatasetInfo) -> Task:
    """The task of predicting this data set's label."""
    target = dataset.target
    return Classification(dataset.classes) if target is None else Regression(target.mean, target.std)
