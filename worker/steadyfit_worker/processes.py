"""Child processes that load torch, so that the supervisor never has to."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil

from steadyfit.base.gpus import VISIBLE_DEVICES, set_visible_devices
from steadyfit_worker.threads import let_idle_threads_sleep

PRELOADED = ["steadyfit_worker.preload"]
KILLED = "its process was killed, most likely for want of memory"

# On Linux, they are forked from a server that has only imported the libraries, which spares each job the seconds
# that takes. The server never computes or touches CUDA, neither of which survives a fork. Elsewhere forking is
# unsafe or missing, so each starts a new interpreter.
if sys.platform == "linux":
    from multiprocessing import forkserver, resource_tracker

    _CONTEXT = multiprocessing.get_context("forkserver")
else:
    _CONTEXT = multiprocessing.get_context("spawn")

# Ctrl-C and service managers signal the whole process group, but it is the supervisor that hands a job back.
_LEFT_TO_THE_SUPERVISOR = (signal.SIGINT, signal.SIGTERM)


def start_fork_server() -> None:
    """Set the children's environment and, on Linux, start importing the libraries. It returns at once."""
    # Otherwise a `statistics.py` in the working directory would take the library's place in every job.
    os.environ["PYTHONSAFEPATH"] = "1"
    let_idle_threads_sleep()
    if sys.platform == "linux":
        forkserver.set_forkserver_preload(PRELOADED)
        resource_tracker.ensure_running()  # first, because it unblocks the signals
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _LEFT_TO_THE_SUPERVISOR)  # the server inherits this
        try:
            forkserver.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class ChildProcess:
    """A process that runs `main(connection, *arguments)`, with a pipe to this object's `connection`.

    It is started in a thread, since starting waits for as long as the libraries are still being imported.
    """

    def __init__(self, main: Callable[..., None], *arguments: Any) -> None:
        self.connection, self._child_connection = _CONTEXT.Pipe()
        card = os.environ.get(VISIBLE_DEVICES)  # the fork server has the one from before the worker took its card
        self._process = _CONTEXT.Process(target=_run_child, args=(card, main, self._child_connection, *arguments))
        self._outcome: str | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> str | None:
        """Wait up to `seconds`, and return how the process ended, in words, or None if it has not."""
        self._thread.join(seconds)
        return self._outcome

    def memory_used(self) -> int:
        """Return the process's resident memory in bytes; 0 before its start and after its end."""
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).memory_info().rss if self._process.pid else 0
        return 0

    def close(self) -> None:
        """Kill the process. One that has yet to start finds its pipe closed, and ends by itself."""
        self.connection.close()
        if self._process.pid is not None:
            self._process.kill()
            self._thread.join()

    def _run(self) -> None:
        try:
            with self._child_connection:
                start_fork_server()
                self._process.start()
        except Exception as error:
            self._outcome = KILLED if _was_server_killed() else f"its process could not start ({error!r})"
            return
        self._process.join()
        if self._process.exitcode == -9:
            self._outcome = KILLED
        else:
            self._outcome = f"its process ended with status {self._process.exitcode}"


def _was_server_killed() -> bool:
    """Tell whether SIGKILL has ended the fork server, as it does where the libraries do not fit in memory."""
    if sys.platform == "linux" and (pid := forkserver._forkserver._forkserver_pid):  # type: ignore[attr-defined]
        time.sleep(0.5)  # its pipes close before it has ended
        with suppress(ChildProcessError):
            ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return ended is not None and (ended.si_code, ended.si_status) == (os.CLD_KILLED, signal.SIGKILL)
    return False


def _run_child(card: str | None, main: Callable[..., None], connection: Connection, *arguments: Any) -> None:
    gc.freeze()  # or the first collection would touch, and so copy, every page that the libraries fill
    set_visible_devices(card)
    for number in _LEFT_TO_THE_SUPERVISOR:
        signal.signal(number, signal.SIG_IGN)
    main(connection, *arguments)
