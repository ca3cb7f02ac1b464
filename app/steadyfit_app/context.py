"""What a route is handed: the deployment that it serves."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from steadyfit_store.store import Store

# An upload holds one of the API's 40 threads until it has been read, which may take minutes.
_UPLOADS_AT_ONCE = 16


@dataclass(frozen=True)
class Service:
    """The store, the way to wake workers and the state of the server, which all routes share."""

    store: Store
    wake: Callable[[], None] = lambda: None
    """Tells a worker that a job has been queued. Workers that poll need no telling."""
    is_on_loopback: bool = True
    """Whether only this machine can reach it. If so, it is open until the first token is created."""
    closing: threading.Event = field(default_factory=threading.Event)
    """Set when the server starts to shut down, so that event streams end."""
    uploading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_UPLOADS_AT_ONCE))


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
