"""All that an experiment can be found by, and the copy of it that searches read.

Whoever changes any of it calls `reindex` in the same transaction. A migration that adds a field empties the copy.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session, aliased, undefer

from steadyfit.results import CurvePoint, Record
from steadyfit.spec.privacy import Protects, Shape
from steadyfit_store.tables import CurvePointRow, ExperimentRow, FieldValueRow, JobRow, PrivatizationRow, SweepPointRow

# A float holds every whole number up to this. Larger ones, as seeds may be, are kept as text too.
LARGEST_EXACT = 2**53
_AT_ONCE = 500


class Privatized(Record):
    """A privatization in brief. The whole of it says what it leaves unprotected."""

    id: str
    """Its name under /v1/privatizations."""
    protects: Protects
    """What the noise hides."""
    shape: Shape
    """How the noise is spread over the parameters."""
    budget: float
    """In nats."""
    accuracy: float
    """Mean test accuracy of the noised models."""
    accuracy_std: float
    """Its standard deviation over the draws."""
    validation_accuracy: float | None
    """Their mean accuracy on the validation rows; null when there are none."""
    noise_norm: float
    """The root mean square length of the noise."""
    membership_bound: float | None
    """The most often that a guess at membership can be right, on average; null where the guarantee bounds none."""


def last_points(session: Session, experiment_ids: Sequence[str]) -> dict[str, CurvePoint]:
    """The latest curve point of each of these experiments that has one."""
    other = aliased(CurvePointRow)
    latest = select(func.max(other.epoch)).where(other.experiment_id == ExperimentRow.id).correlate(ExperimentRow)
    rows = (
        select(CurvePointRow.experiment_id, *(getattr(CurvePointRow, name) for name in CurvePoint.model_fields))
        .join(ExperimentRow, CurvePointRow.experiment_id == ExperimentRow.id)
        .where(ExperimentRow.id.in_(experiment_ids), CurvePointRow.epoch == latest.scalar_subquery())
    )
    return {row["experiment_id"]: CurvePoint.model_validate(row) for row in session.execute(rows).mappings()}


def first_privatizations(session: Session, experiment_ids: Sequence[str]) -> dict[str, Privatized]:
    """Of each spec's first privacy entry, once that has succeeded."""
    of_the_spec = JobRow.owner_id == PrivatizationRow.experiment_id
    firsts = select(func.min(PrivatizationRow.number)).join(JobRow).group_by(PrivatizationRow.experiment_id)
    firsts = firsts.where(PrivatizationRow.experiment_id.in_(experiment_ids), of_the_spec)
    rows = select(PrivatizationRow.experiment_id, PrivatizationRow.id, PrivatizationRow.result)
    found = session.execute(rows.where(PrivatizationRow.number.in_(firsts)))
    return {owner: Privatized.model_validate(result | {"id": own}) for owner, own, result in found if result}


def sweeps_of(session: Session, experiment_ids: Sequence[str]) -> dict[str, str]:
    rows = select(SweepPointRow.experiment_id, SweepPointRow.sweep_id)
    found = session.execute(rows.where(SweepPointRow.experiment_id.in_(experiment_ids)))
    return {row.experiment_id: row.sweep_id for row in found}


def reindex(session: Session, experiment_ids: Sequence[str]) -> None:
    """The lock makes two jobs of one experiment take turns, so the second sees what the first has stored."""
    session.flush()
    query = select(ExperimentRow).options(undefer(ExperimentRow.input_stability)).with_for_update(key_share=True)
    for start in range(0, len(experiment_ids), _AT_ONCE):
        ids = experiment_ids[start : start + _AT_ONCE]
        rows = session.scalars(query.where(ExperimentRow.id.in_(ids)).execution_options(populate_existing=True)).all()
        summaries, privatized = last_points(session, ids), first_privatizations(session, ids)
        sweeps = sweeps_of(session, ids)
        overviews = {
            row.number: _own_fields(row)
            | {"summary": summaries.get(row.id), "privatized": privatized.get(row.id), "sweep_id": sweeps.get(row.id)}
            for row in rows
        }
        session.execute(delete(FieldValueRow).where(FieldValueRow.experiment.in_(overviews)))
        _insert(session, overviews)


def reindex_summary(session: Session, experiment_id: str, point: CurvePoint) -> None:
    """The short way, for when only the last curve point has changed."""
    locked = select(ExperimentRow.number).filter_by(id=experiment_id).with_for_update(key_share=True)
    number, fields = session.scalars(locked).one(), [f"summary.{name}" for name in CurvePoint.model_fields]
    session.execute(delete(FieldValueRow).filter_by(experiment=number).where(FieldValueRow.field.in_(fields)))
    _insert(session, {number: {"summary": point}})


def index_the_rest(session: Session) -> None:
    indexed = select(FieldValueRow.experiment).filter_by(field="id")
    reindex(session, session.scalars(select(ExperimentRow.id).where(ExperimentRow.number.not_in(indexed))).all())


def _own_fields(row: ExperimentRow) -> dict[str, Any]:
    names = ("id", "name", "tags", "created_at", "environment", "warnings")
    measures = {name: value for name, value in (row.input_stability or {}).items() if name != "eigenvalues"}
    own = {name: getattr(row, name) for name in names} | {"notes": row.notes or None, "input_stability": measures}
    return row.spec | {"model": row.spec["model"] | {"hierarchy": None}} | own


def _insert(session: Session, overviews: dict[int, dict[str, Any]]) -> None:
    rows = []
    for experiment, overview in overviews.items():
        counts: dict[str, int] = {}
        for field, value in _leaves("", overview):
            counts[field] = position = counts.get(field, -1) + 1
            rows.append({"field": field, "experiment": experiment, "position": position, **_columns(value)})
    if rows:
        session.connection().execute(insert(FieldValueRow), rows)


def _leaves(path: str, value: object) -> Iterator[tuple[str, str | float]]:
    match value:
        case Record():
            yield from _leaves(path, value.model_dump())
        case dict():
            for name, member in value.items():
                yield from _leaves(f"{path}.{name}" if path else name, member)
        case list():
            for member in value:
                yield from _leaves(path, member)
        case datetime():
            yield path, value.timestamp()
        case str() | int() | float():
            yield path, value


def _columns(value: str | float) -> dict[str, object]:
    if isinstance(value, str):
        return {"number": None, "text": value, "folded": value.casefold()}
    is_inexact = isinstance(value, int) and value >= LARGEST_EXACT
    return {"number": float(value), "text": str(value) if is_inexact else None, "folded": None}
