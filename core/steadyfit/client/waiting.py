"""Follow work to its end, through restarts of the service."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from httpx_sse import EventSource

from steadyfit.base.errors import UnreachableError, WaitTimeoutError
from steadyfit.client.answers import ACTIVE, Answer, kind_of, noun
from steadyfit.client.connection import ANSWER_SECONDS, Connection
from steadyfit.client.errors import WorkError
from steadyfit.client.lookup import route_of
from steadyfit.client.retries import through_outage

_LONGEST_PAUSE_SECONDS = 1


def poll(connection: Connection, work: Answer, timeout: float | None) -> Iterator[Answer]:
    """Yield the work's state now, and then about once a second until its status is final.

    Raises `WaitTimeoutError` after `timeout` seconds.
    """
    deadline, pause = time.monotonic() + (math.inf if timeout is None else timeout), 0.05

    def fetch() -> Answer:
        seconds = min(max(deadline - time.monotonic(), _LONGEST_PAUSE_SECONDS), ANSWER_SECONDS)
        return connection.request_once("GET", route_of(work), kind_of(work), seconds=seconds)

    def timed_out(state: str) -> WaitTimeoutError:
        return WaitTimeoutError(f"After {timeout:g} s the {noun(kind_of(work))} {state}. It has not been stopped.")

    while True:
        try:
            work = through_outage(fetch, deadline)
        except UnreachableError:
            if time.monotonic() < deadline:
                raise
            raise timed_out("could not be read") from None
        yield work
        if work.status not in ACTIVE:
            return
        if (left := deadline - time.monotonic()) <= 0:
            raise timed_out(f"is still {work.status}")
        time.sleep(min(pause, left))
        pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)


def stream_events(connection: Connection, experiment: Answer) -> Iterator[Answer]:
    """Yield each new state of the experiment, from its server-sent events, until its status is final.

    The stream also ends when the service stops, and is then opened again.
    """

    def read() -> Iterator[Answer]:
        with connection.stream("GET", route_of(experiment, "events")) as response:
            yield from (Answer(event.json(), "experiments") for event in EventSource(response).iter_sse() if event.data)

    def connect() -> Iterator[Answer]:
        states = read()
        return chain(list(islice(states, 1)), states)  # an outage lasts until the first event has arrived

    last = None
    while True:
        states = through_outage(connect)
        with suppress(UnreachableError):
            for state in states:
                if state != last:
                    yield (last := state)
        if last is not None and last.status not in ACTIVE:
            return
        time.sleep(_LONGEST_PAUSE_SECONDS)


def require_success(work: Answer) -> Answer:
    """Return finished work if it succeeded, and else raise `WorkError`."""
    if work.status == "succeeded":
        return work
    cause = work.get("error") or Answer({"code": work.status, "detail": ""})
    verb = "was cancelled" if work.status == "cancelled" else f"failed ({cause.code})"
    error = WorkError(f"The {noun(kind_of(work))} {verb}. {cause.detail}".strip())
    error.code, error.work = cause.code, work
    raise error
