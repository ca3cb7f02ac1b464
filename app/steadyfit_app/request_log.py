"""Each request leaves one line in the log, and is counted and timed."""

import logging
import re
import time
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from steadyfit_store.logs import about

log = logging.getLogger(__name__)

_EXPERIMENT = re.compile(r"/v1/experiments/(?P<experiment_id>[0-9a-f-]{36})(?:/|\Z)")
_LABELS = ("method", "route", "status")
_BUCKET_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
_LONGEST_PATH = 500


class RequestLog:
    """Middleware that logs each request, and adds it to the counter and the histogram in `registry`."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._count = Counter("steadyfit_http_requests", "Requests answered.", _LABELS, registry=registry)
        self._seconds = Histogram(
            "steadyfit_http_request_seconds",
            "Time to the last byte.",
            _LABELS,
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, location, failure = time.monotonic(), 500, "", None

        async def watched(message: Message) -> None:
            nonlocal status, location
            if message["type"] == "http.response.start":
                status, location = message["status"], Headers(raw=message.get("headers", [])).get("location", "")
            await send(message)

        with about(**_experiment_in(scope["path"])):
            try:
                await self._app(scope, receive, watched)
            except Exception as error:
                failure = error
                raise
            finally:
                with about(**_experiment_in(location)):
                    self._record(scope, status, time.monotonic() - started, failure)
        return None

    def _record(self, scope: Scope, status: int, seconds: float, failure: Exception | None) -> None:
        # A client chooses the method and the path, so neither is a label as it came.
        method, path = scope["method"], scope["path"][:_LONGEST_PATH]
        labels = method if method in HTTPMethod.__members__ else "other", getattr(scope.get("route"), "path", "none")
        self._count.labels(*labels, status).inc()
        self._seconds.labels(*labels, status).observe(seconds)
        client = scope["client"][0] if scope.get("client") else None
        with about(method=method, path=path, status=status, seconds=round(seconds, 4), client=client):
            log.log(logging.ERROR if failure else logging.INFO, "%s %s %d", method, path, status, exc_info=failure)


def is_not_a_duplicate(record: logging.LogRecord) -> bool:
    """Filter out uvicorn's repetition of a failed request's traceback, which does not say which request it was."""
    return not record.getMessage().startswith("Exception in ASGI application")


def _experiment_in(path: str) -> dict[str, str]:
    """Return the log field for the experiment that a path names, if it names one."""
    found = _EXPERIMENT.match(path)
    return found.groupdict() if found else {}
