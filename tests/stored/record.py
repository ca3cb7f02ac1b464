"""Keep what this version stores, and what it answers: `OMP_NUM_THREADS=1 python -m tests.stored.record NAME`."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from fastapi.testclient import TestClient
from PIL import Image

import steadyfit
from steadyfit.spec.factories import using_factory
from steadyfit_app.context import Service
from steadyfit_app.main import create_app
from steadyfit_store.schema import migrate
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_store.tokens import create_token
from steadyfit_worker.job_process import run_attempt
from tests.support.data import blobs, npz
from tests.support.deployment import Api
from tests.support.own_models import Mlp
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
    with (
        using_factory(Mlp),
        closing(store.database),
        TestClient(create_app(Service(store)), "http://127.0.0.1") as http,
    ):
        http.headers.update({"Authorization": f"Bearer {token}"} if token else {})
        yield store, Api(http)


def released_outputs(api, path, inputs, folder):
    (folder / "release.safetensors").write_bytes(api.http.get(f"{path}/model").content)
    return steadyfit.load_release(folder / "release.safetensors", model=Mlp)(inputs).tolist()


def upload_visits(api, name):
    rows = [
        f"p{n // 2},{'' if n % 9 == 0 else 30 + n * 7 % 41},{'ÄBC'[n % 3]},{'yn'[n * n % 5 % 2]}" for n in range(80)
    ]
    fields, table = {"name": name, "label": "ill", "person": "who"}, "\n".join(["who,age,ward,ill", *rows])
    api.http.post("/v1/datasets", data=fields, files={"file": ("visits.csv", table.encode())}).raise_for_status()


def upload_pictures(api):
    pixels = np.random.default_rng(0).integers(256, size=(20, 6, 6, 3), dtype=np.uint8)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        for number, each in enumerate(pixels):
            with files.open(f"class {number % 2}/{number}.png", "w") as file:
                Image.fromarray(each).save(file, "png")
    api.upload("pictures", archive.getvalue()).raise_for_status()
    return pixels[:2].tolist()


def fill(store, api):
    """One of everything, in every state. Gives the paths that a test goes on with, and each release's inputs."""

    def released(path):
        privatization = f"/v1/privatizations/{api.get(f'{path}/privatizations')['items'][0]['id']}"
        return privatization, f"/v1/releases/{api.post(f'{privatization}/releases')['id']}"

    api.upload("blobs", npz(blobs())).raise_for_status()
    api.http.put("/v1/datasets/blobs/ledger", json={"cap": 2}).raise_for_status()
    trained = api.http.post("/v1/experiments", json=SPEC, headers={"Idempotency-Key": "kept"}).headers["location"]
    deleted = api.submit(SPEC)
    network = api.submit(tiny(training={"epochs": 1, "trainable": "head"}, privacy=[{"protects": "replica"}]))
    upload_visits(api, "visits")
    pixels, briefly = upload_pictures(api), {"training": {"epochs": 1}, "replicas": {"count": 8}}
    drain_here(store)
    table = api.submit({"data": {"dataset": "visits"}, "model": {"kind": "custom", "name": "mlp"}, **briefly})
    images = api.submit({"data": {"dataset": "pictures"}, **briefly})
    api.http.patch(table, json={"name": "renamed", "tags": ["a tag"], "notes": "Two\nlines"}).raise_for_status()
    api.post("/v1/sweeps", {"base": SPEC, "grid": {"training.weight_decay": [0.1, 1e30]}})
    drain_here(store)
    (privatization, release), _ = released(trained), released(deleted)
    inputs = {
        release: blobs()["x_test"][:4].tolist(),
        released(table)[1]: [{"age": 44, "ward": "Ä"}, {"age": None, "ward": "C"}],
        released(images)[1]: pixels,
    }
    api.post(f"{privatization}/audits", {})
    api.post(f"{trained}/privacy-curves", {"budgets": [0.25, 1]})
    api.post(f"{trained}/dp-baselines", {"epochs": 1, "runs": 1})
    drain_here(store)
    api.http.delete(deleted).raise_for_status()

    cancelled, stopped = api.submit(SPEC), attempt(store, claim(store))
    stopped.should_yield = True
    run_attempt(stopped)
    api.post(f"{cancelled}/cancel", status=200)
    return {
        "trained": trained,
        "network": network,
        "table": table,
        "images": images,
        "cancelled": cancelled,
        "queued": api.submit(SPEC),
    }, inputs


def answers(api):
    """Of each route that reads what is stored; for a download, its hash."""
    lists = {name: api.get(f"/v1/{name}")["items"] for name in ("experiments", "sweeps", "releases")}
    paths = [f"/v1/datasets/{name}{part}" for name in ("blobs", "visits", "pictures") for part in ("", "/ledger")]
    paths += [*(f"/v1/{name}" for name in lists), "/v1/experiments?filter=tags=a tag&sort=-summary.accuracy"]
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
        home = Path(folder)
        with opened(Settings(home=home, database_url=database_url)) as (store, api):
            paths, inputs = fill(store, api)
            outputs = {path: released_outputs(api, path, own, home) for path, own in inputs.items()}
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
    if torch.get_num_threads() > 1:
        sys.exit("Set OMP_NUM_THREADS=1, or the jobs are pinned to more threads than a test's worker has.")
    record(Path(__file__).with_name(f"{sys.argv[1]}-sqlite.tar.xz"), None)
    with closing(Postgres()) as postgres:
        record(Path(__file__).with_name(f"{sys.argv[1]}-postgres.tar.xz"), postgres.new_database())
