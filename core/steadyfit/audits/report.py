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


class Estimate(FrozenModel):
    """A fraction, with its 95% interval."""

    value: float
    """The mean over the targets."""
    low: float
    """The interval's lower end."""
    high: float
    """The interval's upper end."""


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


class ReplicaGame(FrozenModel):
    """The best possible attacker guesses which replica was noised."""

    success: Estimate
    """The share of games that it wins."""
    chance: float
    """One in the number of replicas."""
    bound: float
    """The most that the budget allows."""


class Findings(FrozenModel):
    """An audit can refute a bound. It cannot prove one."""

    outcome: Outcome
    """`bound_exceeded`: an attack did better than the bound. `within_bound`: none did, though one works without
    noise. `no_signal`: the attack fails even without noise, so it shows nothing. `no_bound`: not under `halves`,
    or the budget is so large that it bounds nothing."""
    verdict: str
    """The outcome in words."""
    membership_bound: float | None
    """The privatization's bound, which `with_noise.accuracy` is held against."""
    with_noise: Attack
    """Against targets that are noised as a release would be."""
    without_noise: Attack
    """Against the same targets as they were trained."""
    exposed_rows: list[int]
    """The most exposed 1% of the records, judged by the replicas alone, worst first. They are numbered from 0 in
    `x_train`, or in `x` if steadyfit split the data set; in a table's rows of data; or in an archive's images,
    sorted by path. With a person column, these are all rows of the most exposed 1% of the persons."""
    uncovered_share: float
    """The share of the targets' squared deviation that lies in directions with no noise."""
    replica_game: ReplicaGame | None
    """Only when `replica` is protected."""
