"""Have a large upload read by a worker while its request waits, or by a process of its own if no worker takes it."""

import errno
import time
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from steadyfit.base.errors import DataError, SteadyfitError
from steadyfit.data.files import TooLargeError
from steadyfit_app.context import Service
from steadyfit_app.datasets import reader
from steadyfit_app.problems import Refusal
from steadyfit_store import jobs
from steadyfit_store.artifacts import MissingArtifactError, StorageRefusedError, StorageUnavailableError, is_disk_full
from steadyfit_store.database import OUTAGE, is_database_full
from steadyfit_store.deletion import delete_read_job
from steadyfit_store.large_uploads import (
    TOO_LARGE,
    Findings,
    Reading,
    get_findings,
    put_reading,
    read_large_upload,
)
from steadyfit_store.settings import Settings
from steadyfit_store.sketches import sketch_earlier_tables
from steadyfit_store.store import Store
from steadyfit_store.tables import JobRow
from steadyfit_store.uploads import NameTakenError
from steadyfit_store.workers import can_take, live_workers

_POLL_SECONDS = 0.1
# A live worker may be unable to take the job: Redis may be away, or a job on its GPU may be far from a checkpoint.
_UNTAKEN_SECONDS = 30


class _Failure(NamedTuple):
    """An error of another process, as a job's row has it."""

    code: str
    detail: str


def read_large(service: Service, upload_id: str, reading: Reading) -> Findings:
    """Do what `reading` asks with an upload's stored files. Raises what reading them in this process would."""
    put_reading(service.store, upload_id, reading)
    job = _offer_to_workers(service, upload_id)
    if job and job.status not in jobs.ACTIVE:
        failure = _Failure(job.error_code, job.error_detail or "") if job.error_code else None
    elif service.closing.is_set():
        raise Refusal(503, "service_stopping", "The service is stopping, and stored nothing. Send the upload again.")
    else:
        failure = reader.call_reader(partial(_read_or_fail, service.store.settings, upload_id))
    if failure:
        raise _as_error(failure, reading.name)
    return get_findings(service.store, upload_id)


def sketch_if_earlier(store: Store, name: str) -> None:
    """Sketch this table if an earlier version stored it; a large one in a process of its own."""
    try:
        sketch_earlier_tables(store, name, reader.SMALL_BYTES)
    except TooLargeError:
        reader.call_reader(partial(_sketch, store.settings, name))


def _offer_to_workers(service: Service, upload_id: str) -> JobRow | None:
    """Queue a `read` job, and wait while it runs or soon may. Returns its last state, or None if no worker is live.

    The job is then removed, so that one that has not ended can no longer store anything.
    """
    database = service.store.database
    with database.writing() as session:
        if not live_workers(session):
            return None
        job_id = jobs.enqueue(session, "read", upload_id).id
    service.wake()
    waiting_since = time.monotonic()
    while not service.closing.wait(_POLL_SECONDS) and time.monotonic() - waiting_since < _UNTAKEN_SECONDS:
        with suppress(*OUTAGE), database.reading() as session:
            job = session.get(JobRow, job_id)
            if not job or job.status not in jobs.ACTIVE or not any(can_take(w, job) for w in live_workers(session)):
                break
            if job.status == "running":
                waiting_since = time.monotonic()
    with database.writing() as session:
        return delete_read_job(session, job_id)


def _read_or_fail(settings: Settings, upload_id: str) -> _Failure | None:
    """Do a `read` job's work with no job, and return the failure that the job would have had."""
    store = Store(settings)
    try:
        with closing(store.database):
            read_large_upload(store, upload_id)
    except SteadyfitError as error:
        return _Failure(error.code, str(error))
    except MemoryError:
        return _Failure(DataError.code, TOO_LARGE)
    except (OSError, *OUTAGE) as error:
        if is_disk_full(error) or is_database_full(error):
            return _Failure("disk_full", str(error))
        if isinstance(error, OSError):
            raise
        return _Failure("database_unavailable", "The database is not answering. Try again shortly.")
    return None


def _sketch(settings: Settings, name: str) -> None:
    store = Store(settings)
    with closing(store.database):
        sketch_earlier_tables(store, name)


def _as_error(failure: _Failure, name: str) -> Exception:
    """Return the error that answers the request."""
    match failure.code:
        case DataError.code:
            return DataError(failure.detail)
        case "out_of_memory":
            return DataError(f"{TOO_LARGE} Or give a worker more memory, which STEADYFIT_JOB_MEMORY may be limiting.")
        case "crashed":
            return DataError(
                "The worker's process that read the data set was lost again and again, most likely for want of "
                "memory. See the worker's log, or send fewer rows or columns."
            )
        case NameTakenError.code:
            return NameTakenError(name)
        case "disk_full":
            return OSError(errno.ENOSPC, failure.detail)
        case StorageUnavailableError.code:
            return StorageUnavailableError(failure.detail)
        case StorageRefusedError.code:
            return StorageRefusedError(failure.detail)
        case MissingArtifactError.code | "database_unavailable":
            return Refusal(503, *failure)
        case _:
            return Refusal(500, "internal_error", "The worker that read the upload failed. Its log has the cause.")
