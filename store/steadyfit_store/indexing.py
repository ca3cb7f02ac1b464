"""The copies of an experiment that lists read: its values, to find it by, and its overview, as ready JSON.

Whoever changes any of it calls `reindex` in the same transaction. A version that shows an experiment otherwise
needs a migration that empties `overviews`; `migrate` then makes both copies again.
"""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import delete, exists, insert, select, update
from sqlalchemy.orm import Session, undefer

from steadyfit.base.frozen import FrozenModel
from steadyfit.stability.results import CurvePoint
from steadyfit_store.summaries import ExperimentSummary, last_points, summaries_of
from steadyfit_store.tables import ExperimentRow, ExperimentSummaryRow, FieldValueRow

# A float holds every whole number up to this. Larger ones, as seeds may be, are kept as text too.
LARGEST_EXACT = 2**53
_INDEXED_CHARACTERS = 200
_AT_ONCE = 500


def text_columns(text: str) -> dict[str, str | None]:
    """As `FieldValueRow` keeps it. A long text would fit into neither an index nor a cursor."""
    folded, most = text.casefold(), _INDEXED_CHARACTERS
    exact = text if len(text) <= most else text[:most] + hashlib.sha256(text.encode()).hexdigest()
    return {"text": exact, "start": folded[:most], "folded": folded if len(folded) > most else None}


def reindex(session: Session, experiment_ids: Sequence[str]) -> None:
    """The lock makes two jobs of one experiment take turns, so the second sees what the first has stored."""
    session.flush()
    query = select(ExperimentRow).options(undefer(ExperimentRow.input_stability)).with_for_update(key_share=True)
    for start in range(0, len(experiment_ids), _AT_ONCE):
        ids = experiment_ids[start : start + _AT_ONCE]
        rows = session.scalars(query.where(ExperimentRow.id.in_(ids)).execution_options(populate_existing=True)).all()
        summaries, fields, ready = last_points(session, ids), {}, []
        for row, overview in zip(rows, summaries_of(session, rows), strict=True):
            summary, epochs = summaries.get(row.id), overview.spec.training.epochs
            fields[row.number] = _fields(row, overview) | {"summary": summary}
            own = {"experiment": row.number, "overview": overview.model_dump_json(), "epochs": epochs}
            ready.append(own | _summary_columns(summary))
        for table in (FieldValueRow, ExperimentSummaryRow):
            session.execute(delete(table).where(table.experiment.in_(fields)))
        if rows:
            _insert_values(session, fields)
            session.connection().execute(insert(ExperimentSummaryRow), ready)


def reindex_summary(session: Session, experiment_id: str, point: CurvePoint) -> None:
    """The short way, for when only the last curve point has changed."""
    locked = select(ExperimentRow.number).filter_by(id=experiment_id).with_for_update(key_share=True)
    number, fields = session.scalars(locked).one(), [f"summary.{name}" for name in CurvePoint.model_fields]
    session.execute(delete(FieldValueRow).filter_by(experiment=number).where(FieldValueRow.field.in_(fields)))
    _insert_values(session, {number: {"summary": point}})
    session.execute(update(ExperimentSummaryRow).filter_by(experiment=number).values(_summary_columns(point)))


def index_the_rest(session: Session) -> None:
    is_indexed = exists().where(ExperimentSummaryRow.experiment == ExperimentRow.number)
    reindex(session, session.scalars(select(ExperimentRow.id).where(~is_indexed)).all())


def _summary_columns(point: CurvePoint | None) -> dict[str, object]:
    return {"summary": point.model_dump_json(), "epoch": point.epoch} if point else {"summary": "null", "epoch": 0}


def _fields(row: ExperimentRow, overview: ExperimentSummary) -> dict[str, Any]:
    own = overview.model_dump(mode="json", exclude={"round_deviations": True, "spec": {"model": {"hierarchy"}}})
    measures = {name: value for name, value in (row.input_stability or {}).items() if name != "eigenvalues"}
    rest = {"id": row.id, "created_at": row.created_at, "notes": row.notes or None, "input_stability": measures}
    spec: dict[str, Any] = own.pop("spec")
    return spec | own | rest


def _insert_values(session: Session, experiments: dict[int, dict[str, Any]]) -> None:
    rows = []
    for experiment, fields in experiments.items():
        counts: dict[str, int] = {}
        for field, value in _leaves("", fields):
            counts[field] = position = counts.get(field, -1) + 1
            rows.append({"field": field, "experiment": experiment, "position": position, **_columns(value)})
    session.connection().execute(insert(FieldValueRow), rows)


def _leaves(path: str, value: object) -> Iterator[tuple[str, str | float]]:
    match value:
        case FrozenModel():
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
        return {"number": None, **text_columns(value)}
    is_inexact = isinstance(value, int) and value >= LARGEST_EXACT
    return {"number": float(value), "text": str(value) if is_inexact else None, "folded": None, "start": None}
