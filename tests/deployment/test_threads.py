"""Idle threads sleep in every process that trains, unless the user has said otherwise."""

import json
import re
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.data import digits
from tests.support.deployment import STEADYFIT, Deployment, job_processes
from tests.support.servers import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads what GNU OpenMP reports")


@pytest.fixture(autouse=True)
def _reporting(monkeypatch):
    for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "OPENBLAS_THREAD_TIMEOUT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMP_DISPLAY_ENV", "VERBOSE")


def spin_counts(output):
    """How often a waiting thread spins, as each copy of OpenMP reported when it was loaded."""
    return {int(count) for count in re.findall(r"GOMP_SPINCOUNT = '(\d+)'", output)}


@pytest.mark.servers
def test_a_jobs_threads_do_not_spin(tmp_path):
    with closing(Deployment(tmp_path)) as deployment:
        service = deployment.serve()
        path = deployment.api.submit(digits(training={"epochs": 100_000}))
        eventually(lambda: deployment.api.get(path)["summary"])
        [job] = job_processes(service)
        assert job.environ()["OPENBLAS_THREAD_TIMEOUT"] == "4"
        assert spin_counts(deployment.log) == {0}


@pytest.mark.parametrize(("policy", "spins"), [(None, False), ("ACTIVE", True)])
@pytest.mark.slow
def test_the_run_command_spins_only_if_the_user_asks_for_it(policy, spins, tmp_path, monkeypatch):
    if policy:
        monkeypatch.setenv("OMP_WAIT_POLICY", policy)
    (file := tmp_path / "spec.json").write_text(json.dumps(digits(training={"epochs": 1}, privacy=[])))
    ended = subprocess.run([*STEADYFIT, "run", file], capture_output=True, text=True, check=True)
    assert {count > 0 for count in spin_counts(ended.stderr)} == {spins}
