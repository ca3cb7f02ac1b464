"""Both deployments as real processes: `steadyfit serve` alone, and with Postgres, Redis and a Celery worker."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing, contextmanager
from functools import cache

import psutil
import pytest
import safetensors.numpy

import steadyfit
from tests.deployment.conftest import SHORT_LEASE, Running
from tests.support.data import digits
from tests.support.deployment import Deployment, assert_same_results, has_ended, job_processes, problem
from tests.support.runs import tiny
from tests.support.servers import eventually

pytestmark = pytest.mark.servers

ENDLESS = digits(training={"epochs": 1_000_000})
LONG = digits(training={"epochs": 400, "batch_size": 100, "measure_every": 4})


@cache
def undisturbed():
    return steadyfit.run(LONG)


def running_job(service, path):
    """The job's process, once the experiment has stored some of its curve."""
    eventually(lambda: service.api.epoch(path) > 0)
    [job] = job_processes(service.worker)
    return job


@contextmanager
def held_midway(service):
    """Gives the path and the job of a long experiment; afterwards it must end as if nothing had happened."""
    path = service.api.submit(LONG)
    job = running_job(service, path)
    assert service.api.get(path)["status"] == "running"
    yield path, job
    assert_same_results(service.api.results(path), undisturbed())


def test_the_service_gives_the_librarys_results(service):
    clipping = {"kind": "group", "max_norm": 0.5, "group_size": 8}
    spec = digits(
        data={"dataset": "digits", "public_size": 50, "validation_size": 100},
        replicas={"count": 16},
        training={"epochs": 10, "batch_size": 64, "weight_decay": 0.01, "clipping": clipping},
        privacy=[{}, {"protects": "subset", "shape": "diagonal", "budget": 50}, {"protects": "replica", "budget": 1}],
    )
    assert_same_results(service.api.results(service.api.submit(spec)), steadyfit.run(spec))

    for process in service.deployment.alive():
        assert not any("libtorch" in region.path for region in process.memory_maps())
        listening = [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
        assert set(listening) <= {"127.0.0.1"}


@pytest.mark.real_data
def test_a_celery_worker_trains_a_network_on_real_images(tmp_path, postgres, redis, real_data, monkeypatch):
    data_dir = real_data("cifar-10-batches-py").parent
    monkeypatch.setenv("STEADYFIT_DATA_DIR", str(data_dir))
    spec = tiny(
        {"kind": "resnet8", "norm": "batch"},
        {"dataset": "cifar10", "public_size": 96, "pool_size": 128, "test_size": 50, "augment": ["crop", "flip"]},
        {"batch_size": 32, "pruning": {"amount": 0.3}, "clipping": {"kind": "batch", "max_norm": 0.5}},
        pretrain={"epochs": 2, "batch_size": 32},
        privacy=[{"protects": "replica", "budget": 0.5, "draws": 2}],
    )
    with closing(Deployment(tmp_path, database_url=postgres.new_database(), broker_url=redis.url)) as deployment:
        api = Running(deployment, lab=True).api
        path = api.submit(spec)
        assert_same_results(api.results(path), steadyfit.run(spec))
        replicas = safetensors.numpy.load(api.http.get(f"{path}/replicas").content)
    assert replicas["parameters"].shape == (2, 75_290)
    assert (replicas["parameters"] == 0).mean() == pytest.approx(0.3, abs=0.01)


def test_retry_goes_on_from_the_checkpoint_and_success_leaves_no_file_of_it(embedded):
    api, artifacts = embedded.api, embedded.deployment.home / "artifacts"
    path = api.submit(ENDLESS)
    first = eventually(lambda: next(artifacts.glob("*/*epoch-*"), None))
    eventually(lambda: not first.exists())  # so a later one has taken its place
    api.post(f"{path}/cancel", status=200)
    before = api.get(f"{path}/curves")["items"]
    with closing(sqlite3.connect(embedded.deployment.home / "steadyfit.db", timeout=60)) as database, database:
        database.execute("UPDATE curve_points SET accuracy = -1 WHERE epoch = 1")  # gone if it starts over
    api.post(f"{path}/retry")
    eventually(lambda: api.epoch(path) > before[-1]["epoch"])
    api.post(f"{path}/cancel", status=200)
    after = api.get(f"{path}/curves")["items"]
    assert after[: len(before)] == [before[0], before[1] | {"accuracy": -1}, *before[2:]]

    finished = api.finished(api.submit(LONG))
    assert [file.name.rpartition("-")[2] for file in (artifacts / finished["id"]).iterdir()] == ["replicas.safetensors"]


def test_cancel_ends_the_process_and_the_stream_and_frees_the_worker(service):
    api = service.api
    path, next_in_line = api.submit(ENDLESS), api.submit(digits())
    job = running_job(service, path)
    seen = []
    with api.http.stream("GET", f"{path}/events") as events:
        for line in events.iter_lines():
            if line.startswith("data:"):
                seen.append(json.loads(line.removeprefix("data:")))
                if len(seen) == 3:
                    at_cancel = api.post(f"{path}/cancel", status=200)
    assert seen[0]["summary"]["epoch"] < seen[2]["summary"]["epoch"]
    assert seen[-1]["status"] == "cancelled"

    eventually(lambda: has_ended(job))
    assert api.finished(next_in_line)["status"] == "succeeded"
    assert api.get(path) == at_cancel
    assert api.get(f"{path}/curves")["items"][-1] == at_cancel["summary"]


def test_cancel_stops_a_job_that_is_busy_between_writes(embedded):
    path = embedded.api.submit(ENDLESS)
    job = running_job(embedded, path)
    database = sqlite3.connect(embedded.deployment.home / "steadyfit.db", timeout=60)
    with closing(database):
        database.execute("BEGIN IMMEDIATE")  # so that the job is not frozen with the write lock in hand
        job.suspend()  # as deaf to the fence as a job inside a long matrix product
        eventually(lambda: job.status() == psutil.STATUS_STOPPED)
    embedded.api.post(f"{path}/cancel", status=200)
    eventually(lambda: has_ended(job))


def test_a_killed_job_runs_again(service):
    with held_midway(service) as (_, job):
        job.kill()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_job_ends_with_its_worker_and_the_next_worker_takes_it_up(service, how):
    with held_midway(service) as (_, job):
        # A service manager signals the whole group; the kernel kills one process.
        (os.killpg if how == signal.SIGTERM else os.kill)(service.worker.pid, how)
        service.worker.wait(120)
        eventually(lambda: has_ended(job))
        assert ("queued again" in service.deployment.log) == (how == signal.SIGTERM)
        assert "was lost" not in service.deployment.log
        service.start_worker()


def test_a_job_outlasts_a_pause_of_the_whole_service(embedded):
    with held_midway(embedded):
        os.killpg(embedded.worker.pid, signal.SIGSTOP)
        time.sleep(SHORT_LEASE + 1)
        os.killpg(embedded.worker.pid, signal.SIGCONT)
    assert "attempt 2" not in embedded.deployment.log


def test_ctrl_c_right_after_the_start_ends_open_streams_and_prints_no_traceback(embedded):
    path = embedded.api.submit(ENDLESS)
    family = psutil.Process(embedded.worker.pid).children(recursive=True)
    with embedded.api.http.stream("GET", f"{path}/events") as events:
        os.killpg(embedded.worker.pid, signal.SIGINT)
        assert b"data:" in events.read()
    embedded.worker.wait(120)
    eventually(lambda: all(map(has_ended, family)))
    assert "Traceback" not in embedded.deployment.log


def test_a_job_outlasts_a_restart_of_postgres(lab, postgres):
    with held_midway(lab):
        postgres.stop()
        try:
            assert problem(lab.api.http.get("/health"), 503)["code"] == "database_unavailable"
            time.sleep(SHORT_LEASE + 1)
        finally:
            postgres.start()
    assert "attempt 2" not in lab.deployment.log


def test_what_is_submitted_while_redis_is_down_runs_when_it_is_back(lab, redis):
    lab.api.finished(lab.api.submit(digits()))
    redis.close()
    path = lab.api.submit(digits())
    redis.start()
    assert lab.api.finished(path)["status"] == "succeeded"
