"""The part of the client that takes work of any kind."""

from collections.abc import Callable
from typing import Self

from steadyfit.base.errors import RefusedError
from steadyfit.client.answers import Answer, Answers, kind_of
from steadyfit.client.connection import Connection
from steadyfit.client.lookup import WORK, Reference, locate, route_of
from steadyfit.client.problems import Interrupted
from steadyfit.client.retries import with_retries
from steadyfit.client.waiting import poll, require_success


class BaseClient:
    """The connection, and the methods that take work of any kind. `Client` adds those of each resource."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(url, token)

    @property
    def url(self) -> str:
        """The service's address."""
        return self._connection.url

    def __repr__(self) -> str:
        return f"steadyfit.Client({self.url!r})"

    def close(self) -> None:
        """Close the connections to the service."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get(self, work: Reference) -> Answer:
        """Return an experiment, sweep, privatization, privacy curve, baseline, audit or release, as it is now."""
        found = self._locate_work(work)
        return self._connection.get(route_of(found), kind_of(found)) if found is work else found

    def wait(
        self, work: Reference, *, timeout: float | None = None, on_progress: Callable[[Answer], object] | None = None
    ) -> Answer:
        """Wait for the work to succeed, and return it. `on_progress` is given its state about once a second.

        Raises `WorkError` if it fails or is cancelled, and `WaitTimeoutError` after `timeout` seconds. The service may
        be away for up to ten minutes at a time.
        """
        for state in poll(self._connection, self._locate_work(work), timeout):
            if on_progress:
                on_progress(state)
        return require_success(state)

    def health(self) -> Answer:
        """Return the service's `status` and `version`."""
        return self._connection.request_once("GET", "/health")

    def workers(self) -> Answers:
        """List the live workers, with their devices and jobs."""
        return self._connection.items("/v1/workers")

    def metrics(self) -> str:
        """Return the service's metrics, in Prometheus's text format."""

        def read() -> str:
            with self._connection.stream("GET", "/metrics") as response:
                return response.read().decode()

        return with_retries(read)

    def _locate_work(self, work: Reference) -> Answer:
        return work if isinstance(work, Answer) and kind_of(work) else locate(self._connection, work, WORK)

    def _delete(self, route: str) -> None:
        """Send a DELETE. After an interrupted try, "not found" means that this try did the job."""
        may_be_done = False

        def delete() -> None:
            nonlocal may_be_done
            try:
                self._connection.request_once("DELETE", route)
            except Interrupted:
                may_be_done = True
                raise
            except RefusedError as error:
                if not (may_be_done and error.code == "not_found"):
                    raise

        with_retries(delete)
