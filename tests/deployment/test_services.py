"""Both deployments as real processes, through faults: `steadyfit serve` alone, and a lab with two Celery workers."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing, contextmanager
from functools import cache

import psutil
import psycopg
import pytest
import redis
import safetensors.numpy
from threadpoolctl import threadpool_limits

import steadyfit
from steadyfit_worker.broker import WAKE_TASK, Broker
from tests.deployment.conftest import SHORT_LEASE
from tests.support.data import digits
from tests.support.deployment import Deployment, assert_same_results, has_ended, job_processes, problem
from tests.support.own_models import Mlp, Paced
from tests.support.runs import tiny
from tests.support.servers import eventually

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("services")]

ENDLESS = digits(training={"epochs": 1_000_000})
# A lab splits it in two, and again after the restart.
NETWORK = tiny(
    {"kind": "custom", "name": "paced"},
    data={"pool_size": 60},
    training={"epochs": 12, "batch_size": 10, "restarts": {"every": 10}},
    replicas={"count": 4},
)


@cache
def undisturbed():
    with threadpool_limits(1):
        return steadyfit.run(NETWORK, model=Paced)


def running_jobs(service, path):
    """Each worker's job process, once the experiment has stored some of its curve."""
    eventually(lambda: service.api.epoch(path) > 0)
    return [job for worker in service.workers for job in job_processes(worker)]


def scratch(service):
    return list((service.deployment.home / "artifacts/scratch").glob("*"))


@contextmanager
def midway(service):
    """Gives the job processes of an experiment under way. Afterwards it must end as if nothing had happened.

    Until the block ends, training is slowed down, so that the fault strikes in time on a machine of any speed.
    """
    service.pace_file.touch()
    path = service.api.submit(NETWORK)
    jobs = running_jobs(service, path)
    assert (service.api.get(path)["status"], len(jobs)) == ("running", len(service.workers))
    yield jobs
    service.pace_file.unlink(missing_ok=True)
    results, expected = service.api.results(path), undisturbed()
    assert [point["epoch"] for point in results["curves"]] == list(range(13))
    assert results["curves"] == [point.model_dump() for point in expected.curves]
    assert results["eigenvalues"] == expected.eigenvalues
    eventually(lambda: not scratch(service) and not any(worker["jobs"] for worker in service.listed().values()))


@contextmanager
def holding_the_write_lock(embedded):
    with closing(sqlite3.connect(embedded.deployment.home / "steadyfit.db", timeout=60)) as database, database:
        database.execute("BEGIN IMMEDIATE")
        yield database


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
def test_two_workers_share_a_network_on_real_images(lab, real_data, monkeypatch):
    images = real_data("cifar-10-batches-py")
    monkeypatch.setenv("STEADYFIT_DATA_DIR", str(images.parent))
    (lab.deployment.home / "data").mkdir(exist_ok=True)
    (lab.deployment.home / "data" / images.name).symlink_to(images)
    spec = tiny(
        {"kind": "resnet8", "norm": "batch"},
        {"dataset": "cifar10", "public_size": 96, "pool_size": 128, "test_size": 50, "augment": ["crop", "flip"]},
        {"batch_size": 32, "pruning": {"amount": 0.3}, "clipping": {"kind": "batch", "max_norm": 0.5}},
        pretrain={"epochs": 2, "batch_size": 32},
        privacy=[{"protects": "replica", "budget": 0.5, "draws": 2}],
    )
    path = lab.api.submit(spec)
    with threadpool_limits(1):
        assert_same_results(lab.api.results(path), steadyfit.run(spec))
    replicas = safetensors.numpy.load(lab.api.http.get(f"{path}/replicas").content)
    assert lab.log.count("started: shard") == 2
    assert replicas["parameters"].shape == (2, 75_290)
    assert (replicas["parameters"] == 0).mean() == pytest.approx(0.3, abs=0.01)


def test_a_spec_names_a_model_that_the_operator_has_installed(embedded):
    api, spec = embedded.api, digits(model={"kind": "custom", "name": "mlp"})
    with threadpool_limits(1):
        assert_same_results(api.results(api.submit(spec)), steadyfit.run(spec, model=Mlp))
    for name, words in [("mpl", "Installed: broken, mlp, paced"), ("os:system", "model.name")]:
        refused = api.http.post("/v1/experiments", json=digits(model={"kind": "custom", "name": name}))
        assert words in problem(refused, 422)["detail"]
    error = api.finished(api.submit(digits(model={"kind": "custom", "name": "broken"})))["error"]
    assert (error["code"], "no attribute 'Missing'" in error["detail"]) == ("invalid_spec", True)


def test_only_its_owner_can_look_into_the_home(embedded):
    assert embedded.deployment.home.stat().st_mode & 0o777 == 0o700


def test_retry_goes_on_from_the_checkpoint(embedded):
    api, path = embedded.api, embedded.api.submit(ENDLESS)
    first = eventually(lambda: next((file for file in scratch(embedded) if file.suffix == ".safetensors"), None))
    eventually(lambda: not first.exists())  # so a later one has taken its place
    api.post(f"{path}/cancel", status=200)
    before = api.get(f"{path}/curves")["items"]
    with holding_the_write_lock(embedded) as database:
        database.execute("UPDATE curve_points SET accuracy = -1 WHERE epoch = 1")  # gone if it starts over
    api.post(f"{path}/retry")
    eventually(lambda: api.epoch(path) > before[-1]["epoch"])
    api.post(f"{path}/cancel", status=200)
    after = api.get(f"{path}/curves")["items"]
    assert after[: len(before)] == [before[0], before[1] | {"accuracy": -1}, *before[2:]]


def test_cancel_ends_every_process_and_the_stream_and_frees_the_workers(service):
    api, path = service.api, service.api.submit(NETWORK | {"training": {"epochs": 1_000_000, "learning_rate": 0.01}})
    jobs, seen = running_jobs(service, path), []
    with api.http.stream("GET", f"{path}/events") as events:
        for line in events.iter_lines():
            if line.startswith("data:"):
                seen.append(json.loads(line.removeprefix("data:")))
                if seen[-1]["status"] == "running" and seen[-1]["summary"]["epoch"] > seen[0]["summary"]["epoch"]:
                    at_cancel = api.post(f"{path}/cancel", status=200)
    assert (seen[-1]["status"], len(jobs)) == ("cancelled", len(service.workers))

    eventually(lambda: all(map(has_ended, jobs)))
    assert api.finished(api.submit(digits()))["status"] == "succeeded"
    assert [each["id"] for each in at_cancel.pop("stopped")] == [at_cancel["id"]]
    assert api.get(path) == at_cancel
    assert api.get(f"{path}/curves")["items"][-1] == at_cancel["summary"]


def test_deleting_stops_a_job_that_is_busy_between_writes_and_ends_its_stream(embedded):
    path = embedded.api.submit(ENDLESS)
    [job] = running_jobs(embedded, path)
    eventually(lambda: scratch(embedded))
    with holding_the_write_lock(embedded):  # so that the job is not frozen with that in hand
        job.suspend()  # as deaf to the fence as a job inside a long matrix product
        eventually(lambda: job.status() == psutil.STATUS_STOPPED)
    with embedded.api.http.stream("GET", f"{path}/events") as events:
        assert embedded.api.http.delete(path).status_code == 204
        assert b"data:" in events.read()
    eventually(lambda: has_ended(job) and not scratch(embedded))
    assert "Traceback" not in embedded.log


def test_a_long_job_pauses_for_a_short_one_and_gives_way_to_a_middling_one(embedded):
    def has_had(path, seconds):
        with holding_the_write_lock(embedded) as database:
            database.execute("UPDATE submissions SET seconds = ? WHERE id = ?", (seconds, path.rpartition("/")[2]))

    api, long = embedded.api, embedded.api.submit(ENDLESS)
    [host] = running_jobs(embedded, long)
    has_had(long, 10_000)
    assert api.finished(api.submit(digits()))["status"] == "succeeded"

    other = api.submit(ENDLESS)
    eventually(lambda: api.epoch(other) > 0)
    paused_at, from_epoch = api.epoch(long), api.epoch(other)
    eventually(lambda: api.epoch(other) > from_epoch + 50)
    assert (api.epoch(long), api.get(long)["status"], has_ended(host)) == (paused_at, "running", False)

    has_had(other, 200)
    eventually(lambda: has_ended(host) and api.get(other)["status"] == "running")
    assert api.get(long)["waiting_for"] == "Its turn on the one worker that can take it."
    given_way_at = api.epoch(long)
    api.post(f"{other}/cancel", status=200)
    eventually(lambda: api.epoch(long) > given_way_at > paused_at)
    assert "was lost" not in embedded.log


def test_a_job_that_outgrows_its_memory_fails_with_the_cause_and_harms_no_other(embedded):
    environment = '{"device": "cpu", "threads": 1, "versions": {}}'
    as_if_estimated = (
        f"UPDATE jobs SET memory = 1; UPDATE experiments SET environment = '{environment}' WHERE id = NEW.owner_id;"
    )
    with holding_the_write_lock(embedded) as database:
        database.execute(f"CREATE TRIGGER low AFTER INSERT ON jobs BEGIN {as_if_estimated} END")
    path = embedded.api.submit(tiny("vgg19", replicas={"count": 24}))
    with holding_the_write_lock(embedded) as database:
        database.execute("DROP TRIGGER low")
    other = embedded.api.submit(digits())
    error = embedded.api.finished(path)["error"]
    assert (error["code"], "It was stopped" in error["detail"], "2.00 GB" in error["detail"]) == (
        "out_of_memory",
        True,
        True,
    )
    assert embedded.api.finished(other)["status"] == "succeeded"


def test_a_killed_job_runs_again(service):
    with midway(service) as jobs:
        jobs[0].kill()
    assert "was lost" in service.log


def test_a_killed_api_loses_nothing(lab):
    with midway(lab):
        lab.server.kill()
        lab.server.wait()
        lab.revive()
    assert lab.log.count("started: shard") == 4


def test_duplicate_wake_ups_run_nothing_twice(lab, lab_redis):
    with closing(Broker(lab_redis.url).celery) as celery:
        for _ in range(20):
            celery.send_task(WAKE_TASK)
        with midway(lab):
            for _ in range(20):
                celery.send_task(WAKE_TASK)
    assert lab.log.count("started: shard") == 4


def test_an_emptied_redis_loses_nothing(lab, lab_redis):
    with redis.Redis.from_url(lab_redis.url) as client, midway(lab):
        waiting = lab.api.submit(digits())
        assert client.llen("steadyfit")
        client.flushall()
    assert lab.api.finished(waiting)["status"] == "succeeded"
    assert lab.api.finished(lab.api.submit(digits()))["status"] == "succeeded"


def test_what_is_submitted_while_redis_is_down_runs_when_it_is_back(lab, lab_redis):
    lab_redis.close()
    try:
        path = lab.api.submit(digits())
    finally:
        lab_redis.start()
    assert lab.api.finished(path)["status"] == "succeeded"


def test_jobs_outlast_a_restart_of_postgres(lab, postgres):
    with midway(lab):
        postgres.stop()
        try:
            assert problem(lab.api.http.post("/v1/experiments", json=digits()), 503)["code"] == "database_unavailable"
            time.sleep(SHORT_LEASE + 1)
        finally:
            postgres.start()
        time.sleep(1)  # a reconciler that did not wait for one lease would expire the jobs now
    assert lab.log.count("started: shard") == 4


def test_a_frozen_worker_that_wakes_after_the_takeover_changes_nothing(lab):
    frozen, taken_over = lab.workers[0], "SELECT 1 FROM jobs WHERE kind = 'shard' AND attempt = 2"
    with midway(lab) as jobs, psycopg.connect(lab.deployment.environment["STEADYFIT_DATABASE_URL"]) as database:
        os.killpg(frozen.pid, signal.SIGSTOP)
        lab.pace_file.unlink()  # the other worker must finish its own shard first
        eventually(lambda: database.execute(taken_over).fetchone())
        assert frozen.pid not in lab.listed()
        jobs[0].resume()  # before its supervisor, which would kill it, so that only the fence can stop it
        eventually(lambda: has_ended(jobs[0]))
        os.killpg(frozen.pid, signal.SIGCONT)
    eventually(lambda: frozen.pid in lab.listed())


def test_a_job_outlasts_a_pause_of_the_whole_service(embedded):
    with midway(embedded):
        os.killpg(embedded.server.pid, signal.SIGSTOP)
        time.sleep(SHORT_LEASE + 1)
        os.killpg(embedded.server.pid, signal.SIGCONT)
        time.sleep(1)  # a reconciler that did not wait for one lease would expire the job now
    assert "attempt 2" not in embedded.log


def test_a_job_ends_with_its_killed_worker_and_another_takes_it_up(service):
    with midway(service) as jobs:
        victim = service.workers[0]
        victim.kill()
        victim.wait()
        eventually(lambda: has_ended(jobs[0]))
        service.revive()


def test_sigterm_hands_jobs_back_and_a_worker_with_more_threads_holds_them_back(service):
    with midway(service) as jobs:
        stopped = service.workers
        for worker in stopped:
            os.killpg(worker.pid, signal.SIGTERM)  # a service manager signals the whole group
        assert [worker.wait(120) for worker in stopped] == [0] * len(stopped)
        eventually(lambda: all(map(has_ended, jobs)))
        assert (service.log.count("queued again"), "was lost" in service.log) == (len(jobs), False)
        if service.is_lab:
            [experiment] = service.api.get("/v1/experiments")["items"]
            assert (experiment["status"], service.listed()) == ("queued", {})
        service.deployment.environment["OMP_NUM_THREADS"] = "2"
        service.start_worker() if service.is_lab else service.revive()
        service.deployment.environment["OMP_NUM_THREADS"] = "1"
    [worker] = service.workers
    assert service.listed()[worker.pid]["threads"] == 2
    worker.terminate()
    worker.wait(120)


def test_ctrl_c_right_after_the_start_ends_open_streams_and_prints_no_traceback(tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        server = deployment.serve()
        path = deployment.api.submit(ENDLESS)
        family = psutil.Process(server.pid).children(recursive=True)
        with deployment.api.http.stream("GET", f"{path}/events") as events:
            os.killpg(server.pid, signal.SIGINT)
            assert b"data:" in events.read()
        server.wait(120)
        eventually(lambda: all(map(has_ended, family)))
    assert "Traceback" not in deployment.log
