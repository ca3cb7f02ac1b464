"""What a DP-SGD baseline is asked, and what it finds. No torch here."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from steadyfit.base.bounds import guess_bound
from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.base import WHOLE, Number, Positive, PositiveRowCount, Section
from steadyfit.spec.experiment import Spec
from steadyfit.spec.models import Auto, LeastSquares
from steadyfit.spec.training import Epochs, SampleClipping
from steadyfit.tasks.scores import MetricValues

STRONGER = (
    "Differential privacy is the stronger kind of guarantee: it is proved, and holds for every record against an "
    "attacker who knows all the others. `record` is an estimate, and an average over a known pool. Equal attack bounds "
    "do not make them equal. DP-SGD trains here on the whole pool, and choosing its settings is not counted."
)
_INHERITED = ("epochs", "learning_rate", "momentum", "weight_decay", "batch_size")

ROWS_ONLY = " That is for one row. Ours is for a person with all their rows, whom DP-SGD protects less at this noise."


class DpSettings(Section):
    """DP-SGD on an experiment's data, transforms, model and start. A setting that is left out is the experiment's."""

    budget: Number = Field(default=1 / 128, ge=1e-4, le=0.5)
    """The budget, in nats, whose bound on guessing a record's membership DP-SGD is to match."""
    delta: Number = Field(default=1e-5, ge=1e-10, le=0.01)
    """The δ at which ε is stated."""
    max_norm: Positive | None = None
    """Each row's gradient is clipped to this. Left out, it is that of the experiment's per-sample clipping, or 1."""
    epochs: Epochs | None = None
    """Passes over the pool."""
    learning_rate: Positive | None = None
    """Step size."""
    momentum: Number | None = Field(default=None, ge=0, lt=1)
    """Momentum factor; Nesterov's if the experiment's is."""
    weight_decay: Number | None = Field(default=None, ge=0)
    """Factor of the weights that is added to the noised gradient."""
    batch_size: PositiveRowCount | None = None
    """Rows in a step on average, by Poisson sampling; null, if it is given, is the whole pool."""
    runs: Annotated[int, Field(strict=True, ge=1, le=100), WHOLE] = 3
    """Trainings whose accuracy is averaged, for each comparison."""


class DpComparison(FrozenModel):
    """DP-SGD at one level of noise."""

    matched: Literal["generic", "tight"]
    """`generic`: at the ε for which any (ε, δ) mechanism has our attack bound. `tight`: at the less noise for which
    DP-SGD's own attack bound is ours."""
    label: str
    """The same in words."""
    epsilon: float
    """From Opacus's PRV accountant."""
    delta: float
    """As it was asked for."""
    noise_multiplier: float
    """The noise's standard deviation, as a multiple of `max_norm`."""
    accuracy: float | None
    """Mean test accuracy, as a fraction; null in regression."""
    accuracy_std: float | None
    """Its standard deviation across the runs."""
    validation_accuracy: float | None
    """Mean accuracy on the validation rows; null when there are none."""
    metrics: MetricValues | None = None
    """The task's metrics on the test rows, each averaged over the runs."""
    metrics_std: MetricValues | None = None
    """Their standard deviations across the runs."""
    validation_metrics: MetricValues | None = None
    """The same means on the validation rows; null when there are none."""
    warnings: list[str] = []  # noqa: RUF012
    """Reasons to doubt these models, such as that they are no better than the experiment's `baseline_metrics`."""


def steps_per_epoch(settings: DpSettings, pool_size: int) -> int:
    """The steps in one epoch. Each samples a row with a chance of one in this many."""
    return math.ceil(pool_size / (settings.batch_size or pool_size))


def resolve_dp(settings: DpSettings, spec: Spec, pool_size: int) -> DpSettings:
    """With every setting filled in. Raises `SpecError` if DP-SGD cannot train this experiment's model."""
    if isinstance(spec.model, Auto):
        reason = (
            "`auto` is differentially private itself, and has no training settings for DP-SGD to take over. Compare it "
            "with a `linear` spec that has `sample` clipping and protects `everyone` at the same epsilon."
        )
        raise SpecError([FieldError((), reason)])
    if spec.has_live_batch_norm:
        reason = (
            "DP-SGD clips each row by itself, which BatchNorm prevents. Run the spec with model.norm set to `group`."
        )
        raise SpecError([FieldError((), reason)])
    if isinstance(spec.model, LeastSquares):
        raise SpecError([FieldError((), "`least_squares` takes no steps to add noise to. Run the spec with `linear`.")])
    training = spec.training
    left_out = [name for name in _INHERITED if getattr(settings, name) is None]
    inherited = {name: getattr(training, name) for name in left_out}
    if "batch_size" in settings.model_fields_set:
        inherited["batch_size"] = settings.batch_size
    usual_norm = training.clipping.max_norm if isinstance(training.clipping, SampleClipping) else 1.0
    settings = settings.model_copy(update={**inherited, "max_norm": settings.max_norm or usual_norm})
    if errors := [*_errors(settings, pool_size)]:
        raise SpecError(errors)
    return settings


def _errors(settings: DpSettings, pool_size: int) -> Iterator[FieldError]:
    for name in ("max_norm", "learning_rate", "weight_decay"):
        if getattr(settings, name) > 1e30:
            yield FieldError((name,), "This is too large for float32 training. Use at most 1e30.")
    steps = steps_per_epoch(settings, pool_size)
    sampled = 1 - (1 - 1 / steps) ** (steps * (settings.epochs or 0))
    # Near this limit the noise that matches goes to zero, and the accountant's grid grows without end.
    if steps > 1 and 2 * guess_bound(settings.budget, 2) - 1 > 0.8 * sampled:
        yield FieldError(
            ("budget",),
            f"These batches sample only {sampled:.0%} of the rows at all, which nearly meets this budget with no "
            "noise. Use more epochs, the full batch, or a smaller budget.",
        )
