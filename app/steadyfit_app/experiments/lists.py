"""Assemble a page of experiments from their JSON copies. Each item equals what `views.show_experiment` returns."""

from collections import defaultdict, namedtuple
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Integer, bindparam, select

from steadyfit_app.experiments.views import fields_from_jobs, show_experiment
from steadyfit_app.work import Work
from steadyfit_store.database import Database
from steadyfit_store.indexing import copy_format
from steadyfit_store.schema import rebuild_stale_copies
from steadyfit_store.search import search
from steadyfit_store.tables import ExperimentRow, ExperimentSummaryRow, JobRow

# All that `fields_from_jobs` reads of a job. Whole `JobRow`s take several times as long to load.
_Job = namedtuple(
    "_Job", "kind status stage done total device threads memory error_code error_detail started_at finished_at"
)
_WORK_FIELDS = tuple(Work.model_fields)
_NUMBERS = bindparam("numbers", type_=Integer, expanding=True, literal_execute=True)
_COPIES = (
    select(ExperimentRow.number, ExperimentRow.id, ExperimentRow.created_at)
    .add_columns(
        ExperimentSummaryRow.overview,
        ExperimentSummaryRow.summary,
        ExperimentSummaryRow.epoch,
        ExperimentSummaryRow.epochs,
        ExperimentSummaryRow.format,
    )
    .join_from(ExperimentSummaryRow, ExperimentRow)
    .where(ExperimentSummaryRow.experiment.in_(_NUMBERS))
)
_JOBS = (
    select(ExperimentRow.number, *(getattr(JobRow, name) for name in _Job._fields))
    .join(ExperimentRow.jobs)
    .where(ExperimentRow.number.in_(_NUMBERS))
    .order_by(JobRow.id)
)


def page_as_json(database: Database, filters: Sequence[str], sort: str | None, limit: int, cursor: str | None) -> bytes:
    """Return the JSON of the `Page[Experiment]` that a search finds. Raises `SearchError` for a bad search."""
    rebuild_stale_copies(database)  # a worker of another version may still be running
    with database.reading() as session:
        numbers, next_cursor = search(session, filters, sort, limit, cursor)
        connection, parameters, items = session.connection(), {"numbers": numbers}, {}
        jobs: defaultdict[int, list[Any]] = defaultdict(list)
        for number, *job in connection.execute(_JOBS, parameters).all():
            jobs[number].append(_Job._make(job))
        copies = connection.execute(_COPIES, parameters).all()
        for number, id, created_at, overview, summary, epoch, epochs, format in copies:
            if format == copy_format():
                fields = {"id": id, "created_at": created_at} | fields_from_jobs(session, jobs[number], epoch, epochs)
                items[number] = _item(fields, overview, summary)
            else:  # that worker has written again since the rebuild
                items[number] = to_json(show_experiment(session, id))
    return b'{"items":[%b],"next":%b}' % (b",".join(items[number] for number in numbers), to_json(next_cursor))


def _item(fields: dict[str, Any], overview: str, summary: str) -> bytes:
    """Join one experiment's JSON, in the order of `Experiment`'s fields, which the client takes for its columns."""
    work = to_json({name: fields.pop(name) for name in _WORK_FIELDS})
    return b'%b,%b,"summary":%b,%b' % (work[:-1], overview[1:-1].encode(), summary.encode(), to_json(fields)[1:])
