"""Upload and list data sets."""

from collections.abc import Callable
from contextlib import ExitStack

from fastapi import APIRouter, Response
from sqlalchemy.orm import Session

from steadyfit.data.files import TooLargeError
from steadyfit_app.context import TheService
from steadyfit_app.datasets.large import read_large
from steadyfit_app.datasets.reader import read_small
from steadyfit_app.datasets.uploads import Upload
from steadyfit_app.datasets.views import Dataset, DatasetName, show_dataset
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.pagination import DEFAULT_LIMIT, Limit, NameCursor, Page, cut_page
from steadyfit_app.problems import problem_responses
from steadyfit_store.datasets import dataset_names
from steadyfit_store.uploads import storing_files

router = APIRouter(prefix="/v1/datasets", tags=["data sets"])

_QUEUED = {"model": Dataset, "description": "The archive is sound, and a job will decode its images."}


@router.post("", status_code=201, responses={202: _QUEUED, **problem_responses(409, 507)})
def upload_dataset(upload: Upload, idempotency: Idempotency, service: TheService, response: Response) -> Dataset:
    """Check and store a data set. It never changes afterwards, so a name is taken until it is deleted.

    Read the answer's `columns`, `notes` and `joined`. An archive can be used once its `status` is `succeeded`.
    """
    reading = upload.reading()
    with ExitStack() as stack:
        try:
            if archives := read_small(service.store, upload.files, reading).archives:
                stored = stack.enter_context(storing_files(service.store, upload.files))
        except TooLargeError:
            stored = stack.enter_context(storing_files(service.store, upload.files))
            archives = read_large(service, stored.upload_id, reading).archives
        if archives:
            digest = upload.digest(archives.classes) if idempotency.key else None

            def queue(session: Session, add: Callable[[], None]) -> None:
                idempotency.queue_once(session, digest, lambda _: add())

            stored.add_archives(upload.name, archives, queue)
            service.wake()
            response.status_code = 202
    response.headers["Location"] = f"{router.prefix}/{upload.name}"
    return get_dataset(upload.name, service)


@router.get("")
def list_datasets(service: TheService, limit: Limit = DEFAULT_LIMIT, cursor: NameCursor = None) -> Page[Dataset]:
    """The built-in and uploaded data sets, by name."""
    with service.store.database.reading() as session:
        names, next_cursor = cut_page([name for name in dataset_names(session) if name > (cursor or "")], limit, str)
        return Page(items=[show_dataset(session, name) for name in names], next=next_cursor)


@router.get("/{name}", responses=problem_responses(404))
def get_dataset(name: DatasetName, service: TheService) -> Dataset:
    """One data set's status, size, shape and classes, and how it was read."""
    with service.store.database.reading() as session:
        return show_dataset(session, name)
