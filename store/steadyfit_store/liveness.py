"""Tell a frozen Postgres from a slow statement, so that the API answers 503 and does not hang.

No built-in timeout can. A frozen server's kernel still acknowledges every packet, which satisfies libpq's keepalives
and `tcp_user_timeout`, and `statement_timeout` is the frozen server's to enforce. With all three set, a statement
waited out a whole freeze of 120 s; with this module it failed after 7 s.
"""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from sqlalchemy import Engine, event

T = TypeVar("T")
_SECONDS_BETWEEN_PROBES = 2


class _Frozen(psycopg.OperationalError):
    """The server has stopped responding in the middle of a statement."""


class _WatchedConnection(psycopg.Connection[Any]):
    """A connection that calls `is_frozen` whenever the server has been silent for a while, and gives up if so."""

    is_frozen: Callable[[], bool]

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        try:
            return super().wait(self._watching(gen), *arguments, **options)
        except _Frozen:
            self.close()
            raise

    def _watching(self, steps: PQGen[T]) -> PQGen[T]:
        """Pass on psycopg's steps, which it resumes ten times a second even if the socket is ready for nothing."""
        try:
            awaited, quiet_since = next(steps), time.monotonic()
            while True:
                ready = yield awaited
                if ready:
                    quiet_since = time.monotonic()
                elif time.monotonic() - quiet_since > _SECONDS_BETWEEN_PROBES:
                    if self.is_frozen():
                        raise _Frozen("the server answers neither this statement nor a new connection")
                    quiet_since = time.monotonic()
                awaited = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def give_up_when_frozen(engine: Engine) -> None:
    """Make the engine's statements fail once a new connection times out. Until then they may take any time."""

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
