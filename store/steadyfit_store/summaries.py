"""Read summaries of many experiments at once from the tables that their jobs write."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session, aliased

from steadyfit.base.environment import Environment
from steadyfit.base.frozen import FrozenModel
from steadyfit.guarantees.catalog import GUARANTEES
from steadyfit.guarantees.guarantee import Standing
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Protects, Shape
from steadyfit.stability.results import CurvePoint
from steadyfit.tasks.scores import MetricValues
from steadyfit_store.tables import CurvePointRow, ExperimentRow, JobRow, PrivatizationRow, SweepPointRow


class Privatized(FrozenModel):
    """A privatization in brief. The whole of it says what it leaves unprotected."""

    id: str
    """Its name under /v1/privatizations."""
    protects: Protects
    """What the noise hides."""
    shape: Shape
    """How the noise is spread over the parameters."""
    budget: float
    """In nats. Under `everyone`, the budget whose bound on guessing is that of its ε."""
    accuracy: float | None
    """Mean test accuracy of the noised models; null in regression."""
    accuracy_std: float | None
    """Its standard deviation over the draws."""
    validation_accuracy: float | None
    """Their mean accuracy on the validation rows; null when there are none."""
    noise_norm: float
    """The root mean square length of the noise."""
    membership_bound: float | None
    """The most often that a guess at membership can be right; null where the guarantee bounds none."""
    metrics: MetricValues | None = None
    """The task's metrics on the test rows, each averaged over the noised models."""
    validation_metrics: MetricValues | None = None
    """The same on the validation rows; null when there are none."""
    warnings: list[str] = []  # noqa: RUF012
    """Reasons to doubt the noised models, such as that they are no better than the baseline."""
    epsilon: float | None = None
    """Under `everyone`, the ε of (ε, δ) differential privacy; otherwise null."""
    delta: float | None = None
    """Its δ."""
    standing: Standing
    """Whether the bound is proved, exact, or estimated from the replicas."""


class ExperimentSummary(FrozenModel):
    """What an experiment shows, but for its last curve point and all that follows from its jobs."""

    name: str | None
    """The spec's `name`, unless it has been edited."""
    tags: list[str]
    """Words to find it by."""
    notes: str
    """Any text."""
    sweep_id: str | None
    """The sweep that it belongs to, if any."""
    spec: Spec
    """The spec with every default filled in. It can be submitted again as it is."""
    privatized: Privatized | None
    """The result of the spec's first `privacy` entry; null until it has one."""
    round_deviations: list[float]
    """The deviation at the end of each round; without restarts there is one. Filled in when training ends."""
    warnings: list[str]
    """Reasons to doubt the recipe, such as instability or no gain on the baseline. Filled in when training ends."""
    environment: Environment | None
    """Where the replicas were trained; null before training starts."""
    baseline_metrics: MetricValues | None
    """The test metrics of always predicting the pool's class shares, or its mean. Filled in when training ends."""
    baseline_validation_metrics: MetricValues | None
    """The same on the validation rows; null when there are none."""


def summaries_of(session: Session, rows: Sequence[ExperimentRow]) -> list[ExperimentSummary]:
    """Return the summary of each row, in the same order, with a fixed number of queries."""
    ids = [row.id for row in rows]
    privatized, sweeps = _first_privatizations(session, ids), _sweeps_of(session, ids)
    return [summary_of(row, sweeps.get(row.id), privatized.get(row.id)) for row in rows]


def summary_of(row: ExperimentRow, sweep_id: str | None, privatized: Privatized | None) -> ExperimentSummary:
    """Return a row's summary, given the two fields that other tables hold."""
    names = ExperimentSummary.model_fields.keys() - {"sweep_id", "privatized"}
    return ExperimentSummary(sweep_id=sweep_id, privatized=privatized, **{name: getattr(row, name) for name in names})


def last_points(session: Session, experiment_ids: Sequence[str]) -> dict[str, CurvePoint]:
    """Return the latest curve point of each of these experiments that has one, by the experiment's id."""
    other = aliased(CurvePointRow)
    latest = select(func.max(other.epoch)).where(other.experiment_id == ExperimentRow.id).correlate(ExperimentRow)
    rows = (
        select(CurvePointRow.experiment_id, *(getattr(CurvePointRow, name) for name in CurvePoint.model_fields))
        .join(ExperimentRow, CurvePointRow.experiment_id == ExperimentRow.id)
        .where(ExperimentRow.id.in_(experiment_ids), CurvePointRow.epoch == latest.scalar_subquery())
    )
    return {row["experiment_id"]: CurvePoint.model_validate(row) for row in session.execute(rows).mappings()}


def with_standing(privatization: dict[str, Any]) -> dict[str, Any]:
    """Return a privatization's stored entry or result with its `standing`, which entries and older results lack."""
    return privatization | {"standing": GUARANTEES[privatization["protects"]].standing}


def _first_privatizations(session: Session, experiment_ids: Sequence[str]) -> dict[str, Privatized]:
    """Return the result of each spec's first privacy entry, where it has one, by the experiment's id."""
    of_the_spec = JobRow.owner_id == PrivatizationRow.experiment_id
    firsts = select(func.min(PrivatizationRow.number)).join(JobRow).group_by(PrivatizationRow.experiment_id)
    firsts = firsts.where(PrivatizationRow.experiment_id.in_(experiment_ids), of_the_spec)
    rows = select(PrivatizationRow.experiment_id, PrivatizationRow.id, PrivatizationRow.result)
    found = session.execute(rows.where(PrivatizationRow.number.in_(firsts)))
    return {experiment_id: Privatized(id=id, **with_standing(result)) for experiment_id, id, result in found if result}


def _sweeps_of(session: Session, experiment_ids: Sequence[str]) -> dict[str, str]:
    """Return the id of the sweep that each of these experiments belongs to, if any, by the experiment's id."""
    rows = select(SweepPointRow.experiment_id, SweepPointRow.sweep_id)
    found = session.execute(rows.where(SweepPointRow.experiment_id.in_(experiment_ids)))
    return {row.experiment_id: row.sweep_id for row in found}
