"""What every worker does beside its jobs: send heartbeats, recover dead workers' jobs, and collect garbage."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from steadyfit_store.database import OUTAGE
from steadyfit_store.deletion import collect_garbage
from steadyfit_store.store import Store
from steadyfit_store.workers import Worker, announce, deregister
from steadyfit_worker.loops import start_repeating
from steadyfit_worker.reconciler import Reconciler
from steadyfit_worker.supervisor import Supervisor

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_COLLECTIONS = 30


@contextmanager
def running_maintenance(store: Store, worker: Worker, stopping: threading.Event) -> Iterator[Supervisor]:
    """Run the worker's background loops for as long as the block lasts, and provide its supervisor."""
    lease, supervisor = store.settings.lease_seconds, Supervisor(store, worker, stopping)
    reconciler = Reconciler(store.database, lease)

    def send_heartbeat() -> None:
        with store.database.writing() as session:
            announce(session, worker, lease)

    def collect_after_a_job() -> None:
        supervisor.has_ended_a_job.wait(_SECONDS_BETWEEN_COLLECTIONS)
        supervisor.has_ended_a_job.clear()
        collect_garbage(store)

    log.info("Worker %s has %s (%s) and %d thread(s)", worker.name, worker.device, worker.device_name, worker.threads)
    with suppress(*OUTAGE):
        send_heartbeat()  # before its first claim
    heartbeats = start_repeating(send_heartbeat, lease / 4, stopping)
    start_repeating(reconciler.expire_leases, reconciler.interval, stopping)
    supervisor.has_ended_a_job.set()
    start_repeating(collect_after_a_job, 1, stopping)
    try:
        yield supervisor
    finally:
        stopping.set()
        heartbeats.join()
        with suppress(*OUTAGE), store.database.writing() as session:
            deregister(session, worker)
