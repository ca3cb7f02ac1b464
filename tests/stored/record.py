"""Keep what this version stores, and what it answers: `python -m tests.stored.record NAME`."""

import hashlib
import json
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import torch
from fastapi.testclient import TestClient

import steadyfit
from steadyfit_app.context import Service
from steadyfit_app.main import create_app
from steadyfit_store.schema import migrate
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_store.tokens import create_token
from steadyfit_worker.job_process import run_attempt
from tests.support.data import blobs, npz
from tests.support.deployment import Api
from tests.support.runs import tiny
from tests.support.servers import Postgres
from tests.support.workers import attempt, claim, drain_here

SPEC = {
    "name": "Größe, «kept»",
    "data": {
        "dataset": "blobs",
        "public_size": 20,
        "validation_size": 10,
        "transforms": [{"kind": "pca", "components": 4}],
    },
    "replicas": {"count": 8},
    "training": {"epochs": 3, "batch_size": 16, "clipping": {"kind": "sample", "max_norm": 1}},
    "privacy": [{"budget": 0.5}, {"protects": "replica", "budget": 1}],
}
OF_AN_EXPERIMENT = ("curves", "eigenvalues", "input-stability", "privatizations", "privacy-curves", "dp-baselines")


@contextmanager
def opened(settings, token=None):
    migrate(settings.database())
    store = Store(settings)
    with closing(store.database), TestClient(create_app(Service(store)), "http://127.0.0.1") as http:
        http.headers.update({"Authorization": f"Bearer {token}"} if token else {})
        yield store, Api(http)


def released_outputs(content, inputs, folder):
    (folder / "release.safetensors").write_bytes(content)
    return steadyfit.load_release(folder / "release.safetensors")(torch.tensor(inputs)).tolist()


def fill(store, api):
    """One of everything, in every state. Gives the paths of those that a test goes on with."""

    def released(path):
        privatization = f"/v1/privatizations/{api.get(f'{path}/privatizations')['items'][0]['id']}"
        return privatization, f"/v1/releases/{api.post(f'{privatization}/releases')['id']}"

    api.upload("blobs", npz(blobs())).raise_for_status()
    api.http.put("/v1/datasets/blobs/ledger", json={"cap": 2}).raise_for_status()
    trained = api.http.post("/v1/experiments", json=SPEC, headers={"Idempotency-Key": "kept"}).headers["location"]
    deleted = api.submit(SPEC)
    network = api.submit(tiny(training={"epochs": 1, "trainable": "head"}, privacy=[{"protects": "replica"}]))
    api.post("/v1/sweeps", {"base": SPEC, "grid": {"training.weight_decay": [0.1, 1e30]}})
    drain_here(store)
    (privatization, release), _ = released(trained), released(deleted)
    api.post(f"{privatization}/audits", {})
    api.post(f"{trained}/privacy-curves", {"budgets": [0.25, 1]})
    api.post(f"{trained}/dp-baselines", {"epochs": 1, "runs": 1})
    drain_here(store)
    api.http.delete(deleted).raise_for_status()

    cancelled, stopped = api.submit(SPEC), attempt(store, claim(store))
    stopped.should_give_way = True
    run_attempt(stopped)
    api.post(f"{cancelled}/cancel", status=200)
    return {
        "trained": trained,
        "network": network,
        "release": release,
        "cancelled": cancelled,
        "queued": api.submit(SPEC),
    }


def answers(api):
    """Of each route that reads what is stored; for a download, its hash."""
    lists = {name: api.get(f"/v1/{name}")["items"] for name in ("experiments", "sweeps", "releases")}
    paths = ["/v1/datasets/blobs", "/v1/datasets/blobs/ledger", *(f"/v1/{name}" for name in lists)]
    for name, parts in [
        ("experiments", (*OF_AN_EXPERIMENT, "replicas")),
        ("sweeps", ("table", "curves")),
        ("releases", ("model",)),
    ]:
        paths += [f"/v1/{name}/{item['id']}/{part}" for item in lists[name] for part in parts]
    for experiment in lists["experiments"]:
        items = api.get(f"/v1/experiments/{experiment['id']}/privatizations")["items"]
        paths += [f"/v1/privatizations/{item['id']}/audits" for item in items]
    return {path: answer(response) for path in paths if (response := api.http.get(path)).is_success}


def answer(response):
    is_json = response.headers["content-type"] == "application/json"
    return response.json() if is_json else hashlib.sha256(response.content).hexdigest()


def record(archive, database_url):
    with tempfile.TemporaryDirectory() as folder:
        home, inputs = Path(folder), blobs()["x_test"][:4].tolist()
        with opened(Settings(home=home, database_url=database_url)) as (store, api):
            paths = fill(store, api)
            outputs = released_outputs(api.http.get(f"{paths['release']}/model").content, inputs, home)
            kept = {"spec": SPEC, "paths": paths, "answers": answers(api), "inputs": inputs, "outputs": outputs}
            with store.database.writing() as session:
                kept["token"] = create_token(session, "for the tests alone", "lab")[1]
        (home / "kept.json").write_text(json.dumps(kept))
        if database_url:
            subprocess.run(["pg_dump", "--no-owner", "--file", home / "database.sql", database_url], check=True)
        with tarfile.open(archive, "x:xz") as tar:
            for name in ("kept.json", "artifacts", "database.sql" if database_url else "steadyfit.db"):
                tar.add(
                    home / name, name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
                )


if __name__ == "__main__":
    record(Path(__file__).with_name(f"{sys.argv[1]}-sqlite.tar.xz"), None)
    with closing(Postgres()) as postgres:
        record(Path(__file__).with_name(f"{sys.argv[1]}-postgres.tar.xz"), postgres.new_database())
