"""The copies of each experiment that lists read: its values, for searches, and its summary, as ready JSON.

Whoever changes an experiment calls `reindex` in the same transaction. Each copy is stamped with the `copy_format` of
the version that wrote it, and `schema.py` rebuilds those with another stamp. So a new field or a changed default needs
no migration.
"""

import hashlib
import inspect
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Select, case, delete, exists, func, insert, select, update
from sqlalchemy.orm import Session, undefer

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.applied import applied_fields
from steadyfit.spec.experiment import Spec
from steadyfit.stability.results import CurvePoint
from steadyfit_store.fields import search_fields
from steadyfit_store.summaries import ExperimentSummary, last_points, summaries_of
from steadyfit_store.tables import ExperimentRow, ExperimentSummaryRow, FieldValueRow

# A float holds every whole number up to this. Larger ones, as seeds may be, are kept as text too.
LARGEST_EXACT = 2**53
_INDEXED_CHARACTERS = 200
# How many experiments are copied at a time. The process keeps the memory that a batch has taken.
BATCH_SIZE = 100
_LEAST_AND_GREATEST_FORMAT = select(
    select(func.min(ExperimentSummaryRow.format)).scalar_subquery(),
    select(func.max(ExperimentSummaryRow.format)).scalar_subquery(),
)


def text_columns(text: str) -> dict[str, str | None]:
    """Return the columns of `FieldValueRow` that hold a text. A long one is cut, to fit an index and a cursor."""
    folded, most = text.casefold(), _INDEXED_CHARACTERS
    exact = text if len(text) <= most else text[:most] + hashlib.sha256(text.encode()).hexdigest()
    return {"text": exact, "start": folded[:most], "folded": folded if len(folded) > most else None}


@cache
def copy_format() -> str:
    """Return a digest of what decides the content of a copy, so that it changes whenever the copies would.

    The schemas cover fields, types and plain defaults. They do not show computed defaults, validators or how values are
    indexed, so the source of the spec and of the copying goes in too. A change that was harmless costs one rebuild.
    """
    schemas = [model.model_json_schema(mode="serialization") for model in (ExperimentSummary, CurvePoint)]
    spec_files = sorted(Path(inspect.getfile(Spec)).parent.glob("*.py"))
    sources = [*spec_files, Path(inspect.getfile(ExperimentSummary)), Path(__file__)]
    described = to_json([schemas, search_fields()]) + b"".join(source.read_bytes() for source in sources)
    return hashlib.sha256(described).hexdigest()[:16]


def reindex(session: Session, experiment_ids: Sequence[str]) -> None:
    """Write these experiments' copies anew from the tables, in this version's format.

    Each experiment's row is locked, so that of two jobs that finish at once the second sees what the first has stored.
    """
    session.flush()
    query = select(ExperimentRow).options(undefer(ExperimentRow.input_stability)).with_for_update(key_share=True)
    query = query.order_by(ExperimentRow.number)  # so that all who lock several do so in one order
    for start in range(0, len(experiment_ids), BATCH_SIZE):
        ids = experiment_ids[start : start + BATCH_SIZE]
        rows = session.scalars(query.where(ExperimentRow.id.in_(ids)).execution_options(populate_existing=True)).all()
        points, copies, values = last_points(session, ids), [], []
        for row, summary in zip(rows, summaries_of(session, rows), strict=True):
            copy, own = copies_of(row, summary, points.get(row.id))
            copies.append(copy | {"experiment": row.number})
            values += [value | {"experiment": row.number} for value in own]
        for table in (FieldValueRow, ExperimentSummaryRow):
            session.execute(delete(table).where(table.experiment.in_([row.number for row in rows])))
        if rows:
            session.connection().execute(insert(FieldValueRow), values)
            session.connection().execute(insert(ExperimentSummaryRow), copies)


def copies_of(
    row: ExperimentRow, summary: ExperimentSummary, point: CurvePoint | None
) -> tuple[dict[str, object], list[dict[str, object]]]:
    """Return the columns of an experiment's `ExperimentSummaryRow` and of its `FieldValueRow`s, but for its number."""
    copy = {"overview": summary.model_dump_json(), "epochs": summary.spec.training.epochs, "format": copy_format()}
    return copy | _point_columns(point), _value_rows(_searchable_values(row, summary) | {"summary": point})


def reindex_last_point(session: Session, experiment_id: str, point: CurvePoint) -> None:
    """Replace only the last curve point in an experiment's copies, which is much quicker than `reindex`."""
    locked = select(ExperimentRow.number).filter_by(id=experiment_id).with_for_update(key_share=True)
    number = session.scalars(locked).one()
    of_the_point = FieldValueRow.field.startswith("summary.")
    session.execute(delete(FieldValueRow).filter_by(experiment=number).where(of_the_point))
    values = [value | {"experiment": number} for value in _value_rows({"summary": point})]
    session.connection().execute(insert(FieldValueRow), values)
    # If another version wrote the rest, the copies are now a mixture, which no version may take for its own.
    format = case((ExperimentSummaryRow.format == copy_format(), copy_format()), else_="")
    changes = _point_columns(point) | {"format": format}
    session.execute(update(ExperimentSummaryRow).filter_by(experiment=number).values(changes))


def stale_experiment_ids() -> Select[str]:
    """Return a query for the experiments whose copies are missing, or are not in this version's format."""
    own = ExperimentSummaryRow.experiment == ExperimentRow.number
    return select(ExperimentRow.id).where(~exists().where(own, ExperimentSummaryRow.format == copy_format()))


def has_other_formats(session: Session) -> bool:
    """Return whether any copy is in another format. It reads the two ends of an index, so every list can ask."""
    ends = session.connection().execute(_LEAST_AND_GREATEST_FORMAT).one()
    return not set(ends) <= {None, copy_format()}


def _point_columns(point: CurvePoint | None) -> dict[str, object]:
    return {"summary": point.model_dump_json(), "epoch": point.epoch} if point else {"summary": "null", "epoch": 0}


def _searchable_values(row: ExperimentRow, summary: ExperimentSummary) -> dict[str, Any]:
    """Return the values to index, but for the last curve point, nested as their dotted paths are."""
    shown = summary.model_dump(mode="json", exclude={"round_deviations": True, "spec": {"model": {"hierarchy"}}})
    measures = {name: value for name, value in (row.input_stability or {}).items() if name != "eigenvalues"}
    rest = {"id": row.id, "created_at": row.created_at, "notes": row.notes or None, "input_stability": measures}
    spec = applied_fields(shown.pop("spec"))
    return spec | shown | rest


def _value_rows(fields: dict[str, Any]) -> list[dict[str, object]]:
    """Return the columns of a `FieldValueRow` for each leaf of these nested values, but for the experiment's number."""
    rows = []
    counts: dict[str, int] = {}
    for field, value in _leaves("", fields):
        counts[field] = position = counts.get(field, -1) + 1
        rows.append({"field": field, "position": position, **_value_columns(value)})
    return rows


def _leaves(path: str, value: object) -> Iterator[tuple[str, str | float]]:
    """Yield the dotted path and the value of each leaf. A list's members share a path, and nulls are left out."""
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


def _value_columns(value: str | float) -> dict[str, object]:
    if isinstance(value, str):
        return {"number": None, **text_columns(value)}
    is_inexact = isinstance(value, int) and value >= LARGEST_EXACT
    return {"number": float(value), "text": str(value) if is_inexact else None, "folded": None, "start": None}
