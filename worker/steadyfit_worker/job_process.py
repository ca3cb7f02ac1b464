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

# On Linux, jobs are forked from a server that has only imported the libraries, which spares each job the seconds
# that takes. The server never computes or touches CUDA, neither of which survives a fork. Elsewhere forking is
# unsafe or missing, so each job starts a new interpreter.
if sys.platform == "linux":
    from multiprocessing import forkserver, resource_tracker

    _CONTEXT = multiprocessing.get_context("forkserver")
else:
    _CONTEXT = multiprocessing.get_context("spawn")

# Ctrl-C and service managers signal the whole process group, but it is the supervisor that hands a job back.
_LEFT_TO_THE_SUPERVISOR = (signal.SIGINT, signal.SIGTERM)


def warm_up() -> None:
    """Start importing the libraries before a job needs them. Returns at once."""
    # Otherwise a `statistics.py` in the working directory would take the library's place in every job.
    os.environ["PYTHONSAFEPATH"] = "1"
    if sys.platform == "linux":
        forkserver.set_forkserver_preload(PRELOADED)
        resource_tracker.ensure_running()  # first, because it unblocks the signals
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _LEFT_TO_THE_SUPERVISOR)  # the server inherits this
        try:
            forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class JobProcess:
    """Starts in the background, since that waits for as long as the libraries are still being imported."""

    def __init__(self, settings: Settings, claim: Claim) -> None:
        self._child_end, self._lifeline = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_main, args=(settings, claim, self._child_end))
        self._ending: str | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> str | None:
        """How the process ended, in words, or None if it has not."""
        self._thread.join(seconds)
        return self._ending

    def close(self) -> None:
        """End the process. One that has yet to start finds its lifeline cut, and ends by itself."""
        self._lifeline.close()
        if self._process.pid is not None:
            self._process.kill()
            self._thread.join()

    def _run(self) -> None:
        try:
            with self._child_end:
                warm_up()
                self._process.start()
        except Exception as error:
            self._ending = f"its process could not start ({error!r})"
            return
        self._process.join()
        if self._process.exitcode == -9:
            self._ending = "its process was killed, most likely for want of memory"
        else:
            self._ending = f"its process ended with status {self._process.exitcode}"


def _main(settings: Settings, claim: Claim, lifeline: Connection) -> None:
    for number in _LEFT_TO_THE_SUPERVISOR:
        signal.signal(number, signal.SIG_IGN)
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
