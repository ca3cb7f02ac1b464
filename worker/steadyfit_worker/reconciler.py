"""Recover the jobs of workers that have gone silent."""

import logging
import math

from steadyfit_store import jobs
from steadyfit_store.database import OUTAGE, Database
from steadyfit_store.logs import about

log = logging.getLogger(__name__)


class Reconciler:
    """Queues jobs again whose leases have run out. Call `expire_leases` every `interval` seconds."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database, self._lease_seconds = database, lease_seconds
        self.interval = min(lease_seconds / 8, 1)
        self._watching_since = self._last_seen = -math.inf

    def expire_leases(self) -> None:
        """Expire overdue leases, but only once the database has been watched without a break for one whole lease.

        An outage, or a laptop's sleep, lets every lease run out though the workers are alive. They get the time to
        renew.
        """
        try:
            with self._database.writing() as session:
                now = jobs.database_time(session)
                if now - self._last_seen > self._lease_seconds / 2:
                    self._watching_since = now
                self._last_seen = now
                lost = jobs.expire_leases(session, now) if now - self._watching_since >= self._lease_seconds else []
        except OUTAGE:
            self._last_seen = -math.inf
            raise
        for job in lost:
            with about(experiment_id=job.experiment_id, job_id=job.id, kind=job.kind, attempt=job.attempt):
                log.warning("Job %d lost its worker", job.id)
