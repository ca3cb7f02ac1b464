import pytest
from sqlalchemy import update

import steadyfit
from steadyfit_app import limits
from steadyfit_store import deletion, jobs, uploads
from steadyfit_store.deletion import collect_garbage
from steadyfit_store.schema import migrate
from steadyfit_store.settings import Settings
from steadyfit_store.tables import DeletedFilesRow
from steadyfit_worker.job_process import run_attempt
from tests.app.test_deletion import tables_in_use
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import assert_same_results, problem
from tests.support.service import serving
from tests.support.tables import as_tar, as_zip, pictures
from tests.support.workers import attempt, claim, drain_here

ARCHIVE = as_zip(pictures())
MINE = digits(data={"dataset": "mine"})


def stored(store):
    return [path for path in store.artifacts.root.rglob("*") if path.is_file()]


def test_an_archive_is_decoded_by_a_job_and_can_then_be_used(api, store, work, work_here, tmp_path):
    response = api.upload("mine", ARCHIVE, test_file=as_tar(pictures(3, seed=1)))
    assert (response.status_code, response.json()["status"], response.json()["sha256"]) == (202, "queued", None)
    assert response.json() in api.get("/v1/datasets")["items"]
    assert "not decoded yet" in problem(api.http.post("/v1/experiments", json=MINE), 422)["detail"]
    assert problem(api.http.get("/v1/datasets/mine/ledger"), 409)["code"] == "not_decoded"
    assert problem(api.upload("mine", ARCHIVE), 409)["code"] == "name_taken"
    work()
    facts = {"status": "succeeded", "train_rows": 20, "test_rows": 6, "shape": [3, 6, 8], "labels": ["blåt", "rot"]}
    assert facts.items() <= api.get(response.headers["location"]).items()
    collect_garbage(store)
    assert [path.suffix for path in stored(store)] == [".safetensors"]

    experiment = api.submit(MINE)
    work_here()
    (tmp_path / "train.zip").write_bytes(ARCHIVE)
    (tmp_path / "test.tgz").write_bytes(as_tar(pictures(3, seed=1)))
    local = {"dataset": tmp_path / "train.zip", "read": {"test_file": tmp_path / "test.tgz"}}
    assert_same_results(api.results(experiment), steadyfit.run(digits(data=local)))
    assert api.get(experiment)["summary"]["accuracy"] == 1
    for path in (experiment, "/v1/datasets/mine"):
        assert api.http.delete(path).status_code == 204
    assert (stored(store), tables_in_use(store)) == ([], set())


def test_a_broken_image_fails_the_upload_whose_files_go_and_whose_name_is_free(api, store, work_here):
    assert api.upload("mine", as_zip(pictures() | {"rot/3.png": b"<html>"})).status_code == 202
    work_here()
    failed = api.get("/v1/datasets/mine")
    assert (failed["status"], failed["error"]["code"]) == ("failed", "invalid_dataset")
    assert "'rot/3.png'" in failed["error"]["detail"]
    assert "could not be decoded" in problem(api.http.post("/v1/experiments", json=MINE), 422)["detail"]
    collect_garbage(store)
    assert stored(store) == []
    assert api.upload("mine", ARCHIVE).json()["status"] == "queued"


@on_sqlite
def test_what_the_listing_shows_is_refused_at_once(api, store, monkeypatch):
    assert "leads out" in problem(api.upload("mine", as_zip(pictures() | {"../up.png": b""})), 422)["detail"]
    assert "only for tables" in problem(api.upload("mine", ARCHIVE, person="1"), 422)["detail"]
    monkeypatch.setattr(limits, "QUEUED_JOBS", 0)
    problem(api.upload("mine", ARCHIVE), 429)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    assert "limit of 1,000" in problem(api.upload("mine", ARCHIVE), 422)["detail"]
    assert (stored(store), tables_in_use(store)) == ([], set())


@on_sqlite
def test_the_same_request_with_the_same_key_queues_nothing_more(api, store, work_here):
    def send(content):
        return api.http.post(
            "/v1/datasets", data={"name": "a"}, files={"file": content}, headers={"Idempotency-Key": "k"}
        )

    assert [send(ARCHIVE).status_code for _ in range(2)] == [202, 202]
    assert problem(send(as_zip(pictures(4))), 422)["code"] == "idempotency_key_reused"
    assert (len(stored(store)), work_here()) == (1, ["decode"])


def test_an_archive_can_be_deleted_while_its_job_runs(api, store):
    api.upload("mine", ARCHIVE)
    running = attempt(store, claim(store))
    assert api.get("/v1/datasets/mine")["progress"]["done"] == 0
    assert api.http.delete("/v1/datasets/mine").status_code == 204
    run_attempt(running)
    store.artifacts.put(f"{running.claim.owner_id}/late.safetensors", b"late")
    with store.database.writing() as session:
        deletion.mark_files_again(session, running.claim)
    collect_garbage(store)
    assert (stored(store), tables_in_use(store)) == ([], set())


@on_sqlite
def test_a_job_that_is_lost_finds_its_archive_again(api, store, work_here):
    api.upload("mine", ARCHIVE)
    lost = claim(store)
    with store.database.writing() as session:
        jobs.crash(session, lost, "it was killed")
    collect_garbage(store)
    work_here()
    assert api.get("/v1/datasets/mine")["status"] == "succeeded"


@pytest.mark.parametrize("content", [ARCHIVE, npz(blobs())], ids=["archive", "arrays"])
def test_the_files_of_an_upload_that_was_cut_short_go_after_a_day(api, store, content, monkeypatch):
    def full(*_):
        raise OSError(28, "No room")

    with monkeypatch.context() as broken:  # neither the row nor the cleaning up comes about, as after a kill
        broken.setattr(uploads, "_take_name", full)
        broken.setattr(store.artifacts, "discard", full)
        problem(api.upload("lost", content), 507)
    [file] = stored(store)
    file.with_name(f".{file.name}.0123.partial").write_bytes(b"half")
    assert api.upload("kept", npz(blobs())).status_code == 201
    collect_garbage(store)
    assert len(stored(store)) == 3  # it may still be under way
    with store.database.writing() as session:
        earlier = DeletedFilesRow.not_before - uploads.ABANDONED_AFTER_SECONDS
        session.execute(update(DeletedFilesRow).values(not_before=earlier))
    collect_garbage(store)
    [kept] = stored(store)
    assert kept != file


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
def test_archives_reach_a_worker_through_a_bucket(s3, tmp_path):
    settings = Settings(home=tmp_path, artifacts_url=s3.new_url())
    migrate(settings.database())
    with serving(settings) as (api, store):
        api.upload("mine", as_tar(pictures()), test_file=as_zip(pictures(3, seed=1)))
        drain_here(store)
        collect_garbage(store)
        assert (api.get("/v1/datasets/mine")["test_rows"], store.artifacts.keys("archives")) == (6, [])
