"""One real service, with its worker, for all the tests of the client and its commands."""

import socket
from contextlib import closing
from functools import partial

import pytest

import steadyfit
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_store.tokens import create_token
from tests.client.support import SWEEP, command
from tests.support.deployment import Deployment


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("service"))) as deployment:
        deployment.serve()
        with closing(Store(Settings(home=deployment.home)).database) as database, database.writing() as session:
            deployment.tokens = {scope: create_token(session, scope, scope)[1] for scope in ("lab", "release")}
        deployment.api.http.headers["Authorization"] = f"Bearer {deployment.tokens['lab']}"
        yield deployment


@pytest.fixture(autouse=True)
def _with_a_token(request, monkeypatch):
    if "service" in request.fixturenames:
        monkeypatch.setenv("STEADYFIT_TOKEN", request.getfixturevalue("service").tokens["lab"])


@pytest.fixture(scope="session")
def client(service):
    with steadyfit.Client(service.url, service.tokens["lab"]) as client:
        yield client


@pytest.fixture(scope="session")
def sweep(client):
    """It has succeeded. No test changes it."""
    return client.wait(client.submit(SWEEP))


@pytest.fixture(scope="session")
def release(client, sweep):
    return client.wait(client.release(sweep.experiments[0].id))


@pytest.fixture
def cli(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(command, service.url)


@pytest.fixture
def nowhere():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
