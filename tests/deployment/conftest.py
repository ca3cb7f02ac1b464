from contextlib import closing

import pytest

from tests.support.deployment import Deployment

SHORT_LEASE = 3


class Running:
    """A started deployment. `worker` is the process that supervises jobs, which `start_worker` replaces."""

    def __init__(self, deployment, lab):
        self.deployment, self.api, self._lab = deployment, deployment.api, lab
        if lab:
            assert deployment.start("migrate").wait(120) == 0
        self.start_worker()
        if lab:
            deployment.serve()

    def start_worker(self):
        self.worker = self.deployment.start("worker") if self._lab else self.deployment.serve()


@pytest.fixture
def embedded(tmp_path):
    (tmp_path / "statistics.py").write_text("raise SystemExit('a file in the working directory was imported')")
    with closing(Deployment(tmp_path, lease_seconds=SHORT_LEASE)) as deployment:
        yield Running(deployment, lab=False)


@pytest.fixture
def lab(tmp_path, postgres, redis):
    settings = {"database_url": postgres.new_database(), "broker_url": redis.url, "lease_seconds": SHORT_LEASE}
    with closing(Deployment(tmp_path, **settings)) as deployment:
        yield Running(deployment, lab=True)


@pytest.fixture(params=["embedded", "lab"])
def service(request):
    return request.getfixturevalue(request.param)
