"""An entry of the `privacy` section, and which replicas can support it."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, field_validator

from steadyfit.spec.base import WHOLE, Number, Section
from steadyfit.spec.replicas import Replicas

Protects = Literal["record", "subset", "replica"]
Shape = Literal["isotropic", "diagonal", "eigen"]

# An estimated noise scale needs this many replicas that took no part in fitting the noise's shape.
MIN_HELD_OUT = 8


class Privacy(Section):
    """One way to add noise to the trained model. Each gives one privatized accuracy."""

    protects: Protects = "record"
    """The secret. `record`: one pool record's membership, on average (needs `halves`). `subset`: the whole
    training subset (needs `halves` or `random`). `replica`: only which of these replicas is released."""
    budget: Number = Field(default=1 / 128, gt=0)
    """The most that may leak about the secret, in nats. Smaller is more private."""
    shape: Shape = Field(default_factory=lambda entry: "eigen" if entry["protects"] == "replica" else "isotropic")
    """How the noise is spread: evenly, by coordinate, or along the replicas' eigenvectors (`replica` only).
    Left out, it is `eigen` for `replica` and otherwise `isotropic`."""
    draws: Annotated[int, Field(strict=True, ge=1, le=10_000), WHOLE] = 32
    """Noised models whose accuracy is averaged."""

    @field_validator("budget")
    @classmethod
    def _keeps_the_noise_finite(cls, budget: float) -> float:
        if not 1e-30 <= budget <= 1e30:
            raise ValueError("Give a budget from 1e-30 to 1e30 nats.")
        return budget


def obstacles(entry: Privacy, replicas: Replicas) -> Iterator[tuple[str, str]]:
    """Each (field, reason) for which `entry` cannot be computed from such replicas."""
    sampling = replicas.sampling.kind
    if sampling == "identical":
        yield (
            "protects",
            "Replicas under `identical` sampling share one subset, so they cannot be privatized. "
            "Use another replicas.sampling, or leave `privacy` out.",
        )
        return
    if entry.protects == "replica":
        return
    allowed = ["halves"] if entry.protects == "record" else ["halves", "random"]
    if sampling not in allowed:
        yield (
            "protects",
            f"`{entry.protects}` does not hold under `{sampling}` sampling. Train with "
            f"replicas.sampling.kind set to `{'` or `'.join(allowed)}`, or protect `replica` instead.",
        )
    if entry.shape == "eigen":
        yield (
            "shape",
            "`eigen` noise covers only the few directions that these replicas span, so it cannot protect "
            f"a {entry.protects}. Use `isotropic` or `diagonal`.",
        )
    needed = 2 * MIN_HELD_OUT if entry.shape == "diagonal" else MIN_HELD_OUT
    if replicas.count < needed:
        yield (
            "protects" if replicas.count < MIN_HELD_OUT else "shape",
            f"Estimating {entry.shape} noise for `{entry.protects}` takes at least {needed} replicas, and "
            f"there are {replicas.count}. Train with replicas.count of {needed} or more, or protect `replica`.",
        )


def default_privacy(replicas: Replicas) -> tuple[Privacy, ...]:
    """`record` where these replicas support it, else `replica`, else nothing."""
    candidates = (Privacy(protects="record"), Privacy(protects="replica"))
    return tuple(entry for entry in candidates if not any(obstacles(entry, replicas)))[:1]
