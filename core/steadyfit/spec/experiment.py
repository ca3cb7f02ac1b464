"""The spec of one experiment, which joins all the sections."""

from typing import Annotated, Any

from pydantic import Field

from steadyfit.spec.base import WHOLE, Label, Section
from steadyfit.spec.data import Data
from steadyfit.spec.models import Auto, Linear, Model, NetworkModel
from steadyfit.spec.privacy import Privacy, default_privacy
from steadyfit.spec.replicas import Replicas
from steadyfit.spec.training import Sgd, Training


def _default_privacy(spec: dict[str, Any]) -> tuple[Privacy, ...]:
    if isinstance(spec["model"], Auto):
        return (Privacy(protects="everyone"),)
    return () if spec["training"].restarts else default_privacy(spec["replicas"])


class Spec(Section):
    """One experiment. Only `data.dataset` is required."""

    name: Label = None
    """A label for people. It changes no result."""
    seed: Annotated[int, Field(strict=True, ge=0, lt=2**64), WHOLE] = 0
    """Fixes the starting weights, the subsets, the order of batches, augmentation and the noise draws."""
    data: Data
    """Which rows to use, and how to prepare them."""
    model: Model = Field(default=Linear(kind="linear"), discriminator="kind")
    """The model of which every replica is a copy."""
    pretrain: Sgd | None = None
    """Train the whole model once on the public rows, as the start of every replica; null does not."""
    replicas: Replicas = Replicas()
    """How many replicas to train, and on which subsets."""
    training: Training = Training()
    """How each replica is trained."""
    privacy: tuple[Privacy, ...] = Field(max_length=100, default_factory=_default_privacy)
    """Each entry gives one privatized accuracy; [] gives none. Left out, it is one entry with a budget of
    1/128: `record` under `halves` with 8 replicas or more, else `replica`; and none under `identical` or with
    restarts. With the `auto` model it is `everyone` at ε = 1."""

    @property
    def has_live_batch_norm(self) -> bool:
        """Whether the replicas may gather statistics of private rows."""
        return isinstance(self.model, NetworkModel) and self.model.norm == "batch" and not self.training.only_the_head


def reported_privacy(spec: Spec) -> tuple[Privacy, ...]:
    """Return one privacy entry for each privatization that the spec reports.

    Noise at restarts counts as one entry, whose budget is the sum over the rounds.
    """
    restarts = spec.training.restarts
    if restarts and restarts.noise:
        return (restarts.noise.model_copy(update={"budget": restarts.noise.nats * spec.training.rounds}),)
    return spec.privacy
