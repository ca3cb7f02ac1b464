"""What a sweep measured, as flat rows that begin with the varied fields."""

from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Response

from steadyfit.base.frozen import FrozenModel
from steadyfit.mechanisms.results import Privatization
from steadyfit.stability.results import CurvePoint
from steadyfit_app.context import TheService
from steadyfit_app.csv_files import CSV_RESPONSES, Format, csv_file
from steadyfit_app.privatizations.views import show as show_privatization
from steadyfit_app.problems import problem_responses
from steadyfit_app.sweeps.views import SweepExperiment, find_sweep, show_members
from steadyfit_app.work import Id
from steadyfit_store.summaries import last_points
from steadyfit_store.sweeps import curves, privatizations
from steadyfit_store.tables import PrivatizationRow

router = APIRouter(prefix="/v1/sweeps/{id}", tags=["sweeps"], responses=problem_responses(404) | CSV_RESPONSES)

_Row = dict[str, Any]

_COLUMN_OF = {
    field: f"privatized_{field}" if field in CurvePoint.model_fields else field for field in Privatization.model_fields
}
# None of these is a field of the spec, so no grid key can collide with one.
CURVE_COLUMNS = ("experiment_id", "status", "error_code", *CurvePoint.model_fields)
TABLE_COLUMNS = (*CURVE_COLUMNS, "privatization_id", *_COLUMN_OF.values())


class SweepRows(FrozenModel):
    """All rows, on one page."""

    items: list[_Row]
    """Each has the same columns in the same order: the varied fields under their grid keys, `experiment_id`,
    `status`, `error_code`, and then the results."""
    next: None = None
    """Always null."""


@router.get("/table", response_model=SweepRows)
def get_sweep_table(id: Id, service: TheService, format: Format = "json") -> SweepRows | Response:
    """A row for each experiment and privacy entry of its spec: the latest curve point, then the privatization.

    An experiment without privacy entries has one row. What is not known yet is null. A privatization's field
    that a curve point has too is prefixed, as in `privatized_accuracy`.
    """
    with service.store.database.reading() as session:
        sweep = find_sweep(session, id)
        members = show_members(session, sweep)
        latest = last_points(session, [member.id for member in members])
        privatized = defaultdict(list)
        for privatization in privatizations(session, id, later=False):
            privatized[privatization.experiment_id].append(_privatized(privatization))
    columns = [*sweep.columns, *TABLE_COLUMNS]
    rows = [
        dict.fromkeys(columns) | _identity(member) | dict(latest.get(member.id, ())) | entry
        for member in members
        for entry in privatized[member.id] or [{}]
    ]
    return SweepRows(items=rows) if format == "json" else csv_file(f"sweep-table-{id}.csv", columns, rows)


@router.get("/curves", response_model=SweepRows)
def get_sweep_curves(id: Id, service: TheService, format: Format = "json") -> SweepRows | Response:
    """A row for each curve point measured so far, by experiment and then by epoch."""
    with service.store.database.reading() as session:
        sweep = find_sweep(session, id)
        members, points = show_members(session, sweep), curves(session, id)
    columns = [*sweep.columns, *CURVE_COLUMNS]
    rows = [_identity(member) | point.model_dump() for member in members for point in points.get(member.id, ())]
    return SweepRows(items=rows) if format == "json" else csv_file(f"sweep-curves-{id}.csv", columns, rows)


def _identity(member: SweepExperiment) -> _Row:
    error_code = member.error.code if member.error else None
    return member.values | {"experiment_id": member.id, "status": member.status, "error_code": error_code}


def _privatized(row: PrivatizationRow) -> _Row:
    shown = show_privatization(row)
    return {"privatization_id": shown.id} | {column: getattr(shown, field) for field, column in _COLUMN_OF.items()}
