"""The spec's `model` section, with one class for each kind of model."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool, field_validator

from steadyfit.spec.base import WHOLE, PositiveRowCount, Section
from steadyfit.spec.hierarchy import as_hierarchy

Norm = Literal["group", "batch", "frozen"]
ConvNetKind = Literal["cnn", "resnet8", "resnet20", "vgg19"]
ImageSize = Annotated[int, Field(strict=True, ge=8, le=1024), WHOLE]


def _is_a_timm_name(name: str) -> str:
    # timm would also take a folder or anyone's repository, which a spec must not choose.
    if not re.fullmatch(r"(timm/)?\w[\w.-]*", name, re.ASCII):
        raise ValueError("Give the name of one of timm's own models, such as 'timm/resnet18.a1_in1k'.")
    return name


TimmName = Annotated[str, Field(max_length=200), AfterValidator(_is_a_timm_name)]


class Linear(Section):
    """One softmax layer on the flattened input, started from zero."""

    kind: Literal["linear"]
    """Selects this model."""


class LeastSquares(Section):
    """The closed-form ridge fit of a linear layer to one-hot labels, with `training.weight_decay` as the ridge.

    It takes one epoch, and the other settings of gradient descent have no effect on it.
    """

    kind: Literal["least_squares"]
    """Selects this model."""


class Auto(Section):
    """A differentially private model of a table or of a backbone's features, with nothing to tune.

    It takes only the `everyone` guarantee, and no `training` settings.
    """

    kind: Literal["auto"]
    """Selects this model."""


class ConvNet(Section):
    """A convolutional network for small images."""

    kind: ConvNetKind
    """Selects the network."""
    norm: Norm = "group"
    """`group` is GroupNorm. `batch` is BatchNorm. `frozen` is BatchNorm that keeps the statistics of its start."""
    norm_batch: PositiveRowCount = 128
    """Under `norm: batch`, the most rows that are normalized together (on average, under `halves`)."""


class Tree(Section):
    """A tree of ResNets. Each node trains on its own classes, and sends an image to one of its branches."""

    kind: Literal["tree"]
    """Selects this model."""
    levels: Literal[2, 4] = 4
    """2: a ResNet8 chooses a group of classes, and the group's ResNet20 the class. 4: a ResNet8 at every node."""
    hierarchy: tuple[Any, ...] | None = None
    """Nested lists, at most `levels` deep, that hold every class once. Null is vehicles and animals for
    CIFAR-10's classes, and for other data an even split of the classes in their order."""
    norm: Norm = "group"
    """`group` is GroupNorm. `batch` is BatchNorm. `frozen` is BatchNorm that keeps the statistics of its start."""
    norm_batch: PositiveRowCount = 128
    """Under `norm: batch`, the most rows that go through the tree together (on average, under `halves`)."""

    @field_validator("hierarchy", mode="before")
    @classmethod
    def _is_nested_lists(cls, hierarchy: object) -> object:
        return None if hierarchy is None else as_hierarchy(hierarchy)


class Timm(Section):
    """Any of timm's models, with a new head. Dropout and stochastic depth are off."""

    kind: Literal["timm"]
    """Selects this model."""
    name: TimmName
    """An architecture such as `resnet18`, or pretrained weights such as `timm/resnet18.a1_in1k`."""
    pretrained: StrictBool = Field(default_factory=lambda model: "." in model.get("name", ""))
    """Start from the hub's weights. Left out, it is true if `name` has a tag after a dot."""
    image_size: ImageSize | None = None
    """Images are resized (bicubic) to a square of this many pixels a side; null keeps their size."""
    norm: Norm = Field(default_factory=lambda model: "frozen" if model["pretrained"] else "group")
    """What becomes of the model's BatchNorm layers: `group` replaces them by GroupNorm, `batch` keeps them, and
    `frozen` keeps their starting statistics. Left out, it is `frozen` if `pretrained` and otherwise `group`."""
    norm_batch: PositiveRowCount = 128
    """Under `norm: batch`, the most rows that are normalized together (on average, under `halves`)."""


class Custom(Section):
    """Your own `nn.Module`, from a factory that is installed under the entry point group `steadyfit.models`."""

    kind: Literal["custom"]
    """Selects this model."""
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=200)]
    """The entry point's name."""
    norm: Norm | None = None
    """What becomes of its BatchNorm layers: `group` replaces them by GroupNorm, `batch` keeps them, and `frozen`
    keeps their starting statistics. Null is for a model that has none."""
    norm_batch: PositiveRowCount = 128
    """Under `norm: batch`, the most rows that are normalized together (on average, under `halves`)."""


ImageModel = ConvNet | Tree | Timm
NetworkModel = ImageModel | Custom
Model = Linear | LeastSquares | Auto | NetworkModel
