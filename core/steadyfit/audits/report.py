"""The settings and the findings of an audit. This module does not import torch."""

from typing import Annotated, Literal

from pydantic import Field

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.base import WHOLE, Section

# With fewer, a record has too few shadow models on each side to show how it moves them.
MIN_REPLICAS = 4

Outcome = Literal["bound_exceeded", "within_bound", "no_signal", "no_bound"]


class AuditSettings(Section):
    """How hard to look."""

    targets: Annotated[int, Field(strict=True, ge=4, le=1024), WHOLE] = 16
    """Fresh models to train and attack. More give narrower intervals."""
    canaries: Annotated[int, Field(strict=True, ge=0, le=1024), WHOLE] = 40
    """Records to plant that are built to stand out. They take as many models again, and replicas; 0 plants none."""


class Estimate(FrozenModel):
    """A fraction, with its 95% interval. That is widened for the number of attacks that were tried."""

    value: float
    """The mean over the targets."""
    low: float
    """The interval's lower end."""
    high: float
    """The interval's upper end."""


class RocPoint(FrozenModel):
    """A point of an attack's ROC curve."""

    fpr: float
    """The share of the others that are accused."""
    tpr: float
    """The share of the members that are found, as a mean over the targets."""


class Attack(FrozenModel):
    """How well the attack tells a target's own records from the pool's others."""

    accuracy: Estimate
    """The share of right guesses, with members and others weighted equally. Chance is 0.5."""
    auc: Estimate
    """The area under the ROC curve. Chance is 0.5."""
    tpr_at_1_percent: Estimate | None
    """The share of members found while 1% of the others are accused. Null with fewer than 100 others."""
    tpr_at_01_percent: Estimate | None
    """The same at 0.1%. Null with fewer than 1,000 others."""
    exposed_accuracy: Estimate
    """`accuracy` on the most exposed 1% of the records."""
    roc: list[RocPoint] = Field(default_factory=list)
    """The ROC curve, as far down as there are records for."""


class AttackResults(FrozenModel):
    """One attack's own results."""

    with_noise: Attack
    """Against targets that are noised as a release would be."""
    without_noise: Attack | None
    """Against the same targets as they were trained. Null for an attack that cuts the noise out."""


class Canary(FrozenModel):
    """How well the planted records' membership is guessed, with noise."""

    count: int
    """The canaries that were attacked."""
    attack: str
    """The attack that did best on them: `lira`, `influence`, or `categories`, which looks in a model's encoding."""
    accuracy: Estimate
    """Its share of right guesses. Only `everyone` bounds that."""


class PoolTest(FrozenModel):
    """What the size of `record` noise tells of the pool, which that guarantee takes as known."""

    noise_norm: float
    """The noise's length, as calibrated on this pool."""
    noise_norm_with_outlier: float
    """The same on this pool and one outlier."""
    accuracy: float
    """How often the length of one draw tells which of the two pools it is for. Chance is 0.5."""


class ReplicaGame(FrozenModel):
    """The best possible attacker guesses which replica was noised."""

    success: Estimate
    """The share of games that it wins."""
    chance: float
    """One in the number of replicas."""
    bound: float
    """The most that the budget allows."""


class Evidence(FrozenModel):
    """All that an audit has measured."""

    membership_bound: float | None
    """The privatization's bound, which `with_noise.accuracy` is held against."""
    with_noise: Attack
    """The strongest attack on targets that are noised as a release would be."""
    without_noise: Attack
    """The strongest on the same targets as they were trained."""
    exposed_rows: list[int]
    """The most exposed 1% of the records, judged by the replicas alone, worst first. They are numbered from 0 in
    `x_train`, or in `x` if steadyfit split the data set; in a table's rows of data; or in an archive's images,
    sorted by path. With a person column, these are all rows of the most exposed 1% of the persons."""
    uncovered_share: float
    """The share of the targets' squared deviation that lies in directions with no noise."""
    replica_game: ReplicaGame | None
    """Only when `replica` is protected."""
    attacks: dict[str, AttackResults] = Field(default_factory=dict)
    """Each attack by its name: `lira`, `influence`, and against `eigen` noise both again with `_uncovered`."""
    allowed_roc: list[RocPoint] = Field(default_factory=list)
    """The highest ROC curve that the guarantee allows. Empty if it bounds none."""
    canary: Canary | None = None
    """Null if none were planted."""
    epsilon_lower_bound: float | None = None
    """Only under `everyone`: what the attacks show ε to be at least."""
    pool_test: PoolTest | None = None
    """Only under `record`."""


class Findings(Evidence):
    """An audit can refute a bound. It cannot prove one."""

    outcome: Outcome
    """`bound_exceeded`: an attack did better than the bound. `within_bound`: none did, though one works without
    noise. `no_signal`: the attack fails even without noise, so it shows nothing. `no_bound`: not under `halves`,
    or the budget is so large that it bounds nothing."""
    verdict: str
    """The outcome in words."""
