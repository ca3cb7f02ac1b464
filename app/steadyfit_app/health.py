"""The route that tells a load balancer or a container runtime whether the API is ready."""

from typing import Literal

from fastapi import APIRouter
from sqlalchemy import select

import steadyfit
from steadyfit.base.frozen import FrozenModel
from steadyfit_app.context import TheService

router = APIRouter(tags=["service"])


class Health(FrozenModel):
    """The service is ready."""

    status: Literal["ok"]
    """Always `ok`: a service that is not ready answers 503."""
    version: str
    """The version of steadyfit."""


@router.get("/health")
def check_health(service: TheService) -> Health:
    """Whether the API can reach its database. It says nothing about the workers."""
    with service.store.database.reading() as session:
        session.execute(select(1))
    return Health(status="ok", version=steadyfit.__version__)
