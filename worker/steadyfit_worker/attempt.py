"""A running job's only way to the database: fenced, and patient through an outage."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session
from tenacity import Retrying, before_sleep_log, retry_if_exception_type, stop_after_delay, wait_fixed

from steadyfit.results import Progress
from steadyfit_store import jobs
from steadyfit_store.database import OUTAGE
from steadyfit_store.jobs import Claim
from steadyfit_store.store import Store
from steadyfit_store.tables import ExperimentRow

T = TypeVar("T")
_SECONDS_BETWEEN_REPORTS = 0.2


def through_outage(work: Callable[[], T]) -> T:
    """Repeat `work` for up to ten minutes while the database is away."""
    retrying = Retrying(
        retry=retry_if_exception_type(OUTAGE),
        wait=wait_fixed(1),
        stop=stop_after_delay(600),
        before_sleep=before_sleep_log(logging.getLogger(__name__), logging.WARNING),
        reraise=True,
    )
    return retrying(work)


class Attempt:
    def __init__(self, store: Store, claim: Claim) -> None:
        self.store = store
        self.claim = claim
        self._stage: str | None = None
        self._reported_at = 0.0

    def transact(self, work: Callable[[Session], T], progress: Progress | None = None) -> T:
        """Do `work` while the claim holds, or raise `ClaimLost`. It may be repeated after it has committed."""

        def fenced() -> T:
            with self.store.database.writing() as session:
                jobs.hold(session, self.claim, **(progress.model_dump() if progress else {}))
                return work(session)

        return through_outage(fenced)

    def experiment(self, session: Session) -> ExperimentRow:
        """The experiment that this job works on."""
        return session.scalars(select(ExperimentRow).filter_by(id=self.claim.experiment_id)).one()

    def finish(self, publish: Callable[[Session], None]) -> None:
        """Publish the job's result and mark it as succeeded, in one transaction."""

        def both(session: Session) -> None:
            publish(session)
            jobs.succeed(session, self.claim)

        self.transact(both)

    def fail(self, code: str, detail: str) -> None:
        self.transact(lambda session: jobs.fail(session, self.claim, code, detail))

    def report(self, progress: Progress) -> None:
        """Store the progress, if it is a new stage or enough time has passed."""
        now = time.monotonic()
        if progress.stage != self._stage or now - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self._stage, self._reported_at = progress.stage, now
            self.transact(lambda _: None, progress)

    def put_artifact(self, name: str, content: bytes) -> str:
        """Write a file under a key that no other attempt can have, and return the key."""
        key = self._key(self.claim.attempt, name)
        self.store.artifacts.put(key, content)
        return key

    def discard_earlier(self, name: str) -> None:
        """Remove what earlier attempts wrote under this name. For files that are published only by `finish`."""
        for attempt in range(1, self.claim.attempt):
            self.store.artifacts.discard(self._key(attempt, name))

    def _key(self, attempt: int, name: str) -> str:
        return f"{self.claim.owner_id}/job-{self.claim.job_id}-attempt-{attempt}-{name}"
