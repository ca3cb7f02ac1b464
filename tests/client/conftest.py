"""One real service, with its worker, for all the tests of the client and its commands."""

import socket
from contextlib import closing
from functools import partial

import pytest

import steadyfit
from tests.client.support import SWEEP, command
from tests.support.deployment import Deployment


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("service"))) as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture(scope="session")
def client(service):
    with steadyfit.Client(service.url) as client:
        yield client


@pytest.fixture(scope="session")
def sweep(client):
    """It has succeeded. No test changes it."""
    return client.wait(client.submit(SWEEP))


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
