"""Claim a job, run it in a process, keep its lease, and stop it when the claim is gone."""

import logging
import threading
from contextlib import closing

from steadyfit_store import jobs
from steadyfit_store.database import OUTAGE
from steadyfit_store.jobs import Claim, ClaimLost
from steadyfit_store.store import Store
from steadyfit_store.tables import DEFAULT_QUEUE, JobRow
from steadyfit_worker.job_process import JobProcess

log = logging.getLogger(__name__)

# How often the lease is renewed, and so how soon a cancelled job is stopped.
_BEAT_SECONDS = 0.5


class Supervisor:
    """Runs one job at a time. Both deployments use it; they differ only in what calls `drain`."""

    def __init__(self, store: Store) -> None:
        self._database, self._settings = store.database, store.settings
        self.stopping = threading.Event()

    def drain(self) -> None:
        """Run ready jobs until there are none, or until `stopping` is set."""
        while not self.stopping.is_set() and (claim := self._claim()):
            log.info(
                "Job %d started: %s for %s, attempt %d",
                claim.job_id,
                claim.kind,
                claim.owner_id,
                claim.attempt,
            )
            try:
                self._supervise(claim)
            except ClaimLost:
                self._log_outcome(claim)
            except OUTAGE as error:
                log.warning("Job %d could not be handed back, so its lease will run out: %s", claim.job_id, error.orig)

    def _claim(self) -> Claim | None:
        with self._database.reading() as session:  # an idle poll takes no write lock
            if not jobs.count_ready(session, DEFAULT_QUEUE):
                return None
        with self._database.writing() as session:
            return jobs.claim_next(session, DEFAULT_QUEUE, self._settings.lease_seconds)

    def _supervise(self, claim: Claim) -> None:
        """A job stores its own outcome, which ends the claim. If the claim outlives it, it had none."""
        with closing(JobProcess(self._settings, claim)) as process:
            while (cause := process.wait(_BEAT_SECONDS)) is None and not self.stopping.is_set():
                self._renew(claim)
        with self._database.writing() as session:
            if cause is None:
                jobs.release(session, claim)
                log.info("Job %d was queued again, as this worker is stopping", claim.job_id)
            else:
                jobs.crash(session, claim, cause)
                log.warning("Job %d was lost: %s", claim.job_id, cause)

    def _log_outcome(self, claim: Claim) -> None:
        with self._database.reading() as session:
            job = session.get_one(JobRow, claim.job_id)
        outcome = job.status if job.attempt == claim.attempt else "was taken over"
        log.info("Job %d: %s", job.id, f"failed ({job.error_code})" if outcome == "failed" else outcome)

    def _renew(self, claim: Claim) -> None:
        try:
            with self._database.writing() as session:
                jobs.renew(session, claim, self._settings.lease_seconds)
        except OUTAGE as error:
            # The job goes on: should another worker take it over, the fence keeps this one's writes out.
            log.warning("The lease of job %d could not be renewed: %s", claim.job_id, error.orig)
