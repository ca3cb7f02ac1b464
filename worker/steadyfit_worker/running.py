"""A claimed job as its supervisor sees it: a process to watch, and a lease to keep."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy.orm import Session

from steadyfit.base.messages import gigabytes
from steadyfit_store import jobs, scheduling
from steadyfit_store.database import OUTAGE
from steadyfit_store.deletion import mark_files_again
from steadyfit_store.jobs import Claim, ClaimLost
from steadyfit_store.logs import about
from steadyfit_store.store import Store
from steadyfit_store.tables import JobRow
from steadyfit_worker.job_process import Command, run_job
from steadyfit_worker.memory import requeue_for_more_memory
from steadyfit_worker.processes import ChildProcess

log = logging.getLogger(__name__)


class RunningJob:
    """A job's process, with the lease that it runs under. `memory` is the bytes that it may use.

    The job stores its own outcome, which ends the claim. This object steps in only if the process cannot.
    """

    def __init__(self, store: Store, claim: Claim, memory: int) -> None:
        self.claim, self.is_over = claim, False
        self._store, self._memory = store, memory
        self._command: Command = "run"
        self._charged_until = time.monotonic()
        self._process = ChildProcess(run_job, store.settings, claim, memory)
        with about(**claim.log_fields):
            log.info("Job %d started: %s for %s, attempt %d", claim.job_id, claim.kind, claim.owner_id, claim.attempt)

    def watch(self, seconds: float) -> bool:
        """Wait up to `seconds`, check the process and renew the lease. Returns whether the job still runs."""
        if self.is_over:
            return False
        if cause := self._process.wait(seconds):
            self._end(lambda session: jobs.crash(session, self.claim, cause), f"was lost: {cause}")
        elif (used := self.memory_used()) > self._memory:
            grown = f"It was stopped when it had taken {gigabytes(used)} of memory"
            self._end(lambda session: requeue_for_more_memory(session, self.claim, used, grown), "outgrew its memory")
        else:
            self._renew()
        return not self.is_over

    def send(self, command: Command) -> None:
        """Send a command to the job, unless it is the one in force already."""
        if command != self._command and not self.is_over:
            if self._command == "pause":
                self._charged_until = time.monotonic()
            self._command = command
            with suppress(OSError):  # it has just ended
                self._process.connection.send(command)

    def memory_used(self) -> int:
        """Return the bytes of memory that the job's process holds."""
        return self._process.memory_used()

    def close(self) -> None:
        """Stop the job if it still runs, and queue it again."""
        if not self.is_over:
            self._end(lambda session: jobs.requeue(session, self.claim), "was queued again")

    def _renew(self) -> None:
        try:
            with self._store.database.writing() as session:
                jobs.renew(session, self.claim, self._store.settings.lease_seconds)
                self._charge(session)
        except ClaimLost:
            self.close()
        except OUTAGE as error:
            # The job goes on: should another worker take it over, the fence keeps this one's writes out.
            with about(**self.claim.log_fields):
                log.warning("The lease of job %d could not be renewed: %s", self.claim.job_id, error.orig)

    def _charge(self, session: Session) -> None:
        """Add the time since the last charge to the job's submission. Time spent paused does not count."""
        now = time.monotonic()
        if self._command == "pause" or scheduling.charge(session, self.claim, now - self._charged_until):
            self._charged_until = now

    def _end(self, transition: Callable[[Session], None], outcome: str) -> None:
        """Kill the process and log the outcome. `transition` is applied only if the claim still holds."""
        self.is_over = True
        self._process.close()
        try:
            with self._store.database.writing() as session:
                try:
                    transition(session)
                except ClaimLost:
                    outcome = self._outcome(session)
                    mark_files_again(session, self.claim)
                self._charge(session)
        except OUTAGE as error:
            outcome = f"could not be handed back, so its lease will run out: {error.orig}"
        with about(**self.claim.log_fields):
            log.info("Job %d %s", self.claim.job_id, outcome)

    def _outcome(self, session: Session) -> str:
        """Return what became of a job whose claim has ended, in words for the log."""
        job = session.get(JobRow, self.claim.job_id)
        if job is None or job.attempt != self.claim.attempt:
            return "is over here"
        words = {
            "queued": "waits for its next turn",
            "failed": f"failed ({job.error_code})",
            "cancelled": "was cancelled",
        }
        return words.get(job.status, job.status)
