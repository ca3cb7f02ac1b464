"""The process that one attempt at a job runs in. Killing it stops the job and returns its memory."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from steadyfit.errors import SteadyfitError
from steadyfit_store.jobs import Claim, ClaimLost
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_worker.attempt import Attempt

log = logging.getLogger(__name__)

PRELOADED = [__name__, "steadyfit_worker.handlers", "sklearn.datasets", "timm"]


def _context() -> "multiprocessing.context.ForkServerContext | multiprocessing.context.SpawnContext":
    """On Linux, jobs are forked from a server that has only imported the libraries.

    That spares each job the seconds that importing takes. The server never computes or touches CUDA, neither
    of which survives a fork. Elsewhere forking is unsafe or missing, so each job starts a new interpreter.
    """
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    return context


def warm_up() -> None:
    """Start importing the libraries before the first job needs them. Returns at once."""
    if _context().get_start_method() == "forkserver":
        from multiprocessing import forkserver

        forkserver.ensure_running()


class JobProcess:
    def __init__(self, settings: Settings, claim: Claim) -> None:
        context = _context()
        self._child_end, self._lifeline = context.Pipe(duplex=False)
        self._process = context.Process(target=_main, args=(settings, claim, self._child_end))

    def start(self) -> None:
        """Blocks for as long as the libraries are still being imported."""
        with self._child_end:
            self._process.start()

    def wait(self, seconds: float) -> int | None:
        """The exit code, negative for a signal, or None if it still runs."""
        self._process.join(seconds)
        return self._process.exitcode

    def close(self) -> None:
        """End the process if it still runs."""
        self._lifeline.close()
        if self._process.pid is not None:
            self._process.kill()
            self._process.join()
        self._process.close()


def _main(settings: Settings, claim: Claim, lifeline: Connection) -> None:
    # Ctrl-C reaches the whole process group, but it is the supervisor that hands the job back.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_supervisor, args=(lifeline,), daemon=True).start()
    from steadyfit_worker.handlers import (
        handle,
    )  # the supervisor imports this module, and must not load torch

    attempt = Attempt(Store(settings), claim)
    with suppress(ClaimLost):
        try:
            handle(attempt)
        except ClaimLost:
            raise
        except SteadyfitError as error:
            attempt.fail(error.code, str(error))
        except Exception as error:
            log.exception("Job %d failed", claim.job_id)
            detail = f"{type(error).__name__}: {str(error)[:1000]}\nThe worker's log has the traceback."
            attempt.fail("internal_error", detail)
    attempt.store.database.close()


def _exit_with_supervisor(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(1)
