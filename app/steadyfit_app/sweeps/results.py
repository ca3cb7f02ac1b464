"""What a sweep measured, as flat rows that begin with the varied fields."""

from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Response

from steadyfit.base.frozen import FrozenModel
from steadyfit.stability.results import CURVE_FIELDS, CurvePoint
from steadyfit_app.context import TheService
from steadyfit_app.csv_files import CSV_RESPONSES, Format, csv_file
from steadyfit_app.metric_columns import OF_A_CURVE, AskedMetric, metric_cells, metric_columns, metrics_in
from steadyfit_app.privatizations.views import Privatization
from steadyfit_app.privatizations.views import show as show_privatization
from steadyfit_app.problems import problem_responses
from steadyfit_app.streamed import streamed_csv, streamed_page
from steadyfit_app.sweeps.views import SweepExperiment, find_sweep, show_members
from steadyfit_app.work import Id
from steadyfit_store.curves import points_before_last, read_curves
from steadyfit_store.summaries import last_points
from steadyfit_store.sweeps import baselines_and_warnings, metrics_of_sweep, privatizations

router = APIRouter(prefix="/v1/sweeps/{id}", tags=["sweeps"], responses=problem_responses(404) | CSV_RESPONSES)

_Row = dict[str, Any]

_OF_A_PRIVATIZATION = (
    *("protects", "shape", "budget", "draws", "accuracy", "accuracy_std", "validation_accuracy"),
    *("clean_accuracy", "noise_norm", "membership_bound", "guarantee", "epsilon", "delta", "standing"),
)
_COLUMN_OF = {field: f"privatized_{field}" if field in CURVE_FIELDS else field for field in _OF_A_PRIVATIZATION}
_OF_THE_BASELINE = ("baseline_metrics",)
# None of these is a field of the spec, so no grid key can collide with one.
CURVE_COLUMNS = ("experiment_id", "status", "error_code", *CURVE_FIELDS)
TABLE_COLUMNS = (*CURVE_COLUMNS, "privatization_id", *_COLUMN_OF.values())


class SweepRows(FrozenModel):
    """All rows, on one page."""

    items: list[_Row]
    """Each has the same columns in the same order: the varied fields under their grid keys, `experiment_id`,
    `status`, `error_code`, and then the results."""
    next: None = None
    """Always null."""


@router.get("/table", response_model=SweepRows)
def get_sweep_table(id: Id, service: TheService, metric: AskedMetric, format: Format = "json") -> SweepRows | Response:
    """A row for each experiment and privacy entry of its spec: the latest curve point, then the privatization.

    An experiment without privacy entries has one row. What is not known yet is null. A privatization's field
    that a curve point has too is prefixed, as in `privatized_accuracy`. The last columns are those of each metric, or
    of `metric` alone, as in `privatized_metrics.auc`, and then the `warnings`.
    """
    with service.store.database.reading() as session:
        sweep = find_sweep(session, id)
        members, judged = show_members(session, sweep), baselines_and_warnings(session, id)
        latest = last_points(session, [member.id for member in members])
        privatized: defaultdict[str, list[Privatization | None]] = defaultdict(list)
        for privatization in privatizations(session, id, later=False):
            privatized[privatization.experiment_id].append(show_privatization(privatization))
        metrics = [metric] if metric else metrics_of_sweep(session, id)

    def row(member: SweepExperiment, private: Privatization | None) -> _Row:
        point, own = latest.get(member.id), judged[member.id]
        cells = dict.fromkeys([*sweep.columns, *TABLE_COLUMNS]) | _identity(member) | _measured(point)
        cells |= _privatized(private) | metric_cells(point, OF_A_CURVE, metrics)
        cells |= metric_cells(private, OF_A_CURVE, metrics, "privatized_") | metric_cells(
            own, _OF_THE_BASELINE, metrics
        )
        return cells | {"warnings": [*own.warnings, *(private.warnings if private else ())]}

    rows = [row(member, private) for member in members for private in privatized[member.id] or [None]]
    columns = list(rows[0]) if rows else [*sweep.columns, *TABLE_COLUMNS]
    return SweepRows(items=rows) if format == "json" else csv_file(f"sweep-table-{id}.csv", columns, rows)


@router.get("/curves", response_model=SweepRows)
def get_sweep_curves(id: Id, service: TheService, format: Format = "json") -> Response:
    """A row for each curve point measured so far, by experiment and then by epoch."""
    with service.store.database.reading() as session:
        sweep = find_sweep(session, id)
        identities = {member.id: _identity(member) for member in show_members(session, sweep)}
        points = read_curves(service.store.database, session, list(identities))
        metrics = metrics_in(points_before_last(session, list(identities)))
    columns = [*sweep.columns, *CURVE_COLUMNS, *metric_columns(OF_A_CURVE, metrics)]
    rows = (identities[own] | _measured(point) | metric_cells(point, OF_A_CURVE, metrics) for own, point in points)
    return streamed_page(rows) if format == "json" else streamed_csv(f"sweep-curves-{id}.csv", columns, rows)


def _identity(member: SweepExperiment) -> _Row:
    error_code = member.error.code if member.error else None
    return member.values | {"experiment_id": member.id, "status": member.status, "error_code": error_code}


def _measured(point: CurvePoint | None) -> _Row:
    return {name: getattr(point, name) for name in CURVE_FIELDS} if point else {}


def _privatized(shown: Privatization | None) -> _Row:
    if shown is None:
        return {}
    return {"privatization_id": shown.id} | {column: getattr(shown, field) for field, column in _COLUMN_OF.items()}
