"""A crash right at a job's commit, which the soak's random kills seldom hit: here every commit is such a one."""

import hashlib
import math

import pytest

from steadyfit_store import jobs
from steadyfit_store.scratch import sweep_scratch
from steadyfit_store.tables import JobRow
from steadyfit_worker import checkpoints
from steadyfit_worker.attempt import Attempt
from steadyfit_worker.job_process import run_attempt
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.ledgers import ledger, privatization, put_caps
from tests.support.runs import tiny
from tests.support.workers import WORKER, claim, live_worker

pytestmark = [on_sqlite, pytest.mark.slow]


class Unacknowledged(Attempt):
    """The database dies after each commit and before its answer, so the transaction is run again."""

    def end(self, transition):
        super().end(transition)
        return super().end(transition)


class Killed(BaseException):
    pass


class Dying(Attempt):
    """A job's first attempt is killed after one commit, its second after two, and so on."""

    commits = 0

    def end(self, transition):
        if self.commits < self.claim.attempt:
            result = super().end(transition)
            self.commits += 1
            if self.commits < self.claim.attempt:
                return result
        raise Killed


@pytest.fixture(params=[Unacknowledged, Dying])
def work_interrupted(request, store, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS_APART", 0)
    monkeypatch.setattr(checkpoints, "_SHARE_OF_TIME", math.inf)

    def drain():
        kinds = set()
        while claimed := claim(store):
            kinds.add(claimed.kind)
            try:
                run_attempt(request.param(store, claimed, WORKER.memory))
            except Killed:
                with store.database.writing() as session:
                    job = session.get(JobRow, claimed.job_id)
                    if job.status == "running":
                        jobs.requeue(session, claimed)
            sweep_scratch(store)
        assert store.artifacts.keys("scratch") == []
        return kinds

    return drain


@pytest.mark.parametrize(
    ("spec", "kinds"),
    [(digits(), {"train", "privatize"}), (tiny(training={"epochs": 3, "restarts": {"every": 2}}), {"train", "shard"})],
    ids=["linear", "shards"],
)
def test_an_experiment_has_the_same_results(api, store, work_here, work_interrupted, spec, kinds):
    def results(path):
        found = api.results(path)
        return found | {"privatizations": [each["accuracy"] for each in found["privatizations"]]}

    undisturbed = api.submit(spec)
    work_here()
    live_worker(store, "one"), live_worker(store, "other")
    interrupted = api.submit(spec)
    assert work_interrupted() == kinds
    assert results(interrupted) == results(undisturbed)


def test_an_audit_has_the_same_findings(api, privatized, work_here, work_interrupted):
    [path], findings = privatized(digits(data={"dataset": "digits", "pool_size": 60})), []
    for work in (work_here, work_interrupted):
        audit = api.post(f"{path}/audits", {"targets": 4, "canaries": 0})
        work()
        findings.append({name: api.get(f"/v1/audits/{audit['id']}")[name] for name in ("status", "attacks")})
    assert findings[1] == findings[0] | {"status": "succeeded"}


def test_an_audit_that_has_used_up_its_crashes_leaves_no_checkpoint(api, store, privatized, monkeypatch):
    def store_and_die(self, checkpoint):
        keep(self, checkpoint)
        raise Killed

    [path], keep = privatized(digits(data={"dataset": "digits", "pool_size": 60})), checkpoints.Checkpoints.store
    monkeypatch.setattr(checkpoints.Checkpoints, "offer", store_and_die)
    audit, kept = api.post(f"{path}/audits", {"targets": 64, "canaries": 0}), []
    while claimed := claim(store):
        with pytest.raises(Killed):
            run_attempt(Attempt(store, claimed, WORKER.memory))
        with store.database.writing() as session:
            jobs.crash(session, claimed, "it was killed")
        sweep_scratch(store)
        kept.append(len(store.artifacts.keys("scratch")))
    assert (api.get(f"/v1/audits/{audit['id']}")["error"]["code"], kept) == ("crashed", [1, 1, 0])


def test_a_release_keeps_one_model_and_spends_once(api, store, work_interrupted):
    path = privatization(api, store, "digits", {"protects": "everyone", "epsilon": 1})
    put_caps(api, "digits", epsilon_cap=1)
    queued = api.post(f"{path}/releases")
    work_interrupted()
    [release] = (entered := ledger(api, "digits"))["releases"]
    [key] = store.artifacts.keys(queued["id"])
    assert (release["status"], entered["epsilon"]) == ("succeeded", pytest.approx(1, abs=1e-4))
    assert hashlib.sha256(store.artifacts.read(key)).hexdigest() == release["model_sha256"]
