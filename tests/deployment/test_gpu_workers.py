"""Real workers on a machine that has no GPU, a broken torch, or cards that are only pretended."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from filelock import FileLock

from tests.support import pretend_gpus
from tests.support.data import digits
from tests.support.deployment import Deployment, has_ended, job_processes
from tests.support.servers import eventually

pytestmark = pytest.mark.servers

ENDLESS = digits(training={"epochs": 100_000, "measure_every": 50}, privacy=[])


def with_module(deployment, folder, **environment):
    paths = os.pathsep.join(filter(None, [str(folder), deployment.environment.get("PYTHONPATH")]))
    deployment.environment |= {"PYTHONPATH": paths, **environment}


@pytest.fixture
def laptop(tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        yield deployment


@pytest.fixture
def cards(tmp_path):
    return tmp_path / "cards"


@pytest.fixture
def lab(tmp_path, postgres, redis, cards):
    (site := tmp_path / "site").mkdir()
    shutil.copy(pretend_gpus.__file__, site / "sitecustomize.py")
    servers = {"database_url": postgres.new_database(), "broker_url": redis.url}
    with closing(Deployment(tmp_path, require_gpu=True, **servers)) as deployment:
        with_module(deployment, site, PRETEND_GPUS=str(cards))
        assert deployment.start("migrate").wait(120) == 0
        yield deployment


def test_each_worker_takes_a_card_of_its_own_and_a_job_frees_it_for_a_short_one(lab, cards):
    def listed():
        return {item["device_name"]: int(item["name"].rpartition(":")[2]) for item in api.get("/v1/workers")["items"]}

    cards.write_text("2")
    api, workers = lab.api, [lab.start("worker") for _ in range(3)]
    lab.serve()
    eventually(lambda: len(listed()) == 2 and 1 in [worker.poll() for worker in workers], seconds=180)
    assert "Every GPU here has its worker already: GPU 0 (Card 0, 8.00 GB), GPU 1 (Card 1, 8.00 GB)." in lab.log
    first, second = ({worker.pid: worker for worker in workers}[listed()[f"Card {number}"]] for number in (0, 1))
    first.terminate()
    first.wait()

    long = f"/v1/experiments/{api.post('/v1/experiments?queue=gpu', ENDLESS)['id']}"
    eventually(lambda: api.epoch(long) > 0)
    [process] = job_processes(second)
    with psycopg.connect(lab.environment["STEADYFIT_DATABASE_URL"]) as database:
        database.execute("UPDATE submissions SET seconds = 10000")
    assert api.finished(api.submit(digits()))["status"] == "succeeded"
    assert (has_ended(process), "pauses" in lab.log, "waits for its next turn" in lab.log) == (True, False, True)
    given_way_at = api.epoch(long)
    eventually(lambda: api.epoch(long) > given_way_at)
    api.post(f"{long}/cancel", status=200)

    cards.write_text("1")
    error = api.finished(api.submit(digits()))["error"]
    assert (error["code"], "can no longer use GPU 1" in error["detail"]) == ("gpu_lost", True)


def test_a_driver_that_is_too_old_stops_a_gpu_worker_and_is_named_by_the_doctor(lab, cards):
    cards.write_text("old driver")
    assert lab.start("worker").wait(120) == 1
    assert "STEADYFIT_REQUIRE_GPU asks for a GPU, and torch can use none: CUDA initialization: The" in lab.log
    del lab.environment["STEADYFIT_REQUIRE_GPU"]
    lab.start("doctor").wait(120)
    [line] = [line for line in lab.log.splitlines() if line.split()[1:2] == ["torch"]]
    assert (line.split()[0], "computes on cpu" in line, "is too old" in line) == ("warning", True, True)


def test_the_embedded_service_stops_too_if_the_card_that_it_was_given_is_not_there(laptop):
    laptop.environment["CUDA_VISIBLE_DEVICES"] = "99"
    assert laptop.start("serve", "--port", str(laptop.port)).wait(120) == 1
    assert "CUDA_VISIBLE_DEVICES asks for a GPU, and torch can use none" in laptop.log
    assert "Traceback" not in laptop.log


def test_the_embedded_service_stops_if_every_card_is_taken(laptop, cards, tmp_path):
    (site := tmp_path / "site").mkdir()
    shutil.copy(pretend_gpus.__file__, site / "sitecustomize.py")
    with_module(laptop, site, PRETEND_GPUS=str(cards), STEADYFIT_REQUIRE_GPU="true")
    cards.write_text("1")
    with FileLock(Path(laptop.environment["STEADYFIT_HOME"], "gpus", "id-0.lock")):
        assert laptop.start("serve", "--port", str(laptop.port)).wait(120) == 1
    assert ("Every GPU here has its worker already" in laptop.log, "Traceback" in laptop.log) == (True, False)
    laptop.serve()
    assert laptop.api.finished(laptop.api.submit(digits()))["environment"]["device"] == "cuda"


KILL = "import os; os.kill(os.getpid(), 9)"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (KILL, "killed, most likely for want of memory. Loading torch takes about"),
        (f"import sys\nif 'steadyfit_worker.preload' in sys.modules: raise ImportError\n{KILL}", "want of memory"),
        (
            "raise ImportError('libtorch.so is missing')",
            "Reinstall steadyfit, with a torch that suits this machine. It",
        ),
    ],
    ids=["the fork server is killed", "the trial is killed", "damaged"],
)
def test_the_doctor_names_why_a_trial_of_torch_failed(source, words, laptop, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "torch.py").write_text(source)
    with_module(laptop, site)
    assert laptop.start("doctor").wait(120) == 1
    [line] = [line for line in laptop.log.splitlines() if line.startswith("FAULT")]
    assert (words in line, "Reinstall" in line) == (True, "Reinstall" in words)
