"""What a route is handed: the deployment that it serves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from steadyfit_store.store import Store


@dataclass(frozen=True)
class Service:
    store: Store
    wake: Callable[[], None]


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
