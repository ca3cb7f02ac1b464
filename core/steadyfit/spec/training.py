"""The `training` and `pretrain` sections."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool, field_validator

from steadyfit.spec.base import WHOLE, Number, Positive, PositiveRowCount, Section
from steadyfit.spec.privacy import Privacy

Epochs = Annotated[int, Field(strict=True, ge=1, le=1_000_000), WHOLE]


class BatchClipping(Section):
    """Scale each batch's mean gradient down to at most `max_norm`."""

    kind: Literal["batch"]
    """Selects this clipping."""
    max_norm: Positive
    """Largest Euclidean norm of the batch's mean gradient, over all trainable parameters."""


class GroupClipping(Section):
    """Scale each group's mean gradient down to at most `max_norm`, then average the groups by size."""

    kind: Literal["group"]
    """Selects this clipping."""
    max_norm: Positive
    """Largest Euclidean norm of a group's mean gradient, over all trainable parameters."""
    group_size: PositiveRowCount
    """Rows in a group (on average, under `halves`)."""


class SampleClipping(Section):
    """Scale each row's gradient down to at most `max_norm`, then average."""

    kind: Literal["sample"]
    """Selects this clipping."""
    max_norm: Positive
    """Largest Euclidean norm of one row's gradient, over all trainable parameters."""


Clipping = BatchClipping | GroupClipping | SampleClipping


class Pruning(Section):
    """Set the trainable weights of least magnitude to zero, over all layers at once. Biases and norms are spared."""

    amount: Number = Field(ge=0, lt=1)
    """The fraction of weights to remove."""
    when: Literal["before", "after"] = "before"
    """`before`: one mask from the shared start, held at zero and given no noise. `after`: each replica's own
    mask, at the end of the last epoch."""


class Restarts(Section):
    """The dynamic baseline: after each round, copy replica 0 to all replicas and clear their momentum."""

    every: Epochs
    """Epochs in a round."""
    resample: StrictBool = True
    """Draw new subsets for each round."""
    noise: Privacy | None = None
    """Added to the model at the end of every round, so its budget is spent once a round. Needs `resample`.
    Null copies the model in the clear, which gives no privatization."""


class Sgd(Section):
    """Stochastic gradient descent on the mean cross-entropy, as `torch.optim.SGD` does it."""

    epochs: Epochs = 50
    """Passes over the rows."""
    learning_rate: Positive | None = None
    """Step size. Null chooses 0.1, or 0.01 for a linear model on the pixels of images as large as CIFAR's. In
    regression it chooses 0.01 for a network, and for a linear model 1 / (columns + 1), but at most 0.1."""
    momentum: Number = Field(default=0.9, ge=0, lt=1)
    """Momentum factor."""
    nesterov: StrictBool = True
    """Use Nesterov momentum. Has no effect when `momentum` is 0."""
    weight_decay: Number = Field(default=0.0, ge=0)
    """Factor of the weights and biases that is added to the gradient, after clipping."""
    batch_size: PositiveRowCount | None = None
    """Rows in a step (on average, under `halves`); null is the full batch."""
    clipping: Clipping | None = Field(default=None, discriminator="kind")
    """How gradients are clipped; null clips nothing."""


class Training(Sgd):
    """How each replica is trained: stochastic gradient descent, and the stabilisers."""

    pruning: Pruning | None = None
    """How weights are pruned; null prunes nothing."""
    trainable: Literal["all", "head"] | tuple[str, ...] = "all"
    """`all`, `head` (the last linear layer), or a list of layer names. The rest stays as it starts."""
    restarts: Restarts | None = None
    """Reset all replicas to one model every few epochs; null never does."""
    measure_every: Epochs = 1
    """Epochs between curve points. Epoch 0, the last epoch and the end of each round are always measured."""

    @field_validator("trainable", mode="before")
    @classmethod
    def _names_layers(cls, layers: object) -> object:
        listed = isinstance(layers, list | tuple) and all(isinstance(n, str) and n.isprintable() for n in layers)
        if not layers or not (listed or layers in ("all", "head")):
            raise ValueError("Give `all`, `head`, or a list of one or more layer names, such as [stage3, head].")
        return layers

    @property
    def rounds(self) -> int:
        """The number of rounds, which is 1 without restarts."""
        return self.round_of(self.epochs) + 1

    @property
    def only_the_head(self) -> bool:
        """Whether the head is the only layer that is trained."""
        return self.trainable == "head" or set(self.trainable) == {"head"}

    def round_of(self, epoch: int) -> int:
        """Return the round of `epoch`, from 0. That is how many restarts come before the epoch's end."""
        return max(epoch - 1, 0) // self.restarts.every if self.restarts else 0

    def end_of_round(self, epoch: int) -> int:
        """Return the last epoch of the round that `epoch` is in."""
        return min((self.round_of(epoch) + 1) * self.restarts.every, self.epochs) if self.restarts else self.epochs
