"""Start the API, a worker or a migration from the environment's settings."""

import ipaddress
import logging
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import uvicorn
from pydantic import ValidationError
from sqlalchemy.exc import DBAPIError

from steadyfit.errors import SteadyfitError
from steadyfit_app.context import Service
from steadyfit_app.main import create_app
from steadyfit_store.schema import migrate, require_current
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_worker.broker import Broker
from steadyfit_worker.embedded import embedded_worker
from steadyfit_worker.lab import run_lab_worker


class StartError(SteadyfitError):
    """The settings or the machine do not let this start."""


class _Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        super().__init__(uvicorn.Config(create_app(service), timeout_graceful_shutdown=5))
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.closing.set()
        await super().shutdown(sockets)


def serve(host: str, port: int, *, loopback_only: bool) -> None:
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port, loopback_only))
        settings = _settings()
        logging.basicConfig(format="%(levelname)s: %(name)s: %(message)s")
        logging.getLogger("steadyfit_worker").setLevel(logging.INFO)
        # uvicorn raises the signal again once it has stopped. As an exception, it lets the worker stop too.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if settings.broker_url:
            service = Service(_open_store(settings), wake=Broker(settings.broker_url).wake)
        else:
            upgrade()
            service = Service(_open_store(settings))
            stack.enter_context(embedded_worker(service.store))
        address = f"[{host}]" if ":" in host else host
        print(
            f"steadyfit keeps its files in {settings.home}\nSwagger UI: http://{address}:{port}/docs",
            flush=True,
        )
        _Server(service).run([listener])


def work() -> None:
    settings = _settings()
    if not settings.broker_url:
        raise StartError(
            "A worker needs STEADYFIT_BROKER_URL, such as redis://127.0.0.1:6379/0. Without a broker, "
            "`steadyfit serve` runs its own worker."
        )
    run_lab_worker(_open_store(settings), Broker(settings.broker_url))


def upgrade() -> None:
    with _reaching_the_database():
        migrate(_settings().database())


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as failure:
        faults = [f"STEADYFIT_{str(error['loc'][0]).upper()}: {error['msg']}" for error in failure.errors()]
        raise StartError("\n".join(faults)) from None


def _open_store(settings: Settings) -> Store:
    store = Store(settings)
    with _reaching_the_database():
        require_current(store.database)
    return store


@contextmanager
def _reaching_the_database() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise StartError(f"Cannot use the database. Check STEADYFIT_DATABASE_URL. It said: {error.orig}") from None


def _listen(host: str, port: int, loopback_only: bool) -> socket.socket:
    """Take the port before anything else starts, so that a second `serve` fails at once."""
    if loopback_only and not _is_loopback(host):
        raise StartError(
            f"steadyfit has no access control, so it listens on loopback only, and {host!r} is not that. "
            f"Use 127.0.0.1, and reach it from elsewhere through `ssh -L {port}:127.0.0.1:{port}`."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise StartError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
