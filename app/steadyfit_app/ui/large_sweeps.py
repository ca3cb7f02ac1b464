"""Read the results table of a large sweep without its curves and without parsing its specs, so that it comes quickly.

The result equals `Results.of` of the whole selection.
"""

import json
from collections import defaultdict, namedtuple
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.guarantees.catalog import GUARANTEES, guarantee_of
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.tasks.metrics import Metric, metrics_of
from steadyfit_app.charts.labels import name_of, unique_labels, values_text
from steadyfit_app.charts.selection import in_grid_order
from steadyfit_app.privatizations.views import Privatization
from steadyfit_app.sweeps.levels import LevelRequest
from steadyfit_app.sweeps.views import show_sweep
from steadyfit_app.ui.results import Results, Row
from steadyfit_app.work import work_fields
from steadyfit_store.database import Database
from steadyfit_store.datasets import look_up
from steadyfit_store.summaries import last_points, with_standing
from steadyfit_store.sweeps import experiment_ids
from steadyfit_store.tables import ExperimentRow, JobRow, PrivatizationRow

# All that `work_fields` reads of a job.
_Job = namedtuple("_Job", "status device threads memory error_code error_detail started_at finished_at")
_EXPERIMENTS = select(
    ExperimentRow.id, ExperimentRow.name, ExperimentRow.spec, ExperimentRow.warnings, ExperimentRow.baseline_metrics
)
_PRIVATIZATIONS = (
    select(PrivatizationRow.id, PrivatizationRow.experiment_id, PrivatizationRow.created_at)
    .add_columns(PrivatizationRow.entry, PrivatizationRow.result, *(getattr(JobRow, name) for name in _Job._fields))
    .join(PrivatizationRow.job)
    .order_by(PrivatizationRow.number)
)


def read_results(database: Database, sweep_id: str, metric: Metric | None, level: LevelRequest) -> Results:
    """Read a sweep's results table in one transaction, or refuse with a 404."""
    with database.reading() as session:
        sweep = show_sweep(session, sweep_id)
        query = _EXPERIMENTS.where(ExperimentRow.id.in_(experiment_ids(sweep_id)))
        stored = {row.id: row for row in session.connection().execute(query)}
        specs = {id: row.spec for id, row in stored.items()}
        points, privatizations = last_points(session, [*stored]), _privatizations(session, sweep_id, specs)
        tasks = {name: look_up(session, name).task for name in {spec["data"]["dataset"] for spec in specs.values()}}
    members, rows = in_grid_order(sweep), []
    labels = unique_labels([values_text(member.values) for member in members], [member.id for member in members])
    for member, label in zip(members, labels, strict=True):
        row, own = stored[member.id], privatizations[member.id]
        data, restarts = row.spec["data"], row.spec["training"]["restarts"]
        task = tasks[data["dataset"]]
        baseline = next(filter(None, [row.baseline_metrics, *(each.baseline_metrics for each in own)]), None) or {}
        rows.append(
            Row(
                id=member.id,
                name=row.name,
                label=label,
                values=member.values,
                status=member.status,
                warnings=row.warnings,
                task=task,
                validation=(data["dataset"], data["validation_size"]),
                has_restarts=restarts is not None,
                point=points.get(member.id),
                baseline={each.name: baseline.get(each.name) for each in metrics_of(task)},
                privatizations=own,
                first=own[0] if row.spec["privacy"] or (restarts and restarts["noise"]) else None,
            )
        )
    return Results(name_of(sweep), rows, sweep, metric, level)


def _privatizations(session: Session, sweep_id: str, specs: dict[str, Any]) -> dict[str, list[Privatization]]:
    """Return each experiment's privatizations, oldest first, as `privatizations.views.show` has them."""
    found, figures = defaultdict(list), {}
    query = _PRIVATIZATIONS.where(PrivatizationRow.experiment_id.in_(experiment_ids(sweep_id)))
    for id, experiment_id, created_at, entry, result, *job in session.connection().execute(query).all():
        fields = result or entry
        if result is None and GUARANTEES[entry["protects"]].is_differential_privacy:
            # These figures follow from the entry alone, and take a search to compute.
            if (key := json.dumps(entry)) not in figures:
                figures[key] = guarantee_of(Privacy(**entry), Spec.model_validate(specs[experiment_id])).figures
            fields = {**entry, **figures[key]}
        jobs: list[Any] = [_Job._make(job)]
        known = with_standing(fields) | work_fields(jobs, session)
        found[experiment_id].append(Privatization(id=id, experiment_id=experiment_id, created_at=created_at, **known))
    return found
