"""What all resources that are made by jobs have in common."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Union

from fastapi import Path
from pydantic import Field, create_model
from sqlalchemy.orm import Session

from steadyfit.base.frozen import FrozenModel
from steadyfit_app.waiting import waiting_for
from steadyfit_store.jobs import ACTIVE, overall_status
from steadyfit_store.tables import JobRow, Status

# An id is a UUID. Anything else is a 404 too, but only these characters may reach the database.
_ID_CHARACTERS = frozenset("0123456789abcdef-")
Id = Annotated[str, Path(description="The `id` that the resource was given when it was made.")]


def could_be_id(text: str) -> bool:
    """Return whether the text has only the characters of an id, and so is safe to look up."""
    return _ID_CHARACTERS.issuperset(text)


class Failure(FrozenModel):
    """Why the work did not succeed."""

    code: str
    """A stable name for the cause, such as `diverged`, `download_failed` or `cancelled`."""
    detail: str
    """The cause and the remedy, for people."""


class Work(FrozenModel):
    id: str
    """The resource's name in its routes."""
    status: Status
    """The last three are final, unless the experiment is retried."""
    error: Failure | None
    """Set when `status` is `failed` or `cancelled`."""
    waiting_for: str | None
    """While it has work queued and none running: what that waits for, in words."""
    created_at: datetime
    """When it was asked for."""
    started_at: datetime | None
    """When a worker took it up."""
    finished_at: datetime | None
    """When `status` became final."""


def work_fields(jobs: Sequence[JobRow], session: Session | None = None) -> dict[str, Any]:
    """Return the fields of `Work` that follow from a resource's jobs. Give `session` if the jobs belong to none."""
    status = overall_status(jobs)
    cause = next((job for job in jobs if job.status == status and job.error_code), None)
    ends = [job.finished_at for job in jobs if job.finished_at]
    return {
        "status": status,
        "error": cause and Failure(code=cause.error_code or "", detail=cause.error_detail or ""),
        "waiting_for": waiting_for(jobs, session),
        "started_at": min((job.started_at for job in jobs if job.started_at), default=None),
        "finished_at": None if status in ACTIVE else max(ends),
    }


def until_done(result: type[FrozenModel]) -> type[FrozenModel]:
    """Return a base for a resource that has the fields of `result`, each null until its job succeeds."""
    fields: dict[str, Any] = {
        name: (Union[field.annotation, None], Field(default=None, description=field.description))  # noqa: UP007
        for name, field in result.model_fields.items()
    }
    return create_model(result.__name__, __base__=FrozenModel, **fields)
