"""The process that one attempt at a job runs in. Killing it stops the job and returns its memory."""

import _thread
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Literal

from steadyfit.base.errors import GpuMemoryError, SteadyfitError
from steadyfit.base.gpus import visible_cards
from steadyfit.base.messages import first_line
from steadyfit_store.artifacts import is_disk_full
from steadyfit_store.jobs import Claim, ClaimLost
from steadyfit_store.logs import configure_logs
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_worker.attempt import Attempt
from steadyfit_worker.memory import EstimateTooLarge, raise_oom_score, requeue_for_more_memory

log = logging.getLogger(__name__)

# What the supervisor sends. On "yield", the job stores a checkpoint as soon as it can, and goes back to the queue.
Command = Literal["run", "pause", "yield"]

# This signal is never sent: its handler is only a way into the main thread. Windows has no SIGUSR1.
_PAUSE = getattr(signal, "SIGUSR1", signal.SIGABRT)


def run_job(connection: Connection, settings: Settings, claim: Claim, memory: int) -> None:
    """Run one attempt as a job process's main function, following the commands that come over `connection`."""
    configure_logs(**claim.log_fields)
    raise_oom_score()
    try:
        attempt = Attempt(Store(settings, is_worker=True), claim, memory)
        _follow_commands(connection, attempt)
        _run_on_its_device(attempt)
    except Exception:  # multiprocessing would print it as plain text
        log.exception("Job %d ended without an outcome", claim.job_id)
        sys.exit(1)
    attempt.store.database.close()


def _run_on_its_device(attempt: Attempt) -> None:
    """Run the attempt, unless the worker's GPU has gone since it started: torch would take the CPU in silence."""
    from steadyfit.base.devices import current_gpu

    if (cards := visible_cards()) and current_gpu() is None:
        remedy = "Check `nvidia-smi` on its machine, restart that worker, and run this again."
        with suppress(ClaimLost):
            attempt.fail("gpu_lost", f"The worker can no longer use GPU {cards[0]}. {remedy}")
    else:
        run_attempt(attempt)


def run_attempt(attempt: Attempt) -> None:
    """Run the job's handler, and store a failure if it raises one. A lost claim ends it silently."""
    # The supervisor imports this module, and must not load torch.
    from steadyfit.base.gpu_memory import explaining_gpu_memory
    from steadyfit_worker.handlers import handle

    with suppress(ClaimLost):
        try:
            with explaining_gpu_memory():
                handle(attempt)
        except ClaimLost:
            raise
        except Exception as error:
            _store_failure(attempt, error)


def _store_failure(attempt: Attempt, error: Exception) -> None:
    """Fail the job with the error's code, or leave it to a larger worker if it lacked memory."""
    if isinstance(error, EstimateTooLarge):
        attempt.end(lambda session: requeue_for_more_memory(session, attempt.claim, error.needed, str(error)))
    elif _is_out_of_memory(error):
        cause = f"It ran out of memory ({first_line(error)})"
        attempt.end(lambda session: requeue_for_more_memory(session, attempt.claim, attempt.memory + 1, cause))
    elif isinstance(error, SteadyfitError):
        attempt.fail(error.code, str(error))
    elif is_disk_full(error):
        attempt.fail("disk_full", f"A disk is full ({error}). Make room, then run it again.")
    else:
        log.error("Job %d failed", attempt.claim.job_id, exc_info=error)
        detail = f"{type(error).__name__}: {str(error)[:1000]}\nThe worker's log has the traceback."
        attempt.fail("internal_error", detail)


def _is_out_of_memory(error: BaseException | None) -> bool:
    """Tell whether the machine's own memory ran out. A GPU's is no reason to look for a worker that has more."""
    if error is None or isinstance(error, GpuMemoryError):
        return False
    on_the_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return on_the_cpu or isinstance(error, MemoryError) or _is_out_of_memory(error.__cause__)


def _follow_commands(connection: Connection, attempt: Attempt) -> None:
    """Follow the supervisor's commands in a thread, and exit when the supervisor is gone.

    A job is paused by blocking its main thread, since SIGSTOP would stop the listening thread too.
    """
    from steadyfit.base.threads import paused

    may_run = threading.Event()

    def pause(*_: object) -> None:
        # Never with the database's locks in hand, nor in a download, whose server would hang up.
        if attempt.stage != "downloading" and attempt.in_transaction.acquire(blocking=False):
            with paused():
                may_run.wait()
            attempt.in_transaction.release()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                if connection.poll(None if may_run.is_set() else 0.1):
                    command: Command = connection.recv()
                    attempt.should_yield = command == "yield"
                    may_run.clear() if command == "pause" else may_run.set()
                if not may_run.is_set():
                    _thread.interrupt_main(_PAUSE)
        os._exit(1)

    may_run.set()
    signal.signal(_PAUSE, pause)
    threading.Thread(target=listen, daemon=True).start()
