"""Share work among threads in whole pieces, each of which torch computes on one thread.

torch's own threads split every operation, and so wait for each other after each one. That is slow when the operations
are small or another program wants a core, and it makes rounding depend on their number. These threads sleep when idle.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from functools import cache, wraps
from queue import SimpleQueue
from typing import Any, Generic, ParamSpec, TypeVar

import torch

from steadyfit.base.devices import choose_device

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
_SECONDS_BETWEEN_SIGNALS = 0.1
_may_run = threading.Event()
_may_run.set()


class _Pool:
    """Threads on which torch splits no operation. A `ThreadPoolExecutor` would stop when the main thread ends."""

    def __init__(self, count: int) -> None:
        self._tasks: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        try:
            for _ in range(count):
                is_ready = threading.Event()
                threading.Thread(target=self._serve, args=[is_ready], daemon=True).start()
                is_ready.wait()
        finally:
            # torch keeps a number for each thread, but gives new ones the last that was set.
            torch.set_num_threads(count)

    def submit(self, function: Callable[[], R]) -> Future[R]:
        future: Future[R] = Future()
        self._tasks.put((function, future))
        return future

    def _serve(self, is_ready: threading.Event) -> None:
        torch.get_num_threads()  # a thread's first use of torch would otherwise undo the next line
        torch.set_num_threads(1)
        is_ready.set()
        while True:
            _fulfil(*self._tasks.get())


def _fulfil(function: Callable[[], R], future: Future[R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


class _ThisThread(threading.local):
    pool: _Pool | None = None
    helpers = 0
    """How many more of the pool's threads this one may ask for help."""
    is_abandoned = threading.Event()
    """Set once nobody waits for this thread's work any more, as after Ctrl-C."""


_this_thread = _ThisThread()


def single_threaded(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function run on a thread whose operations torch does not split. The caller's settings stay as they are.

    Within it, `map_in_order` has as many threads as torch has for the caller. With a GPU this changes nothing.
    """

    @wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> R:
        count = torch.get_num_threads()
        if count == 1 or choose_device().type != "cpu":
            return function(*arguments, **named)
        pool, is_abandoned = _pool(count), threading.Event()

        def run() -> R:
            _this_thread.pool, _this_thread.helpers, _this_thread.is_abandoned = pool, count - 1, is_abandoned
            return function(*arguments, **named)

        future = pool.submit(run)
        try:
            while not wait([future], _SECONDS_BETWEEN_SIGNALS).done:
                pass  # `interrupt_main` ends no wait, so its handler runs only here
        except BaseException:
            is_abandoned.set()
            wait([future])  # torch aborts a process that exits while a thread computes
            raise
        return future.result()

    return call


def heed_interruption() -> None:
    """Wait while work is `paused`, and end it if its caller was interrupted. Only the main thread gets signals."""
    if not _may_run.is_set():
        _may_run.wait()
    if _this_thread.is_abandoned.is_set():
        raise CancelledError


@contextmanager
def paused() -> Iterator[None]:
    """Have all shared work wait for as long as the block lasts."""
    _may_run.clear()
    try:
        yield
    finally:
        _may_run.set()


def map_in_order(compute: Callable[[T], R], items: Iterable[T], collect: Callable[[R], object]) -> None:
    """Call `collect(compute(item))` for each item. Threads share `compute`, and `collect` gets one result at a time.

    Results come in the items' order, so a sum that `collect` makes does not depend on the number of threads.
    """
    pool, helpers, waiting = _this_thread.pool, _this_thread.helpers, deque(enumerate(items))
    if not pool or not helpers or len(waiting) < 2:
        while waiting:  # an item is let go once it is done, since it may hold memory
            heed_interruption()
            collect(compute(waiting.popleft()[1]))
        return
    work = _SharedMap(compute, waiting, collect)
    asked = [pool.submit(work.take_part) for _ in range(min(helpers, len(waiting) - 1))]
    try:
        work.take_part()
    finally:
        _this_thread.helpers = helpers
        # One that has not started may be queued behind another caller's work.
        started = wait([each for each in asked if not each.cancel()]).done
    for each in started:
        each.result()


def map_to_list(compute: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return `compute(item)` for each item, as `map_in_order` makes them."""
    results: list[R] = []
    map_in_order(compute, items, results.append)
    return results


class _SharedMap(Generic[T, R]):
    """Each thread takes the next item when it is free, so one that loses its core holds up no other."""

    def __init__(
        self, compute: Callable[[T], R], waiting: deque[tuple[int, T]], collect: Callable[[R], object]
    ) -> None:
        self._compute, self._waiting, self._collect = compute, waiting, collect
        self._finished: dict[int, R] = {}
        self._is_abandoned = _this_thread.is_abandoned
        self._collected, self._taking, self._collecting = 0, threading.Lock(), threading.Lock()

    def take_part(self) -> None:
        # Every thread is busy, so a map within `compute` gets no help.
        _this_thread.helpers, _this_thread.is_abandoned = 0, self._is_abandoned
        try:
            while taken := self._take():
                heed_interruption()
                self._finished[taken[0]] = self._compute(taken[1])
                with self._collecting:
                    while self._collected in self._finished:
                        self._collect(self._finished.pop(self._collected))
                        self._collected += 1
        finally:
            with self._taking:  # after a failure, the others stop too
                self._waiting.clear()

    def _take(self) -> tuple[int, T] | None:
        with self._taking:
            return self._waiting.popleft() if self._waiting else None


_pool = cache(_Pool)
os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads
