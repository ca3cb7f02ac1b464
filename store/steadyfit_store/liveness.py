"""Tell a frozen Postgres from a slow statement. Its kernel still acknowledges every packet, so TCP never gives up."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import Engine, event

T = TypeVar("T")
_SECONDS_BETWEEN_PROBES = 2


class _Frozen(psycopg.OperationalError):
    pass


class _WatchedConnection(psycopg.Connection[Any]):
    is_frozen: Callable[[], bool]

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        try:
            return super().wait(self._watching(gen), *arguments, **options)
        except _Frozen:
            self.close()
            raise

    def _watching(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg resumes it ten times a second, with what the socket is ready for, which may be nothing."""
        try:
            wanted, quiet_since = next(steps), time.monotonic()
            while True:
                ready = yield wanted
                if ready:
                    quiet_since = time.monotonic()
                elif time.monotonic() - quiet_since > _SECONDS_BETWEEN_PROBES:
                    if self.is_frozen():
                        raise _Frozen("the server answers neither this statement nor a new connection")
                    quiet_since = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def give_up_when_frozen(engine: Engine) -> None:
    """A statement may take as long as it likes, so long as the server still answers new connections."""

    @event.listens_for(engine, "do_connect")
    def connect(_: Any, __: Any, arguments: Any, options: dict[str, Any]) -> _WatchedConnection:
        def is_frozen() -> bool:
            try:
                psycopg.connect(*arguments, **options).close()
            except psycopg.OperationalError as error:  # a refusal, as for too many clients, is an answer
                return isinstance(error, psycopg.errors.ConnectionTimeout)
            return False

        connection = _WatchedConnection.connect(*arguments, **options)
        connection.is_frozen = is_frozen
        return connection
