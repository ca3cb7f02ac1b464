"""Recover the jobs of workers that have gone silent."""

import logging
import time

from steadyfit_store import jobs
from steadyfit_store.database import OUTAGE, Database

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database, self._lease_seconds = database, lease_seconds
        self._healthy_since: float | None = None

    def expire_leases(self) -> None:
        """Call this often. It expires nothing until it has seen the database for one whole lease.

        After an outage every lease has run out, though the workers are alive: they get time to renew.
        """
        try:
            with self._database.writing() as session:
                session.connection()
                now = time.monotonic()
                if self._healthy_since is None:
                    self._healthy_since = now
                if now - self._healthy_since >= self._lease_seconds and (count := jobs.expire_leases(session)):
                    log.warning("%d job(s) lost their worker", count)
        except OUTAGE:
            self._healthy_since = None
            raise
