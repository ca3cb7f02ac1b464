"""The worker of the embedded deployment, which polls the table."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_worker.loops import start_repeating
from steadyfit_worker.machine import Stopped, find_gpus, starting_worker, wants_gpu
from steadyfit_worker.maintenance import running_maintenance
from steadyfit_worker.processes import start_fork_server

_POLL_SECONDS = 0.25


@contextmanager
def embedded_worker(settings: Settings) -> Iterator[None]:
    """Run jobs for as long as the block lasts. A job that is running at its end is queued again.

    Raises `WorkerError` if a GPU was asked for and there is none.
    """
    start_fork_server()
    stopping = threading.Event()
    if wants_gpu(settings):  # otherwise the API need not wait for torch
        find_gpus(settings, stopping)

    def work() -> None:
        with (
            suppress(Stopped),
            starting_worker(settings, stopping) as worker,
            running_maintenance(Store(settings, is_worker=True), worker, stopping) as supervisor,
        ):
            start_repeating(supervisor.drain, _POLL_SECONDS, stopping).join()

    thread = start_repeating(work, 10, stopping)
    try:
        yield
    finally:
        stopping.set()
        thread.join()
