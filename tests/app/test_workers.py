"""Which worker takes which job, in which order, and what the API says of it."""

import itertools
from types import SimpleNamespace

import pytest
import torch
from sqlalchemy import select

from steadyfit.base.gpus import Gpu
from steadyfit_store import jobs, scheduling
from steadyfit_store.tables import JobRow
from steadyfit_store.workers import announce, can_take, live_workers, suits
from steadyfit_worker.job_process import run_attempt
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.workers import WORKER, attempt, claim, drain_here, live_worker


def charge(store, claimed, seconds):
    with store.database.writing() as session:
        assert scheduling.charge(session, claimed, seconds)


def hand_back(store, claimed):
    with store.database.writing() as session:
        jobs.requeue(session, claimed)


def test_live_workers_are_listed_with_their_devices_and_jobs(api, store):
    gpu = live_worker(store, "gpu", device="cuda", device_name="a GPU", threads=8)
    with store.database.writing() as session:
        announce(session, WORKER, -1)
    api.submit(digits())
    claimed = claim(store, gpu)
    [listed] = api.get("/v1/workers")["items"]
    assert (listed["name"], listed["device"], listed["device_name"], listed["threads"]) == ("gpu", "cuda", "a GPU", 8)
    assert listed["jobs"] == [{"kind": "train", "experiment_id": claimed.experiment_id}]


def test_the_first_claim_pins_device_and_threads_for_all_of_an_experiments_jobs(api, store):
    path = api.submit(digits())
    hand_back(store, claim(store, live_worker(store, "first", threads=4)))
    assert claim(store, live_worker(store, "fewer", threads=2)) is None
    assert claim(store, live_worker(store, "gpu", device="cuda", threads=4)) is None
    for able in (live_worker(store, "more", threads=8), live_worker(store, "embedded", threads=1, any_threads=True)):
        claimed = claim(store, able)
        assert claimed.threads == 4
        hand_back(store, claimed)
    with store.database.writing() as session:
        jobs.enqueue_later(session, "audit", "later", path.rpartition("/")[2])
        assert session.execute(select(JobRow.device, JobRow.threads)).all() == [("cpu", 4)] * 3


def test_the_rule_for_who_can_take_a_job_is_the_same_in_sql_and_in_python(store):
    kinds = itertools.product(("cpu", "cuda"), (1, 4), (False, True))
    workers = [
        live_worker(store, str(n), device=device, threads=threads, any_threads=is_embedded, memory=100)
        for n, (device, threads, is_embedded) in enumerate(kinds)
    ]
    with store.database.writing() as session:
        demands = itertools.product((None, "cpu", "cuda"), (None, 1, 4, 5), (0, 100, 101))
        queued = [jobs.enqueue(session, "train", "a", device=d, threads=t, memory=m) for d, t, m in demands]
        for worker, row in zip(workers, live_workers(session), strict=True):
            in_sql = set(session.scalars(select(JobRow).where(suits(worker, JobRow))))
            assert in_sql == {job for job in queued if can_take(row, job)}
            assert 0 < len(in_sql) < len(queued)


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/v1/experiments", digits()),
        ("/v1/sweeps", {"base": digits(), "grid": {"seed": [1, 2]}}),
        ("/v1/presets/weight-decay/sweeps", {"scale": "tiny", "dataset": "digits"}),
    ],
)
def test_work_for_the_gpu_queue_says_what_it_waits_for_until_a_gpu_takes_it(api, store, route, body):
    answer = api.http.post(route, params={"queue": "gpu"}, json=body, headers={"Idempotency-Key": "k"})
    path = answer.headers["location"]
    assert answer.json()["waiting_for"] == "A worker with a GPU. None is live yet."
    assert claim(store, live_worker(store, "cpu")) is None
    assert api.get(path)["waiting_for"] == "A worker with a GPU. None that is live has that: see GET /v1/workers."
    gpu = live_worker(store, "gpu", device="cuda")
    assert api.get(path)["waiting_for"] == "Its turn on the one worker that can take it."
    assert claim(store, gpu)
    assert api.get(path)["waiting_for"] is None
    again = api.http.post(route, json=body, headers={"Idempotency-Key": "k"})
    assert problem(again, 422)["code"] == "idempotency_key_reused"
    assert problem(api.http.post(route, params={"queue": "tpu"}, json=body), 422)["code"] == "invalid_request"


def test_a_new_submission_goes_before_the_rest_of_a_sweep_that_has_had_its_time(api, store):
    sweep = api.post("/v1/sweeps", {"base": digits(), "grid": {"seed": [1, 2, 3]}})
    members = [member["id"] for member in sweep["experiments"]]
    first = claim(store)
    later = api.post("/v1/experiments", digits())["id"]
    charge(store, first, scheduling.LEVEL_SECONDS[0] - 1)
    assert claim(store).owner_id == members[1]
    charge(store, first, 1)
    assert [claim(store).owner_id for _ in range(2)] == [later, members[2]]


@on_sqlite
@pytest.mark.slow
def test_training_that_gives_way_goes_on_from_where_it_was(api, store):
    path, reference = (api.submit(digits(training={"epochs": 3})) for _ in range(2))
    for epoch in range(3):
        outranked = attempt(store, claim(store))
        outranked.should_yield = True
        run_attempt(outranked)
        assert api.get(path)["progress"] == {"stage": "waiting", "done": epoch, "total": 3}
    drain_here(store)
    assert api.get(f"{path}/curves") == api.get(f"{reference}/curves")


@on_sqlite
@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "body", "stage"),
    [
        ("audits", {"targets": 4, "canaries": 4}, "auditing"),
        ("dp-baselines", {"runs": 2, "epochs": 1}, "training"),
        ("privacy-curves", {"budgets": [0.01, 0.1, 1]}, "privatizing"),
    ],
)
def test_other_long_work_shows_its_progress_and_goes_on_from_its_last_step(route, body, stage, api, store):
    path = api.submit(digits(data={"dataset": "digits", "pool_size": 100}, replicas={"count": 8}, privacy=[{}]))
    drain_here(store)
    privatization = api.get(f"{path}/privatizations")["items"][0]["id"]
    owner = f"/v1/privatizations/{privatization}" if route == "audits" else path
    stopped = f"/v1/{route}/{api.post(f'{owner}/{route}', body)['id']}"
    for step in (1, 2):
        outranked = attempt(store, claim(store))
        outranked.should_yield, outranked.report = True, (reports := []).append
        run_attempt(outranked)
        assert (reports[-1].stage, reports[-1].done, reports[-1].total > 2) == (stage, step, True)
    reference = f"/v1/{route}/{api.post(f'{owner}/{route}', body)['id']}"
    drain_here(store)

    def results(answer):
        kept = {name: value for name, value in answer.items() if name != "id" and not name.endswith("_at")}
        return kept | {"points": [*map(results, answer.get("points", []))]}

    progress = api.get(stopped)["progress"]
    assert (progress["stage"], progress["done"]) == ("finished", reports[-1].total)
    assert results(api.get(stopped)) == results(api.get(reference))


def test_an_experiment_too_large_for_every_worker_fails_before_it_loads_any_data(api, store, monkeypatch):
    monkeypatch.delattr("steadyfit_worker.training.prepare")
    worker = live_worker(store, "only")
    path = api.submit(digits(model={"kind": "resnet20"}, replicas={"count": 4096}))
    assert drain_here(store, worker) == ["train"]
    experiment = api.get(path)
    assert experiment["memory"] > 4096 * 269_000 * 4 * 2  # weights and momentum alone
    assert experiment["error"]["code"] == "out_of_memory"
    assert f"{experiment['memory'] / 1e9:.2f} GB of memory, and a worker gives a job at most 16.00 GB" in str(
        experiment
    )


def test_an_experiment_too_large_for_one_worker_is_left_to_a_larger_one(api, store):
    small, large = live_worker(store, "small", memory=10**8, threads=WORKER.threads + 1), live_worker(store, "large")
    path = api.submit(digits())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("steadyfit_worker.handlers.use_threads", lambda _: None)
        assert (drain_here(store, small), api.get(path)["status"]) == (["train"], "queued")
    assert (drain_here(store, large), api.get(path)["status"]) == (["train", "privatize"], "succeeded")


@on_sqlite
def test_an_allocation_that_fails_is_reported_as_memory(api, store, monkeypatch):
    monkeypatch.setattr("steadyfit.training.module.sgd_step", lambda *_: torch.empty(2**50))
    path = api.submit(digits(model={"kind": "cnn"}, replicas={"count": 2}))
    drain_here(store, live_worker(store, "only"))
    error = api.get(path)["error"]
    assert (error["code"], "Replica 0" in error["detail"]) == ("out_of_memory", True)


@on_sqlite
def test_a_gpu_that_is_full_fails_the_job_which_no_worker_with_more_ram_would_mend(api, store, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    monkeypatch.setattr("steadyfit.training.stacked.sgd_step_of_sums", fail)
    monkeypatch.setattr("steadyfit.base.gpu_memory.current_gpu", lambda: Gpu("3", "Big", 8 * 10**9, "id"))
    path, small, _ = api.submit(digits()), live_worker(store, "small"), live_worker(store, "large", memory=10**12)
    drain_here(store, small)
    error = api.get(path)["error"]
    assert error["code"] == "out_of_memory"
    assert error["detail"].startswith("The memory of GPU 3 (Big, 8.00 GB) is not enough: CUDA out of memory. Tried")


@on_sqlite
@pytest.mark.slow
def test_a_full_disk_fails_the_job_that_meets_it_and_no_other(api, store, monkeypatch):
    path = api.submit(digits())
    with monkeypatch.context() as full:
        full.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=10**12, free=10**8))
        drain_here(store)
    error, other = api.get(path)["error"], api.submit(digits())
    assert (error["code"], str(store.settings.home) in error["detail"]) == ("disk_full", True)
    api.post(f"{path}/retry")
    drain_here(store)
    assert api.get(f"{path}/curves") == api.get(f"{other}/curves")
    assert api.get(path)["status"] == "succeeded"
