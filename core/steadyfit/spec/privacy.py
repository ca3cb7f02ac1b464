"""An entry of the `privacy` section, and which replicas can support it."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from steadyfit.spec.base import WHOLE, Number, Section
from steadyfit.spec.replicas import Replicas

Protects = Literal["record", "subset", "replica"]
Shape = Literal["isotropic", "diagonal", "feature", "eigen"]

# An estimated noise scale needs this many replicas that took no part in fitting the noise's shape.
MIN_HELD_OUT = 8


def _keeps_the_noise_finite(budget: float) -> float:
    if not 1e-30 <= budget <= 1e30:
        raise ValueError("Give a budget from 1e-30 to 1e30 nats.")
    return budget


Budget = Annotated[Number, Field(gt=0), AfterValidator(_keeps_the_noise_finite)]


class _Noising(Section):
    protects: Protects = "record"
    """The secret. `record`: one pool record's membership, on average (needs `halves`). `subset`: the whole
    training subset (needs `halves` or `random`). `replica`: only which of these replicas is released."""
    shape: Shape = Field(default_factory=lambda entry: "eigen" if entry["protects"] == "replica" else "isotropic")
    """How the noise is spread: evenly; by coordinate; where it moves a linear model's logits least (needs public
    rows); or along the replicas' eigenvectors (`replica` only). Left out, it is `eigen` for `replica` and otherwise
    `isotropic`."""
    draws: Annotated[int, Field(strict=True, ge=1, le=10_000), WHOLE] = 32
    """Noised models whose accuracy is averaged."""


class Privacy(_Noising):
    """One way to add noise to the trained model. Each gives one privatized accuracy."""

    budget: Budget = 1 / 128
    """The most that may leak about the secret, in nats. Smaller is more private."""


class PrivacyRange(_Noising):
    """One way to add noise, at many budgets."""

    budgets: tuple[Budget, ...] = Field(default=tuple(2.0**-power for power in range(12, 0, -1)), max_length=100)
    """Up to 100, in nats. Left out, the powers of two from 1/4096 to 1/2."""

    @field_validator("budgets")
    @classmethod
    def _ascending(cls, budgets: tuple[float, ...]) -> tuple[float, ...]:
        if not budgets:
            raise ValueError("Give at least one budget, or leave `budgets` out.")
        return tuple(sorted(set(budgets)))

    def entries(self) -> list[Privacy]:
        """Return one `Privacy` entry for each budget, in ascending order."""
        return [Privacy(**self.model_dump(exclude={"budgets"}), budget=budget) for budget in self.budgets]


def obstacles(entry: Privacy, replicas: Replicas) -> Iterator[tuple[str, str]]:
    """Yield a (field, reason) for each reason why `entry` cannot be computed from such replicas."""
    sampling = replicas.sampling.kind
    if sampling == "identical":
        yield (
            "protects",
            "Replicas under `identical` sampling share one subset, so they cannot be privatized. "
            "Use another replicas.sampling, or leave `privacy` out.",
        )
        return
    if entry.protects == "replica":
        if entry.shape == "feature":
            yield "shape", "`feature` noise is for `record` and `subset`. For `replica`, `eigen` needs the least."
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
    needed = 2 * MIN_HELD_OUT if entry.shape in ("diagonal", "feature") else MIN_HELD_OUT
    if replicas.count < needed:
        yield (
            "protects" if replicas.count < MIN_HELD_OUT else "shape",
            f"Estimating {entry.shape} noise for `{entry.protects}` takes at least {needed} replicas, and "
            f"there are {replicas.count}. Train with replicas.count of {needed} or more, or protect `replica`.",
        )


def default_privacy(replicas: Replicas) -> tuple[Privacy, ...]:
    """Return the default `privacy` section: `record` if these replicas support it, else `replica`, else nothing."""
    candidates = (Privacy(protects="record"), Privacy(protects="replica"))
    return tuple(entry for entry in candidates if not any(obstacles(entry, replicas)))[:1]
