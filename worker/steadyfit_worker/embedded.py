"""The worker of the embedded deployment, which polls the table."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_worker.loops import start_repeating
from steadyfit_worker.maintenance import describe_worker, running_maintenance
from steadyfit_worker.processes import start_fork_server

_POLL_SECONDS = 0.25


@contextmanager
def embedded_worker(settings: Settings) -> Iterator[None]:
    """Run jobs for as long as the block lasts. A job that is running at its end is queued again."""
    start_fork_server()
    stopping = threading.Event()

    def work() -> None:
        if worker := describe_worker(settings, stopping):
            with running_maintenance(Store(settings, is_worker=True), worker, stopping) as supervisor:
                start_repeating(supervisor.drain, _POLL_SECONDS, stopping).join()

    thread = start_repeating(work, 10, stopping)
    try:
        yield
    finally:
        stopping.set()
        thread.join()
