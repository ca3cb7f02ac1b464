"""An entry of the `privacy` section, and which replicas can support it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from steadyfit.base import gaussian_dp
from steadyfit.base.bounds import guess_bound
from steadyfit.spec.base import WHOLE, Number, Section
from steadyfit.spec.replicas import Replicas

Protects = Literal["record", "subset", "replica", "everyone"]
Shape = Literal["isotropic", "diagonal", "feature", "eigen"]

# An estimated noise scale needs this many replicas that took no part in fitting the noise's shape.
MIN_HELD_OUT = 8
USUAL_DELTA = 1e-5
MIN_EPSILON, MAX_EPSILON = 0.001, 100


def _keeps_the_noise_finite(budget: float) -> float:
    if not 1e-30 <= budget <= 1e30:
        raise ValueError("Give a budget from 1e-30 to 1e30 nats.")
    return budget


Budget = Annotated[Number, Field(gt=0), AfterValidator(_keeps_the_noise_finite)]


def _is_a_usable_epsilon(epsilon: float) -> float:
    if not MIN_EPSILON <= epsilon <= MAX_EPSILON:
        raise ValueError(f"Give an epsilon from {MIN_EPSILON} to {MAX_EPSILON}. Smaller is more private; 1 is usual.")
    return epsilon


def _is_a_usable_delta(delta: float) -> float:
    if not 1e-12 <= delta <= 1e-3:
        raise ValueError("Give a delta from 1e-12 to 0.001. It should be below 1 / rows; 1e-5 is usual.")
    return delta


Epsilon = Annotated[Number, AfterValidator(_is_a_usable_epsilon)]
Delta = Annotated[Number, AfterValidator(_is_a_usable_delta)]


def _is_none(value: object) -> bool:
    """What does not apply is left out of JSON, so that the stored hashes of requests still match."""
    return value is None


def _is_proved(fields: dict[str, Any]) -> bool:
    return fields.get("protects") == "everyone"


def _epsilon_of(budget: float, delta: float) -> float:
    """Return the ε of the Gaussian mechanism whose bound on guessing is that of `budget`. Raises `ValueError`."""
    bound = guess_bound(budget, 2)
    epsilon = gaussian_dp.epsilon_at(gaussian_dp.mu_with_bound(bound), delta) if 0.5 + 1e-9 < bound < 1 else 0
    if not MIN_EPSILON <= epsilon <= MAX_EPSILON:
        raise ValueError(f"A budget of {budget:g} is no epsilon from {MIN_EPSILON} to {MAX_EPSILON}. Give an epsilon.")
    return epsilon


class _Noising(Section):
    protects: Protects = "record"
    """The secret. `everyone`: whether any one record is in the file at all, by differential privacy. `record`: one
    pool record's membership, on average (needs `halves`). `subset`: the whole training subset (needs `halves` or
    `random`). `replica`: only which of these replicas is released. Left out beside an ε or a δ, it is `everyone`."""
    shape: Shape = Field(default_factory=lambda entry: "eigen" if entry["protects"] == "replica" else "isotropic")
    """How the noise is spread: evenly; by coordinate; where it moves a linear model's logits least (needs public
    rows); or along the replicas' eigenvectors (`replica` only). Left out, it is `eigen` for `replica` and otherwise
    `isotropic`, which is the only one for `everyone`."""
    draws: Annotated[int, Field(strict=True, ge=1, le=10_000), WHOLE] = Field(
        default_factory=lambda entry: 5 if _is_proved(entry) else 32
    )
    """Noised models whose scores are averaged. Left out, 32; or 5 for `everyone`, which trains each one anew."""
    delta: Delta | None = Field(
        default_factory=lambda entry: USUAL_DELTA if _is_proved(entry) else None, exclude_if=_is_none
    )
    """For `everyone`: the δ of (ε, δ) differential privacy, at most 0.001. Left out, 1e-5."""

    @model_validator(mode="before")
    @classmethod
    def _epsilon_means_everyone(cls, fields: Any) -> Any:
        is_implied = isinstance(fields, dict) and any(map(fields.get, ("epsilon", "epsilons", "delta")))
        return {"protects": "everyone", **fields} if is_implied else fields

    @field_validator("delta", "epsilon", "epsilons", check_fields=False)
    @classmethod
    def _is_for_everyone(cls, value: object, info: ValidationInfo) -> object:
        """Exactly one of a budget and an ε must be there. The budget is the earlier field."""
        if "protects" not in info.data or (info.field_name != "delta" and {"budget", "budgets"}.isdisjoint(info.data)):
            return value
        has_budget = bool(info.data.get("budget") or info.data.get("budgets"))
        if value is not None and not _is_proved(info.data):
            raise ValueError(f"Only `everyone` has this, and `{info.data['protects']}` a budget. Remove it.")
        if value is not None and has_budget:
            raise ValueError("A budget stands for an epsilon. Give one or the other.")
        if value is None and _is_proved(info.data) and not has_budget:
            raise ValueError("`everyone` needs a number here. Give one, or leave the field out.")
        return value

    @field_validator("budget", "budgets", check_fields=False)
    @classmethod
    def _is_usable(cls, value: float | tuple[float, ...] | None, info: ValidationInfo) -> object:
        if value is None and not _is_proved(info.data):
            raise ValueError("Only `everyone` can do without this. Give it, or leave the field out.")
        if value and _is_proved(info.data):
            for budget in value if isinstance(value, tuple) else (value,):
                _epsilon_of(budget, info.data.get("delta") or USUAL_DELTA)
        return value


class Privacy(_Noising):
    """One way to make the model private. Each gives one privatization, with its scores."""

    budget: Budget | None = Field(
        default_factory=lambda entry: None if _is_proved(entry) else 1 / 128, exclude_if=_is_none
    )
    """The most that may leak about the secret, in nats. Smaller is more private. Left out, 1/128. For `everyone`, it
    stands for the ε with the same bound on guessing."""
    epsilon: Epsilon | None = Field(
        default_factory=lambda entry: 1.0 if _is_proved(entry) and not entry.get("budget") else None,
        exclude_if=_is_none,
    )
    """For `everyone`: the ε of (ε, δ) differential privacy. Smaller is more private. Left out, 1."""

    @property
    def nats(self) -> float:
        """The budget of an entry that has one, as all but those of `everyone` do."""
        assert self.budget is not None
        return self.budget

    @property
    def target(self) -> tuple[float, float]:
        """The (ε, δ) that an `everyone` entry asks for."""
        assert self.delta is not None
        return self.epsilon or _epsilon_of(self.nats, self.delta), self.delta


class PrivacyRange(_Noising):
    """One way to make the model private, at many budgets or epsilons."""

    budgets: Annotated[tuple[Budget, ...], Field(max_length=100)] | None = Field(
        default_factory=lambda entry: None if _is_proved(entry) else tuple(2.0**-power for power in range(12, 0, -1)),
        exclude_if=_is_none,
    )
    """Up to 100, in nats. Left out, the powers of two from 1/4096 to 1/2."""
    epsilons: Annotated[tuple[Epsilon, ...], Field(max_length=100)] | None = Field(
        default_factory=lambda entry: (
            tuple(2.0**power for power in range(-2, 4)) if _is_proved(entry) and not entry.get("budgets") else None
        ),
        exclude_if=_is_none,
    )
    """For `everyone`, up to 100. Left out, the powers of two from 1/4 to 8."""

    @field_validator("budgets", "epsilons")
    @classmethod
    def _ascending(cls, values: tuple[float, ...] | None, info: ValidationInfo) -> tuple[float, ...] | None:
        if values == ():
            raise ValueError(f"Give at least one {(info.field_name or '')[:-1]}, or leave `{info.field_name}` out.")
        return values and tuple(sorted(set(values)))

    def entries(self) -> list[Privacy]:
        """Return one `Privacy` entry for each budget or ε, in ascending order."""
        shared = self.model_dump(exclude={"budgets", "epsilons"})
        by_budget = [Privacy(**shared, budget=budget) for budget in self.budgets or ()]
        return by_budget or [Privacy(**shared, epsilon=epsilon) for epsilon in self.epsilons or ()]


def obstacles(entry: Privacy, replicas: Replicas) -> Iterator[tuple[str, str]]:
    """Yield a (field, reason) for each reason why `entry` cannot be computed from such replicas."""
    sampling = replicas.sampling.kind
    if entry.protects == "everyone":  # its noise comes from a proof, and not from the replicas
        if entry.shape != "isotropic":
            yield "shape", "The noise of `everyone` is always `isotropic`. Remove `shape`."
        return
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
