"""The API in this process, on each database. Jobs run in real job processes when a test calls `work`."""

import pytest
from fastapi.testclient import TestClient

from steadyfit_app.context import Service
from steadyfit_app.main import create_app
from steadyfit_worker.supervisor import Supervisor
from tests.support.deployment import Api


@pytest.fixture
def api(store):
    with TestClient(create_app(Service(store))) as http:
        yield Api(http)


@pytest.fixture
def work(store):
    return Supervisor(store).drain
