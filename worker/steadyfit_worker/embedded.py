"""The worker of the embedded deployment, which polls the table."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress

from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_worker.loops import start_repeating
from steadyfit_worker.machine import Stopped, starting_worker, wants_gpu
from steadyfit_worker.maintenance import running_maintenance
from steadyfit_worker.processes import start_fork_server

_POLL_SECONDS = 0.25


@contextmanager
def embedded_worker(settings: Settings) -> Iterator[None]:
    """Run jobs for as long as the block lasts. A job that is running at its end is queued again.

    Raises `WorkerError` if a GPU was asked for and it gets none that works.
    """
    start_fork_server()
    stopping = threading.Event()

    def work() -> None:
        with (
            suppress(Stopped),
            nullcontext(on_gpu) if on_gpu else starting_worker(settings, stopping) as worker,
            running_maintenance(Store(settings, is_worker=True), worker, stopping) as supervisor,
        ):
            start_repeating(supervisor.drain, _POLL_SECONDS, stopping).join()

    with ExitStack() as stack:
        # Without a GPU to check, the API need not wait for torch.
        on_gpu = stack.enter_context(starting_worker(settings, stopping)) if wants_gpu(settings) else None
        stack.callback(start_repeating(work, 10, stopping).join)
        stack.callback(stopping.set)
        yield
