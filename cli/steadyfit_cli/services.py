"""Start the API, a worker or a migration from the environment's settings."""

import gc
import logging
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import uvicorn
from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from steadyfit.base.errors import SteadyfitError
from steadyfit_app.access import is_loopback
from steadyfit_app.context import Service
from steadyfit_app.main import create_app
from steadyfit_app.request_log import is_not_a_duplicate
from steadyfit_cli.errors import quoted
from steadyfit_store.logs import configure_logs
from steadyfit_store.schema import migrate, rebuild_stale_copies, require_current
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store, open_artifacts
from steadyfit_store.tokens import any_created
from steadyfit_worker.embedded import embedded_worker

log = logging.getLogger(__name__)


class StartError(SteadyfitError):
    """The settings or the machine do not let this start."""


class _Server(uvicorn.Server):
    """uvicorn's server, which also tells the event streams when it is shutting down."""

    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(create_app(service), timeout_graceful_shutdown=5, log_config=None, access_log=False)
        super().__init__(config)
        logging.getLogger("uvicorn.error").addFilter(is_not_a_duplicate)
        self._service = service

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # going through all that was imported would hold up every few requests for 0.15 s

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.closing.set()
        await super().shutdown(sockets)


def serve(host: str, port: int) -> None:
    """Serve the API until a signal comes. Without a broker, also migrate the database and run a worker."""
    with ExitStack() as stack:
        settings, is_local = _settings(), is_loopback(host)
        if not (is_local or settings.broker_url):  # a lab's API may start first, and then refuses all until it has one
            _require_a_token(host)
        listener = stack.enter_context(_listen(host, port))
        configure_logs()
        # uvicorn raises the signal again once it has stopped. As an exception, it lets the worker stop too.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        _require_artifacts(settings)
        if settings.broker_url:
            from steadyfit_worker.broker import Broker  # Celery takes memory that the embedded service can spare

            service = Service(_open_store(settings), Broker(settings.broker_url).wake, is_local)
            with _reaching_the_database():  # a version with no new revision can start without `steadyfit migrate`
                rebuild_stale_copies(service.store.database)
        else:
            upgrade()
            service = Service(_open_store(settings), is_on_loopback=is_local)
            stack.enter_context(embedded_worker(settings))
        address = f"[{host}]" if ":" in host else host
        log.info("steadyfit keeps its files in %s", settings.home)
        log.info("Web pages: http://%s:%d/ui, and Swagger UI at /docs", address, port)
        _Server(service).run([listener])


def work() -> None:
    """Run a worker of the lab deployment until a signal comes."""
    from steadyfit_worker.broker import Broker
    from steadyfit_worker.lab import run_lab_worker

    settings = _settings()
    if not settings.broker_url:
        raise StartError(
            "A worker needs STEADYFIT_BROKER_URL, such as redis://127.0.0.1:6379/0. Without a broker, "
            "`steadyfit serve` runs its own worker."
        )
    configure_logs()
    _require_artifacts(settings)
    run_lab_worker(_open_store(settings, is_worker=True), Broker(settings.broker_url))


def upgrade() -> None:
    """Bring the database up to this version."""
    with _reaching_the_database():
        migrate(_settings().database())


@contextmanager
def transaction() -> Iterator[Session]:
    """Open a transaction for a command. An embedded database is created or upgraded first, as `serve` would."""
    settings = _settings()
    if not settings.broker_url:
        upgrade()
    with closing(_open_store(settings).database) as database, _reaching_the_database(), database.writing() as session:
        yield session


def _require_a_token(host: str) -> None:
    with transaction() as session:
        if not any_created(session):
            raise StartError(
                f"With no token, steadyfit listens on loopback only, and {host!r} is not that. Run `steadyfit token "
                "create` first, or use 127.0.0.1."
            )


def _require_artifacts(settings: Settings) -> None:
    settings.under_home("")  # or the artifacts' folder would make the home, and leave it open to all
    open_artifacts(settings).require_access()


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as failure:
        faults = [f"STEADYFIT_{str(error['loc'][0]).upper()}: {error['msg']}" for error in failure.errors()]
        raise StartError("\n".join(faults)) from None


def _open_store(settings: Settings, *, is_worker: bool = False) -> Store:
    store = Store(settings, is_worker=is_worker)
    with _reaching_the_database():
        require_current(store.database)
    return store


@contextmanager
def _reaching_the_database() -> Iterator[None]:
    """Turn a database error within the block into a `StartError` that names the setting to check."""
    try:
        yield
    except DBAPIError as error:
        raise StartError(
            f"Cannot use the database. Check STEADYFIT_DATABASE_URL. It said: {quoted(error.orig)}"
        ) from None


def _listen(host: str, port: int) -> socket.socket:
    """Take the port before anything else starts, so that a second `serve` fails at once."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise StartError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
    # Connections inherit it. Without it, each answer on a kept-alive one waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
