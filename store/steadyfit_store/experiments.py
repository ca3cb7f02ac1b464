"""Experiments and privatizations, and the jobs that they are made of."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from steadyfit.spec.experiment import Spec, reported_privacy
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.results import CurvePoint
from steadyfit_store import jobs
from steadyfit_store.datasets import use_datasets
from steadyfit_store.indexing import reindex, reindex_summary
from steadyfit_store.tables import CurvePointRow, ExperimentRow, JobRow, PrivatizationRow, new_id

Queue = Literal["default", "gpu"]


def add_experiment(
    session: Session, experiment_id: str, spec: Spec, queue: Queue = "default", sweep_id: str | None = None
) -> None:
    """Queue a resolved spec. It owns its privatizations' jobs, so it succeeds only once they have.

    A sweep indexes its experiments itself, all at once.
    """
    experiment = ExperimentRow(id=experiment_id, name=spec.name, spec=spec.model_dump(mode="json"))
    session.add(experiment)
    asked = {
        "experiment_id": experiment_id,
        "submission_id": sweep_id or experiment_id,
        "device": "cuda" if queue == "gpu" else None,
    }
    training = jobs.enqueue(session, "train", experiment_id, (), **asked)
    use_datasets(session, experiment_id, spec)
    for entry in reported_privacy(spec):
        job = jobs.enqueue(session, "privatize", experiment_id, [training], **asked)
        add_privatization(session, new_id(), experiment, entry, job)
    if sweep_id is None:
        reindex(session, [experiment_id])


def add_later_privatization(session: Session, privatization_id: str, experiment: ExperimentRow, entry: Privacy) -> None:
    """Queue a privatization of stored replicas. It owns its job, so the experiment's status stays."""
    job = jobs.enqueue_later(session, "privatize", privatization_id, experiment.id)
    add_privatization(session, privatization_id, experiment, entry, job)


def add_privatization(
    session: Session, privatization_id: str, experiment: ExperimentRow, entry: Privacy, job: JobRow
) -> None:
    session.add(PrivatizationRow(id=privatization_id, experiment=experiment, job=job, entry=entry.model_dump()))


def get_experiment(session: Session, experiment_id: str) -> ExperimentRow | None:
    return session.scalar(select(ExperimentRow).where(ExperimentRow.id == experiment_id))


def store_points(session: Session, experiment_id: str, points: Sequence[tuple[CurvePoint, list[float]]]) -> None:
    """With their eigenvalues, as the curve's last: an earlier attempt may have come further than this one."""
    reindex_summary(session, experiment_id, points[-1][0])
    _delete_points(session, experiment_id, points[0][0].epoch)
    rows = [{"experiment_id": experiment_id, "eigenvalues": own, **point.model_dump()} for point, own in points]
    session.connection().execute(insert(CurvePointRow), rows)


def drop_points(session: Session, experiment_id: str, first_epoch: int) -> None:
    _delete_points(session, experiment_id, first_epoch)
    reindex(session, [experiment_id])


def _delete_points(session: Session, experiment_id: str, first_epoch: int) -> None:
    session.execute(
        delete(CurvePointRow).filter_by(experiment_id=experiment_id).where(CurvePointRow.epoch >= first_epoch)
    )


def curve(session: Session, experiment_id: str) -> list[CurvePoint]:
    rows = select(CurvePointRow).where(CurvePointRow.experiment_id == experiment_id)
    return [_point(row) for row in session.scalars(rows.order_by(CurvePointRow.epoch))]


def _point(row: CurvePointRow) -> CurvePoint:
    return CurvePoint.model_validate(row, from_attributes=True)
