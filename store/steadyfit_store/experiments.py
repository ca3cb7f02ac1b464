"""Queue experiments and privatizations as jobs, and store and read their curves."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import delete, insert, select, update
from sqlalchemy.orm import Session

from steadyfit.spec.experiment import Spec, reported_privacy
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.results import CurvePoint
from steadyfit.tasks.scores import MetricFields
from steadyfit_store import jobs
from steadyfit_store.datasets import use_datasets
from steadyfit_store.indexing import reindex, reindex_last_point
from steadyfit_store.tables import CurvePointRow, ExperimentRow, JobRow, PrivatizationRow, new_id

Queue = Literal["default", "gpu"]
DEVICE_OF: dict[Queue, str | None] = {"default": None, "gpu": "cuda"}


def add_experiment(session: Session, experiment_id: str, spec: Spec, queue: Queue = "default") -> None:
    """Store a resolved spec, and queue a job to train it and one for each of its privatizations.

    The experiment owns all these jobs, so it succeeds only once they have. A `SweepPlan` makes the same rows.
    """
    experiment = ExperimentRow(id=experiment_id, name=spec.name, spec=spec.model_dump(mode="json"))
    session.add(experiment)
    job_fields = {"experiment_id": experiment_id, "device": DEVICE_OF[queue]}
    training = jobs.enqueue(session, "train", experiment_id, (), **job_fields)
    use_datasets(session, experiment_id, spec)
    for entry in reported_privacy(spec):
        job = jobs.enqueue(session, "privatize", experiment_id, [training], **job_fields)
        add_privatization(session, new_id(), experiment, entry, job)
    reindex(session, [experiment_id])


def add_later_privatization(session: Session, privatization_id: str, experiment: ExperimentRow, entry: Privacy) -> None:
    """Queue a privatization of stored replicas. It owns its job, so the experiment's status does not change."""
    job = jobs.enqueue_later(session, "privatize", privatization_id, experiment.id)
    add_privatization(session, privatization_id, experiment, entry, job)


def add_privatization(
    session: Session, privatization_id: str, experiment: ExperimentRow, entry: Privacy, job: JobRow
) -> None:
    """Store a privatization whose result `job` will fill in."""
    session.add(PrivatizationRow(id=privatization_id, experiment=experiment, job=job, entry=entry.model_dump()))


def get_experiment(session: Session, experiment_id: str) -> ExperimentRow | None:
    """Return the experiment with this id, or None."""
    return session.scalar(select(ExperimentRow).where(ExperimentRow.id == experiment_id))


def store_points(session: Session, experiment_id: str, points: Sequence[tuple[CurvePoint, list[float]]]) -> None:
    """Store curve points, each with its eigenvalues, as the end of the curve.

    Stored points from the first one's epoch on are deleted, since an earlier attempt may have come further.
    """
    reindex_last_point(session, experiment_id, points[-1][0])
    _delete_points(session, experiment_id, points[0][0].epoch)
    rows = [
        {"experiment_id": experiment_id, "eigenvalues": eigenvalues, **point.model_dump()}
        for point, eigenvalues in points
    ]
    session.connection().execute(insert(CurvePointRow), rows)


def store_last_metrics(session: Session, experiment_id: str, point: CurvePoint) -> None:
    """Add this point's metrics to the stored point of its epoch. The caller must `reindex`."""
    stored = update(CurvePointRow).filter_by(experiment_id=experiment_id, epoch=point.epoch)
    session.execute(stored.values(point.model_dump(include=set(MetricFields.__annotations__))))


def drop_points(session: Session, experiment_id: str, first_epoch: int) -> None:
    """Delete the curve's points from `first_epoch` on."""
    _delete_points(session, experiment_id, first_epoch)
    reindex(session, [experiment_id])


def _delete_points(session: Session, experiment_id: str, first_epoch: int) -> None:
    session.execute(
        delete(CurvePointRow).filter_by(experiment_id=experiment_id).where(CurvePointRow.epoch >= first_epoch)
    )


def curve(session: Session, experiment_id: str) -> list[CurvePoint]:
    """Return the points that have been measured so far, by epoch."""
    rows = select(CurvePointRow).where(CurvePointRow.experiment_id == experiment_id)
    return [_point(row) for row in session.scalars(rows.order_by(CurvePointRow.epoch))]


def _point(row: CurvePointRow) -> CurvePoint:
    return CurvePoint.model_validate(row, from_attributes=True)
