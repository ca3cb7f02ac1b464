"""The API in this process, on settings of a test's own."""

from contextlib import closing, contextmanager
from functools import cache

from fastapi.testclient import TestClient

from steadyfit_app.context import Service
from steadyfit_app.main import create_app
from steadyfit_store.store import Store
from tests.support.data import blobs, digits, npz
from tests.support.deployment import Api
from tests.support.workers import drain_here


@cache
def _router():
    return create_app(None).router


def app_for(store):
    """A new app, with its own state and middleware. Routes hold neither and are slow to prepare, so they are shared."""
    app = create_app(Service(store))
    app.router = _router()
    return app


@contextmanager
def serving(settings):
    """Gives the API and its store."""
    store = Store(settings)
    with closing(store.database), TestClient(app_for(store), "http://127.0.0.1") as http:
        yield Api(http), store


def release_from(api, store, experiment):
    """The path of a release, which has been made."""
    [privatization] = api.get(f"{experiment}/privatizations")["items"]
    release = api.post(f"/v1/privatizations/{privatization['id']}/releases")
    drain_here(store)
    return f"/v1/releases/{release['id']}"


def fill(api, store):
    """Upload `mine`, train on it and release. Gives the experiment's path and the release's."""
    assert api.upload("mine", npz(blobs())).status_code == 201
    experiment = api.submit(digits(data={"dataset": "mine"}))
    drain_here(store)
    return experiment, release_from(api, store, experiment)
