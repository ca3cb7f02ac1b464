"""Deployments are slow to start, so a module's tests share one of each kind, and each leaves it idle and whole."""

import os
import signal
from contextlib import closing

import pytest

from tests.support.deployment import Deployment
from tests.support.own_models import install
from tests.support.servers import Redis, eventually

SHORT_LEASE = 3


class Running:
    """A started deployment. `workers` are the processes that supervise jobs: in the embedded one, `server`."""

    def __init__(self, deployment, lab, workers=1):
        self.deployment, self.api, self.is_lab, self._count = deployment, deployment.api, lab, workers
        self.server, self._workers = None, []
        packages, self.pace_file = deployment.home.with_name("packages"), deployment.home.with_name("pace")
        install(packages, mlp="Mlp", paced="Paced", broken="Missing")
        paths = os.pathsep.join(filter(None, [str(packages), deployment.environment.get("PYTHONPATH")]))
        deployment.environment |= {"OMP_NUM_THREADS": "1", "PYTHONPATH": paths, "PACE_FILE": str(self.pace_file)}
        if lab:
            assert deployment.start("migrate").wait(120) == 0
        self.revive()

    @property
    def workers(self):
        return [worker for worker in self._workers if worker.poll() is None] if self.is_lab else [self.server]

    def start_worker(self):
        self._workers.append(self.deployment.start("worker"))

    def revive(self):
        """Start whatever has ended."""
        while self.is_lab and len(self.workers) < self._count:
            self.start_worker()
        if self.server is None or self.server.poll() is not None:
            self.server = self.deployment.serve()

    def listed(self):
        """What the API says of each live worker, by process id."""
        return {int(item["name"].rpartition(":")[2]): item for item in self.api.get("/v1/workers")["items"]}

    def ready(self):
        self.revive()
        eventually(lambda: self.listed().keys() == {worker.pid for worker in self.workers})
        self._log_start = len(self.deployment.log)
        return self

    @property
    def log(self):
        """Since the test began."""
        return self.deployment.log[self._log_start :]

    def tidy(self):
        self.pace_file.unlink(missing_ok=True)
        for process in self.deployment.alive():
            for kin in (process, *process.children(recursive=True)):
                if kin.status() == "stopped":
                    kin.send_signal(signal.SIGCONT)
        if self.server.poll() is None:
            for experiment in self.api.get("/v1/experiments")["items"]:
                self.api.http.delete(f"/v1/experiments/{experiment['id']}")
        print(*(line for line in self.log.splitlines() if "GET" not in line), sep="\n")  # shown if the test has failed


@pytest.fixture(scope="module")
def _embedded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    (folder / "statistics.py").write_text("raise SystemExit('a file in the working directory was imported')")
    with closing(Deployment(folder, lease_seconds=SHORT_LEASE, job_memory="2GB")) as deployment:
        yield Running(deployment, lab=False)


@pytest.fixture(scope="module")
def lab_redis():
    with closing(Redis()) as server:
        yield server


@pytest.fixture(scope="module")
def _lab(tmp_path_factory, postgres, lab_redis):
    settings = {"database_url": postgres.new_database(), "broker_url": lab_redis.url, "lease_seconds": SHORT_LEASE}
    with closing(Deployment(tmp_path_factory.mktemp("lab"), **settings)) as deployment:
        yield Running(deployment, lab=True, workers=2)


@pytest.fixture
def embedded(_embedded):
    yield _embedded.ready()
    _embedded.tidy()


@pytest.fixture
def lab(_lab):
    yield _lab.ready()
    _lab.tidy()


@pytest.fixture(params=["embedded", "lab"])
def service(request):
    return request.getfixturevalue(request.param)
