"""The worker of the embedded deployment, which polls the table."""

from collections.abc import Iterator
from contextlib import contextmanager

from steadyfit_store.store import Store
from steadyfit_worker.job_process import warm_up
from steadyfit_worker.loops import start_repeating
from steadyfit_worker.reconciler import Reconciler
from steadyfit_worker.supervisor import Supervisor

_POLL_SECONDS = 0.25


@contextmanager
def embedded_worker(store: Store) -> Iterator[None]:
    """Run jobs for as long as the block lasts. A job that is running at its end is queued again."""
    warm_up()
    supervisor, reconciler = Supervisor(store), Reconciler(store.database, store.settings.lease_seconds)
    threads = [
        start_repeating(supervisor.drain, _POLL_SECONDS, supervisor.stopping),
        start_repeating(reconciler.expire_leases, reconciler.interval, supervisor.stopping),
    ]
    try:
        yield
    finally:
        supervisor.stopping.set()
        for thread in threads:
            thread.join()
