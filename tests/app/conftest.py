"""The API in this process, on each database. Jobs run in real job processes when a test calls `work`."""

import threading
from functools import partial

import pytest
from fastapi.testclient import TestClient

from steadyfit_worker.supervisor import Supervisor
from tests.support.deployment import Api
from tests.support.service import app_for
from tests.support.workers import WORKER, drain_here


@pytest.fixture
def api(store):
    with TestClient(app_for(store), "http://127.0.0.1") as http:
        yield Api(http)


@pytest.fixture
def work(store):
    return Supervisor(store, WORKER, threading.Event()).drain


@pytest.fixture
def work_here(store):
    """Runs the jobs in this process, which is quicker where no job process is the subject."""
    return partial(drain_here, store)


@pytest.fixture
def privatized(api, work_here):
    """Gives the paths of a spec's privatizations."""

    def run(spec):
        path = api.submit(spec)
        work_here()
        return [f"/v1/privatizations/{item['id']}" for item in api.get(f"{path}/privatizations")["items"]]

    return run
