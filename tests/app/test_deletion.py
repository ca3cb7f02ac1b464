from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from steadyfit_store import deletion, jobs
from steadyfit_store.deletion import collect_garbage
from steadyfit_store.scratch import scratch_key, sweep_scratch
from steadyfit_store.sweep_jobs import lock_jobs
from steadyfit_store.tables import Base
from steadyfit_worker.job_process import run_attempt
from steadyfit_worker.memory import requeue_for_more_memory
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.workers import attempt, claim

MINE = digits(data={"dataset": "mine", "public_size": 20, "transforms": [{"kind": "pca", "components": 3}]})


def delete(api, path):
    assert api.http.delete(path).status_code == 204
    assert problem(api.http.get(path), 404)["code"] == problem(api.http.delete(path), 404)["code"] == "not_found"


def files(store):
    return [path for name in ("artifacts", "cache") for path in (store.settings.home / name).rglob("*.safetensors")]


def tables_in_use(store):
    with store.database.reading() as session:
        counts = {name: session.scalar(select(func.count()).select_from(t)) for name, t in Base.metadata.tables.items()}
    return {name for name, count in counts.items() if count} - {"deleted_files", "deleted_datasets"}


def test_deleting_leaves_no_row_and_no_file_but_the_release_and_its_ledger(api, store, privatized, work_here):
    api.upload("mine", npz(blobs()))
    [privatization] = privatized(MINE)
    experiment = f"/v1/experiments/{api.get(privatization)['experiment_id']}"
    release = f"/v1/releases/{api.post(f'{privatization}/releases')['id']}"
    api.post(f"{privatization}/audits", {})
    api.post(f"{experiment}/privacy-curves", {"budgets": [1]})
    work_here()
    ledger, shown, model = (
        api.get("/v1/datasets/mine/ledger"),
        api.get(release),
        api.http.get(f"{release}/model").content,
    )
    assert any("cache" in path.parts for path in files(store))

    refusal = problem(api.http.delete("/v1/datasets/mine"), 409)
    assert (refusal["code"], experiment.rpartition("/")[2] in refusal["detail"]) == ("dataset_in_use", True)
    delete(api, experiment)
    delete(api, "/v1/datasets/mine")
    assert [path.read_bytes() for path in files(store)] == [model]
    assert tables_in_use(store) == {"releases", "ledgers", "public_uses", "jobs", "submissions"}
    assert (api.get(release), api.http.get(f"{release}/model").content) == (shown, model)

    api.upload("mine", npz(blobs()))
    assert api.get("/v1/datasets/mine/ledger") == ledger
    privatized(MINE)
    collect_garbage(store)
    assert any("cache" in path.parts for path in files(store))


@on_sqlite
def test_a_built_in_data_set_stays(api):
    assert problem(api.http.delete("/v1/datasets/digits"), 409)["code"] == "builtin_dataset"


def test_a_backbones_training_data_counts_as_in_use(api):
    images = {
        name: array[:, :, None, None].repeat(8, 2).repeat(8, 3)[:, :3].astype("uint8") if name[0] == "x" else array
        for name, array in blobs().items()
    }
    assert api.upload("public", npz(images)).status_code == 201
    backbone = {"kind": "backbone", "model": "cnn", "image_size": 8, "pretrain": {"dataset": "public"}}
    api.submit(digits(data={"dataset": "digits", "transforms": [backbone]}))
    assert problem(api.http.delete("/v1/datasets/public"), 409)["code"] == "dataset_in_use"


def test_a_release_under_way_is_cancelled_and_gives_its_budget_back(api, store, privatized):
    [privatization] = privatized(digits())
    release = api.post(f"{privatization}/releases")
    running = attempt(store, claim(store))
    running.put_result("model.safetensors", b"written, and never published")
    delete(api, f"/v1/experiments/{api.get(privatization)['experiment_id']}")
    run_attempt(running)
    assert api.get(f"/v1/releases/{release['id']}")["status"] == "cancelled"
    assert (api.get("/v1/datasets/digits/ledger")["spent"], files(store)) == (0, [])


def test_a_sweep_loses_a_deleted_experiment_and_goes_with_its_last(api, store):
    grid = {"base": digits(), "grid": {"seed": [1, 2]}}
    one_by_one, at_once = (api.post("/v1/sweeps", grid) for _ in range(2))
    first, second = (f"/v1/experiments/{member['id']}" for member in one_by_one["experiments"])
    delete(api, first)
    assert [row["seed"] for row in api.get(f"/v1/sweeps/{one_by_one['id']}/table")["items"]] == [2]
    delete(api, second)
    assert [sweep["id"] for sweep in api.get("/v1/sweeps")["items"]] == [at_once["id"]]
    delete(api, f"/v1/sweeps/{at_once['id']}")
    assert tables_in_use(store) == set()


def test_files_that_a_crash_or_a_late_job_left_are_removed_by_a_worker(api, store):
    api.submit(digits())
    late = attempt(store, claim(store))
    late.put_result("replicas.safetensors", b"before")
    with store.database.writing() as session:
        deletion.delete_experiments(session, [late.claim.owner_id])
    collect_garbage(store)
    assert files(store) == []

    late.put_scratch("checkpoint", b"after")
    store.artifacts.put(f"{late.claim.owner_id}/replicas.safetensors", b"after")
    with store.database.writing() as session:
        deletion.mark_files_again(session, late.claim)
    collect_garbage(store)
    assert files(store) == []


def test_scratch_files_stay_while_their_attempt_runs_or_if_they_are_another_databases(api, store):
    path = api.submit(digits())
    running = attempt(store, claim(store))
    own = running.put_scratch("unpublished", b"")
    foreign = own.replace(running.claim.owner_id, "0123abcd")
    store.artifacts.put(foreign, b"")
    store.artifacts.put(scratch_key(running.claim, "half.partial").replace("/", "/."), b"")
    sweep_scratch(store)
    assert len(store.artifacts.keys("scratch")) == 3
    api.post(f"{path}/cancel", status=200)
    sweep_scratch(store)
    assert store.artifacts.keys("scratch") == [foreign]


@pytest.mark.parametrize("request_for", ["privatizations", "dp-baselines", "cancel", "retry"])
def test_a_request_that_races_a_deletion_leaves_no_orphan(api, store, privatized, request_for):
    [privatization] = privatized(digits(training={"epochs": 1}))
    path = f"/v1/experiments/{api.get(privatization)['experiment_id']}"
    with ThreadPoolExecutor(6) as pool:
        answers = [pool.submit(api.http.post, f"{path}/{request_for}", json={}) for _ in range(4)]
        answers += [pool.submit(api.http.delete, path) for _ in range(2)]
        answers += [pool.submit(api.http.post, f"{path}/{request_for}", json={}) for _ in range(6)]
    assert {answer.result().status_code for answer in answers} <= {202, 204, 404, 409}
    assert tables_in_use(store) == set()


@pytest.mark.parametrize("request_for", ["cancel", "retry"])
def test_a_sweep_that_is_deleted_while_a_request_waits_for_its_jobs_is_not_found(api, monkeypatch, request_for):
    sweep = api.post("/v1/sweeps", {"base": digits(), "grid": {"seed": [1]}})

    def delete_first(session, ids):
        deletion.delete_experiments(session, [sweep["experiments"][0]["id"]])
        return lock_jobs(session, ids)

    monkeypatch.setattr("steadyfit_app.sweeps.routes.lock_jobs", delete_first)
    assert problem(api.http.post(f"/v1/sweeps/{sweep['id']}/{request_for}"), 404)["code"] == "not_found"


def test_a_job_that_outgrows_its_worker_after_its_deletion_has_lost_its_claim(api, store):
    path, claimed = api.submit(digits()), claim(store)
    delete(api, path)
    with pytest.raises(jobs.ClaimLost), store.database.writing() as session:
        requeue_for_more_memory(session, claimed, 10**12, "It grew")


@on_sqlite
def test_a_file_that_a_job_writes_while_its_folder_is_being_removed_goes_too(api, store, monkeypatch):
    path, claimed, discard = api.submit(digits()), claim(store), store.artifacts.discard
    late = store.artifacts.root / claimed.owner_id / "late"

    def discard_then_write(key):
        monkeypatch.undo()
        discard(key)
        late.parent.mkdir()
        late.touch()
        with store.database.writing() as session:
            deletion.mark_files_again(session, claimed)

    monkeypatch.setattr(store.artifacts, "discard", discard_then_write)
    delete(api, path)
    assert store.artifacts.discard == discard
    assert not late.exists()
