"""The learning rate of a spec that gives none."""

import math

from steadyfit.spec.data_checks import final_row_shape
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import Linear, NetworkModel
from steadyfit.spec.transforms import Backbone, GaussianNoise, Pca, UnitNorm

USUAL_RATE = 0.1


# Above this many raw pixel values, a linear model overshoots at the usual learning rate.
_LARGE_IMAGE = 1024


# About as many as a backbone gives. Only the built network knows.
_BACKBONE_FEATURES = 1000


def default_learning_rate(spec: Spec, dataset: DatasetInfo) -> float:
    """Return the rate for a spec whose `learning_rate` is null."""
    if dataset.target:
        return _regression_rate(spec, dataset)
    rescaled = any(
        isinstance(transform, Backbone | UnitNorm) or (isinstance(transform, Pca) and transform.whiten)
        for transform in spec.data.transforms
    )
    large_images = dataset.pixels is not None and math.prod(dataset.shape) > _LARGE_IMAGE
    return 0.01 if isinstance(spec.model, Linear) and large_images and not rescaled else USUAL_RATE


def _regression_rate(spec: Spec, dataset: DatasetInfo) -> float:
    """Return the default learning rate for squared error, where a step that is too long diverges.

    A linear model is stable while the rate is below about 1 / λ, for the largest eigenvalue λ of its inputs' second
    moment. That is at most the rows' mean squared length: 1 for the bias, and about 1 for each column or feature.
    """
    if isinstance(spec.model, NetworkModel):
        return USUAL_RATE / 10
    last, shape = next(reversed(spec.data.transforms), None), final_row_shape(spec.data, dataset).shape
    if isinstance(last, UnitNorm):
        squared_length = last.scale**2
    elif isinstance(last, Pca) and last.whiten:
        squared_length = 1  # its directions are uncorrelated, so λ is that of one
    elif dataset.table_schema and (last is None or isinstance(last, GaussianNoise)):
        # The number of encoded features would not do: under `everyone`, nothing may follow from that.
        squared_length = len(dataset.table_schema.columns) or len(dataset.columns or ())
    else:
        squared_length = math.prod(shape) if shape else _BACKBONE_FEATURES
    return min(float(f"{1 / (1 + squared_length):.2g}"), USUAL_RATE)
