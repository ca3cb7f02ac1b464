"""Claim jobs and run them, one at a time, but never keep a short one waiting behind a long one."""

import dataclasses
import logging
import threading
from contextlib import closing, suppress

from sqlalchemy import select

from steadyfit_store import scheduling
from steadyfit_store.database import OUTAGE
from steadyfit_store.logs import about
from steadyfit_store.store import Store
from steadyfit_store.tables import JobRow
from steadyfit_store.workers import Worker
from steadyfit_worker.running import RunningJob

log = logging.getLogger(__name__)

# How often the lease is renewed, and so how soon a cancelled job is stopped.
_HEARTBEAT_SECONDS = 0.5
# For so many heartbeats, a job that should go first is left to any worker that is idle.
_HEARTBEATS_BEFORE_PREEMPTING = 4


class Supervisor:
    """Claims jobs and watches their processes. The two deployments differ only in what calls `drain`."""

    def __init__(self, store: Store, worker: Worker, stopping: threading.Event) -> None:
        self._store, self._worker, self._stopping = store, worker, stopping
        self.is_idle = True
        self.has_ended_a_job = threading.Event()

    def drain(self) -> None:
        """Run ready jobs until there are none, or until the worker is stopping."""
        try:
            while job := self._start_next(self._worker):
                self.is_idle = False
                with closing(job):
                    self._supervise(job)
                self.has_ended_a_job.set()
        finally:
            self.is_idle = True

    def _start_next(self, worker: Worker, below: int = scheduling.LEVELS) -> RunningJob | None:
        """Claim and start the next job at a level under `below`, or return None if there is none."""
        database = self._store.database
        with database.reading() as session:  # an idle poll takes no write lock
            if self._stopping.is_set() or not scheduling.any_ready(session, worker, below):
                return None
        with database.writing() as session:
            claim = scheduling.claim_next(session, worker, self._store.settings.lease_seconds, below)
        return RunningJob(self._store, claim, worker.memory) if claim else None

    def _supervise(self, job: RunningJob) -> None:
        """Watch a job to its end. If others should go first, pause it for short ones, and have it yield to longer."""
        outranked_for = 0
        while job.watch(_HEARTBEAT_SECONDS) and not self._stopping.is_set():
            with suppress(*OUTAGE):
                level = self._level(job)
                with self._store.database.reading() as session:
                    is_outranked = level and scheduling.any_ready(session, self._worker, level)
                outranked_for = outranked_for + 1 if is_outranked else 0
                if outranked_for < _HEARTBEATS_BEFORE_PREEMPTING:
                    job.send("run")
                elif self._worker.device == "cuda":
                    self._free_the_card(job)
                elif self._run_short_jobs(job, min(level, scheduling.SHORT_LEVELS)):
                    outranked_for = 0
                else:
                    job.send("yield")

    def _free_the_card(self, job: RunningJob) -> None:
        """Have a job on a GPU go back to the queue. It is never paused, since only a process's end frees its card."""
        job.send("yield")
        with self._store.database.reading() as session:
            stage = session.scalar(select(JobRow.stage).filter_by(id=job.claim.job_id))
        if stage == "pretraining":  # it may last hours with no checkpoint, and goes on from the worker's cache
            job.close()

    def _run_short_jobs(self, long_job: RunningJob, below: int) -> bool:
        """Pause the job wherever it is, and run short ones in the memory that it leaves. Returns whether any ran."""
        with_spare_memory = dataclasses.replace(self._worker, memory=self._worker.memory - long_job.memory_used())
        has_run_any = False
        while long_job.watch(0) and (short_job := self._start_next(with_spare_memory, below)):
            has_run_any = True
            long_job.send("pause")
            with about(**long_job.claim.log_fields):
                log.info("Job %d pauses for job %d", long_job.claim.job_id, short_job.claim.job_id)
            with closing(short_job):
                while short_job.watch(_HEARTBEAT_SECONDS) and not self._stopping.is_set() and self._is_short(short_job):
                    long_job.watch(0)
            self.has_ended_a_job.set()
        if has_run_any:
            long_job.send("run")
        return has_run_any

    def _is_short(self, job: RunningJob) -> bool:
        with suppress(*OUTAGE):  # a request waits for a `read` job, which would have to start over
            return job.claim.kind == "read" or self._level(job) < scheduling.SHORT_LEVELS
        return True

    def _level(self, job: RunningJob) -> int:
        with self._store.database.reading() as session:
            return scheduling.level_of(session, job.claim)
