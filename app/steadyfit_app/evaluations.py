"""What the routes of audits, DP-SGD baselines and privacy curves share."""

from collections.abc import Callable
from typing import Any, TypeVar

from sqlalchemy.orm import Session

from steadyfit.base.progress import Progress
from steadyfit_app.pagination import Page, cut_page
from steadyfit_app.problems import Refusal
from steadyfit_app.work import Work, could_be_id, work_fields
from steadyfit_store.evaluations import evaluations
from steadyfit_store.tables import EvaluationRow, JobKind

Item = TypeVar("Item")


class Evaluation(Work):
    progress: Progress
    """How far it has come. After a crash it goes on from about there."""


def find_evaluation(session: Session, kind: JobKind, evaluation_id: str, noun: str) -> EvaluationRow:
    """Return the evaluation of this kind and id, or refuse with a 404 that calls it a `noun`."""
    found = evaluations(session, kind, 1, None, id=evaluation_id) if could_be_id(evaluation_id) else []
    if not found:
        raise Refusal(404, "not_found", f"There is no {noun} {evaluation_id!r}. They are listed where they are made.")
    return found[0]


def page_of(
    session: Session,
    kind: JobKind,
    show: Callable[[EvaluationRow], Item],
    limit: int,
    cursor: int | None,
    **columns: str,
) -> Page[Item]:
    """Return a page of the evaluations of this kind that match `columns`, each as `show` presents it."""
    rows, next_cursor = cut_page(
        evaluations(session, kind, limit + 1, cursor, **columns), limit, lambda row: row.number
    )
    return Page(items=[show(row) for row in rows], next=next_cursor)


def common_fields(row: EvaluationRow) -> dict[str, Any]:
    """Return the fields that every kind of evaluation shows: its ids, its times and its job's status."""
    job, ids = row.job, {"id": row.id, "experiment_id": row.experiment_id}
    is_done = job.status == "succeeded"
    progress = Progress(
        stage="finished" if is_done else job.stage, done=job.total if is_done else job.done, total=job.total
    )
    return {**ids, "created_at": row.created_at, "progress": progress, **work_fields([job])}
