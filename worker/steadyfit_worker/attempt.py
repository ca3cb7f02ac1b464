"""A running job's only way to the database and the artifacts. It checks the claim, and retries through an outage."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session
from tenacity import Retrying, before_sleep_log, retry_if_exception_type, stop_after_delay, wait_fixed

from steadyfit.base.progress import Progress
from steadyfit_store import jobs
from steadyfit_store.artifacts import StorageUnavailableError
from steadyfit_store.database import OUTAGE
from steadyfit_store.indexing import reindex
from steadyfit_store.jobs import Claim
from steadyfit_store.scratch import scratch_key
from steadyfit_store.store import Store
from steadyfit_store.tables import ExperimentRow, JobRow

T = TypeVar("T")
_SECONDS_BETWEEN_REPORTS = 0.2


def retry_during_outage(work: Callable[[], T]) -> T:
    """Repeat `work` for up to ten minutes while the database or the artifacts' server is away."""
    retrying = Retrying(
        retry=retry_if_exception_type((*OUTAGE, StorageUnavailableError)),
        wait=wait_fixed(1),
        stop=stop_after_delay(600),
        before_sleep=before_sleep_log(logging.getLogger(__name__), logging.WARNING),
        reraise=True,
    )
    return retrying(work)


class Attempt:
    """One attempt at a job, under its claim. `memory` is the bytes that it may use."""

    def __init__(self, store: Store, claim: Claim, memory: int) -> None:
        self.store, self.claim, self.memory = store, claim, memory
        self.should_yield = False
        self.in_transaction = threading.Lock()
        self.stage: str | None = None
        self._reported_at = 0.0

    def transact(self, work: Callable[[Session], T], progress: Progress | None = None) -> T:
        """Return what `work` does in a transaction that holds the claim and stores `progress`, or raise `ClaimLost`.

        After an outage `work` may be repeated, even though it had committed.
        """

        def fenced(session: Session) -> T:
            jobs.hold(session, self.claim, **(progress.model_dump() if progress else {}))
            return work(session)

        return self.end(fenced)

    def end(self, transition: Callable[[Session], T]) -> T:
        """Run a transition that checks the claim itself, such as `jobs.fail`, in a transaction."""

        def once() -> T:
            with self.in_transaction, self.store.database.writing() as session:
                return transition(session)

        return retry_during_outage(once)

    def job(self, session: Session) -> JobRow:
        """Return this job's row."""
        return session.get_one(JobRow, self.claim.job_id)

    def experiment(self, session: Session) -> ExperimentRow:
        """Return the experiment that this job works on."""
        return session.scalars(select(ExperimentRow).filter_by(id=self.claim.experiment_id)).one()

    def finish(self, publish: Callable[[Session], None]) -> None:
        """Publish the job's result and mark it as succeeded, in one transaction."""

        def both(session: Session) -> None:
            publish(session)
            if self.claim.owner_id == self.claim.experiment_id and self.claim.kind != "shard":
                reindex(session, [self.claim.owner_id])
            jobs.succeed(session, self.claim)

        self.transact(both)

    def fail(self, code: str, detail: str) -> None:
        """End the job as failed, with an error code and a message for people."""
        self.end(lambda session: jobs.fail(session, self.claim, code, detail))

    def report(self, progress: Progress) -> None:
        """Store the progress, if it is a new stage or enough time has passed."""
        now = time.monotonic()
        if progress.stage != self.stage or now - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self.stage, self._reported_at = progress.stage, now
            self.transact(lambda _: None, progress)

    def put_result(self, name: str, content: bytes) -> str:
        """Write a file for `finish` to publish, in place of any that an earlier attempt left. Returns its key."""
        owner, job_id = self.claim.owner_id, self.claim.job_id
        key = f"{owner}/job-{job_id}-attempt-{self.claim.attempt}-{name}"
        listed = retry_during_outage(lambda: self.store.artifacts.keys(owner))
        self.transact(lambda _: None)  # so what was listed is no later attempt's
        for earlier in listed:
            self.discard(earlier)
        return self._put(key, content)

    def put_scratch(self, name: str, content: bytes) -> str:
        """Write a checkpoint or a snapshot, and return its key."""
        return self._put(scratch_key(self.claim, f"{name}.safetensors"), content)

    def read(self, key: str) -> bytes:
        """Return an artifact's content, retrying through an outage."""
        return retry_during_outage(lambda: self.store.artifacts.read(key))

    def discard(self, key: str) -> None:
        """Remove an artifact, retrying through an outage."""
        retry_during_outage(lambda: self.store.artifacts.discard(key))

    def _put(self, key: str, content: bytes) -> str:
        retry_during_outage(lambda: self.store.artifacts.put(key, content))
        return key
