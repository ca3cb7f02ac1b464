"""A page of experiments as JSON, pieced together from their ready copies. `views.show_experiments` is its reference."""

from collections import defaultdict, namedtuple
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Integer, bindparam, select

from steadyfit_app.experiments.views import from_jobs
from steadyfit_app.work import Work
from steadyfit_store.database import Database
from steadyfit_store.search import search
from steadyfit_store.tables import ExperimentRow, ExperimentSummaryRow, JobRow

# All that `from_jobs` reads of a job. Whole `JobRow`s take several times as long to load.
_Job = namedtuple(
    "_Job", "kind status stage done total device threads memory error_code error_detail started_at finished_at"
)
_WORK = tuple(Work.model_fields)
_NUMBERS = bindparam("numbers", type_=Integer, expanding=True, literal_execute=True)
_COPIES = (
    select(ExperimentRow.number, ExperimentRow.id, ExperimentRow.created_at)
    .add_columns(
        ExperimentSummaryRow.overview,
        ExperimentSummaryRow.summary,
        ExperimentSummaryRow.epoch,
        ExperimentSummaryRow.epochs,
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
    """A `Page[Experiment]`. Raises `SearchError`."""
    with database.reading() as session:
        numbers, following = search(session, filters, sort, limit, cursor)
        connection, asked, items = session.connection(), {"numbers": numbers}, {}
        jobs: defaultdict[int, list[Any]] = defaultdict(list)
        for number, *job in connection.execute(_JOBS, asked).all():
            jobs[number].append(_Job._make(job))
        for number, id, created_at, overview, summary, epoch, epochs in connection.execute(_COPIES, asked).all():
            fields = {"id": id, "created_at": created_at} | from_jobs(session, jobs[number], epoch, epochs)
            items[number] = _item(fields, overview, summary)
    return b'{"items":[%b],"next":%b}' % (b",".join(items[number] for number in numbers), to_json(following))


def _item(fields: dict[str, Any], overview: str, summary: str) -> bytes:
    """In the order of `Experiment`'s fields, which the client's tables take for their columns."""
    work = to_json({name: fields.pop(name) for name in _WORK})
    return b'%b,%b,"summary":%b,%b' % (work[:-1], overview[1:-1].encode(), summary.encode(), to_json(fields)[1:])
