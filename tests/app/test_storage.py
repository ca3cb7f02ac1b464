"""The API and the workers, where the artifacts are shared through a bucket, away, or have no room."""

import hashlib
import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.numpy

from steadyfit_store.schema import migrate
from steadyfit_store.settings import Settings
from steadyfit_store.store import Store
from steadyfit_worker.job_process import run_attempt
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.s3 import aim_at
from tests.support.servers import free_port
from tests.support.service import fill, release_from, serving
from tests.support.workers import attempt, claim, drain_here, live_worker


@pytest.fixture
def settings(store):
    return store.settings


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
def test_machines_that_share_only_a_database_and_a_bucket(s3, postgres, tmp_path):
    shared = {"database_url": postgres.new_database(), "artifacts_url": s3.new_url()}
    front, *backs = (Settings(home=tmp_path / name, **shared) for name in ("api", "first", "second"))
    migrate(front.database())
    first, second = map(Store, backs)
    images = blobs(rows=40, features=64)
    images |= {name: (images[name] * 20 + 128).astype("uint8").reshape(-1, 8, 8) for name in ("x_train", "x_test")}
    training = {"epochs": 2, "learning_rate": 0.02}
    spec = {"data": {"dataset": "mine"}, "model": {"kind": "cnn"}, "replicas": {"count": 8}, "training": training}

    with serving(front) as (api, _), closing(first.database), closing(second.database):
        assert api.upload("mine", npz(images)).status_code == 201
        experiment = api.submit(spec | {"privacy": [{"draws": 2}]})
        machines, kinds = [(first, live_worker(first, "first")), (second, live_worker(second, "second"))], []
        while claimed := claim(*machines[0]):
            run_attempt(attempt(machines[0][0], claimed, machines[0][1]))
            kinds.append(claimed.kind)
            machines.reverse()
        assert api.get(experiment)["status"] == "succeeded", api.get(experiment)["error"]
        assert kinds[:3] == ["train", "shard", "shard"]

        replicas = api.http.get(f"{experiment}/replicas")
        assert int(replicas.headers["content-length"]) == len(replicas.content)
        assert len(safetensors.numpy.load(replicas.content)["parameters"]) == 8
        release = release_from(api, second, experiment)
        for path in (experiment, "/v1/datasets/mine"):
            assert api.http.delete(path).status_code == 204
        assert hashlib.sha256(api.http.get(f"{release}/model").content).hexdigest() == api.get(release)["model_sha256"]

    [key] = s3.keys(shared["artifacts_url"])
    assert key.startswith(release.removeprefix("/v1/releases/"))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@on_sqlite
def test_a_download_can_be_resumed(settings):
    with serving(settings) as (api, store):
        path = f"{fill(api, store)[1]}/model"
        whole = api.http.get(path).content
        for asked, first, last in [("100-", 100, len(whole) - 1), ("0-0", 0, 0), ("5-99999999", 5, len(whole) - 1)]:
            part = api.http.get(path, headers={"Range": f"bytes={asked}"})
            assert (part.status_code, part.content) == (206, whole[first : last + 1])
            assert part.headers["content-range"] == f"bytes {first}-{last}/{len(whole)}"
        for ignored in ("bytes=9-2", "bytes=99999999-", "bytes=0-1,4-5"):
            assert api.http.get(path, headers={"Range": ignored}).content == whole


@on_sqlite
@pytest.mark.slow
def test_storage_that_is_away_or_refuses_is_a_503_and_spends_nothing(settings, monkeypatch):
    with serving(settings) as (api, store):
        experiment, release = fill(api, store)
        ledger = api.get("/v1/datasets/mine/ledger")
    for endpoint, code in [
        (f"http://127.0.0.1:{free_port()}", "storage_unavailable"),
        ("127.0.0.1", "storage_refused"),
    ]:
        aim_at(endpoint, monkeypatch)
        with serving(Settings(home=settings.home, artifacts_url="s3://bucket")) as (api, _):
            for response in [
                api.upload("other", npz(blobs())),
                api.http.get(f"{experiment}/replicas"),
                api.http.get(f"{release}/model"),
                api.http.post(f"{experiment}/privatizations", json={}),
                api.http.post(
                    f"/v1/privatizations/{api.get(f'{experiment}/privatizations')['items'][0]['id']}/releases"
                ),
            ]:
                assert problem(response, 503)["code"] == code
            assert api.get("/v1/datasets/mine/ledger") == ledger
            assert api.http.delete(api.submit(digits())).status_code == 204


@on_sqlite
def test_a_full_disk_refuses_an_upload_and_fails_a_job(settings, monkeypatch):
    with serving(settings) as (api, store):
        usage = shutil.disk_usage(settings.home)
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
            assert problem(api.upload("mine", npz(blobs())), 507)["code"] == "disk_full"
            experiment = api.submit(digits())
            drain_here(store)
        assert api.get(experiment)["error"]["code"] == "disk_full"
        assert api.upload("mine", npz(blobs())).status_code == 201


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@on_sqlite
def test_an_upload_that_the_temporary_folder_has_no_room_for_is_a_507(settings, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("w+b"))  # noqa: SIM115
    with serving(settings) as (api, _):
        refusal = problem(api.upload("mine", os.urandom(2**21)), 507)
    assert (refusal["code"], "TMPDIR" in refusal["detail"]) == ("disk_full", True)
