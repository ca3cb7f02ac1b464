"""Follow work to its end, through restarts of the service."""

import json
import logging
import math
import time
from collections.abc import Iterator

from steadyfit.base.errors import UnreachableError, WaitTimeoutError
from steadyfit.client.answers import ACTIVE, Answer, kind_of, noun
from steadyfit.client.connection import ANSWER_SECONDS, Connection
from steadyfit.client.errors import WorkError
from steadyfit.client.lookup import route_of

log = logging.getLogger("steadyfit")

_LONGEST_OUTAGE_SECONDS = 600
_LONGEST_PAUSE_SECONDS = 1


def polled(connection: Connection, work: Answer, timeout: float | None) -> Iterator[Answer]:
    """Its state now, and then about once a second until its status is final."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    outage, pause = _Outage(), 0.05
    while True:
        seconds = min(max(deadline - time.monotonic(), _LONGEST_PAUSE_SECONDS), ANSWER_SECONDS)
        try:
            work = connection.ask_once("GET", route_of(work), kind_of(work), seconds=seconds)
        except UnreachableError as error:
            outage.bear(error)
        else:
            outage = _Outage()
            yield work
            if work.status not in ACTIVE:
                return
        if (left := deadline - time.monotonic()) <= 0:
            state = "could not be read" if outage.since else f"is still {work.status}"
            raise WaitTimeoutError(f"After {timeout:g} s the {noun(kind_of(work))} {state}. It has not been stopped.")
        time.sleep(min(pause, left))
        pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)


def streamed(connection: Connection, experiment: Answer) -> Iterator[Answer]:
    """Its server-sent events. The stream also ends when the service stops, and is then opened again."""
    outage, last = _Outage(), None
    while True:
        try:
            with connection.stream("GET", route_of(experiment, "events")) as response:
                outage = _Outage()
                for line in _lines(response.iter_bytes()):
                    if line.startswith(b"data:") and (state := Answer(json.loads(line[5:]), "experiments")) != last:
                        yield (last := state)
        except UnreachableError as error:
            outage.bear(error)
        if last is not None and last.status not in ACTIVE:
            return
        time.sleep(_LONGEST_PAUSE_SECONDS)


def require_success(work: Answer) -> Answer:
    if work.status == "succeeded":
        return work
    cause = work.get("error") or Answer({"code": work.status, "detail": ""})
    verb = "was cancelled" if work.status == "cancelled" else f"failed ({cause.code})"
    error = WorkError(f"The {noun(kind_of(work))} {verb}. {cause.detail}".strip())
    error.code, error.work = cause.code, work
    raise error


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """httpx's own lines would also end at a U+2028 in a user's notes."""
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from whole


class _Outage:
    since: float | None = None

    def bear(self, error: UnreachableError) -> None:
        if self.since is None:
            self.since = time.monotonic()
            log.warning("The service is not answering. Waiting for it to come back.")
        if time.monotonic() - self.since > _LONGEST_OUTAGE_SECONDS:
            raise error
