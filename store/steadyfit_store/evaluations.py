"""Audits, DP-SGD baselines and privacy curves: each is one job on a trained experiment, with a request and a result."""

from collections.abc import Sequence

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from steadyfit.spec.privacy import PrivacyRange
from steadyfit_store import jobs
from steadyfit_store.experiments import add_privatization
from steadyfit_store.tables import EvaluationRow, ExperimentRow, JobKind, JobRow, PrivatizationRow, new_id


def add_evaluation(
    session: Session,
    evaluation_id: str,
    kind: JobKind,
    subject: ExperimentRow | PrivatizationRow,
    request: BaseModel,
) -> EvaluationRow:
    """Queue a job of this kind on an experiment or on one of its privatizations, and store its request."""
    experiment = subject.experiment if isinstance(subject, PrivatizationRow) else subject
    row = EvaluationRow(
        id=evaluation_id,
        experiment_id=experiment.id,
        privatization_id=None if subject is experiment else subject.id,
        job=jobs.enqueue_later(session, kind, evaluation_id, experiment.id),
        request=request.model_dump(mode="json"),
    )
    session.add(row)
    return row


def add_privacy_curve(session: Session, curve_id: str, experiment: ExperimentRow, budgets: PrivacyRange) -> None:
    """Queue a privacy curve. Its points are privatizations like any other, which share its job."""
    job = add_evaluation(session, curve_id, "privatize", experiment, budgets).job
    for entry in budgets.entries():
        add_privatization(session, new_id(), experiment, entry, job)


def evaluations(
    session: Session, kind: JobKind, limit: int, after: int | None, **columns: str
) -> Sequence[EvaluationRow]:
    """A page of the evaluations of this kind whose `columns` have these values, oldest first."""
    query = select(EvaluationRow).filter_by(**columns).options(joinedload(EvaluationRow.job))
    query = query.where(EvaluationRow.job.has(JobRow.kind == kind), EvaluationRow.number > (after or 0))
    return session.scalars(query.order_by(EvaluationRow.number).limit(limit)).all()
