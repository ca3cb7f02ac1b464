"""When a request is sent again, how often, and for how long."""

import logging
import math
import time
from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, RetryError, Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from steadyfit.base.errors import UnreachableError
from steadyfit.client.problems import Interrupted, NotConnected

log = logging.getLogger("steadyfit")

_RETRY_SECONDS = 20.0
_LONGEST_OUTAGE_SECONDS = 600.0

Outcome = TypeVar("Outcome")


def with_retries(request: Callable[[], Outcome]) -> Outcome:
    """Return what `request` returns, and if it is interrupted, retry it for 20 seconds from then.

    A service that is not there fails at once. One that was there may be restarting, so it gets some time. If it does
    not come back, the first error is raised, since only that says that the request may have been carried out.
    """
    try:
        return request()
    except Interrupted as error:
        interruption = error
    retrying = Retrying(
        retry=retry_if_exception_type((NotConnected, Interrupted)),
        stop=stop_after_delay(_RETRY_SECONDS),
        wait=wait_exponential(multiplier=0.1, max=2),
    )
    try:
        return retrying(request)
    except RetryError:
        raise interruption from None


def through_outage(request: Callable[[], Outcome], deadline: float = math.inf) -> Outcome:
    """Return what `request` returns, and retry it for up to ten minutes while the service cannot be reached.

    It gives up sooner at `deadline`, a reading of `time.monotonic`. Either way it raises the last `UnreachableError`.
    """
    backoff = wait_exponential(multiplier=0.05, max=1)
    retrying = Retrying(
        retry=retry_if_exception_type(UnreachableError),
        stop=stop_after_delay(min(_LONGEST_OUTAGE_SECONDS, deadline - time.monotonic())),
        wait=lambda state: min(backoff(state), max(deadline - time.monotonic(), 0)),
        after=_warn_once,
        reraise=True,
    )
    return retrying(request)


def _warn_once(state: RetryCallState) -> None:
    if state.attempt_number == 1:
        log.warning("The service is not answering. Waiting for it to come back.")
