"""The `model` and `training` sections."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool

from steadyfit.spec.base import WHOLE, Number, Section, SomeRows

Epochs = Annotated[int, Field(strict=True, ge=1, le=1_000_000), WHOLE]
Positive = Annotated[Number, Field(gt=0)]


class Linear(Section):
    """One softmax layer on the flattened input, started from zero."""

    kind: Literal["linear"] = "linear"
    """Selects this model."""


class BatchClipping(Section):
    """Scale each batch's mean gradient down to at most `max_norm`."""

    kind: Literal["batch"]
    """Selects this clipping."""
    max_norm: Positive
    """Largest Euclidean norm of the batch's mean gradient, over all parameters."""


class GroupClipping(Section):
    """Scale each group's mean gradient down to at most `max_norm`, then average the groups by size."""

    kind: Literal["group"]
    """Selects this clipping."""
    max_norm: Positive
    """Largest Euclidean norm of a group's mean gradient, over all parameters."""
    group_size: SomeRows
    """Rows in a group (on average, under `halves`)."""


class SampleClipping(Section):
    """Scale each row's gradient down to at most `max_norm`, then average."""

    kind: Literal["sample"]
    """Selects this clipping."""
    max_norm: Positive
    """Largest Euclidean norm of one row's gradient, over all parameters."""


Clipping = BatchClipping | GroupClipping | SampleClipping


class Training(Section):
    """Stochastic gradient descent on the mean cross-entropy, as `torch.optim.SGD` does it."""

    epochs: Epochs = 50
    """Passes over each replica's subset."""
    learning_rate: Positive | None = None
    """Step size. Null chooses 0.1, or 0.01 for raw images of more than 1,024 values, such as CIFAR's."""
    momentum: Number = Field(default=0.9, ge=0, lt=1)
    """Momentum factor."""
    nesterov: StrictBool = True
    """Use Nesterov momentum. Has no effect when `momentum` is 0."""
    weight_decay: Number = Field(default=0.0, ge=0)
    """Factor of the weights and biases that is added to the gradient, after clipping."""
    batch_size: SomeRows | None = None
    """Rows in a step (on average, under `halves`); null is the full batch."""
    clipping: Clipping | None = Field(default=None, discriminator="kind")
    """How gradients are clipped; null clips nothing."""
    measure_every: Epochs = 1
    """Epochs between curve points. Epoch 0 and the last epoch are always measured."""
