"""The claim, the lease and the fence, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from sqlalchemy.exc import OperationalError

from steadyfit_store import jobs, scheduling
from steadyfit_store.jobs import ClaimLost
from steadyfit_store.tables import JobRow
from steadyfit_worker.reconciler import Reconciler
from tests.support.workers import WORKER

LONG, OVER = 600, -1


@pytest.fixture
def do(store):
    """Calls a transition in a transaction of its own."""

    def transition(function, *arguments):
        with store.database.writing() as session:
            return function(session, *arguments)

    return transition


def claim(do, lease=LONG):
    return do(scheduling.claim_next, WORKER, lease)


def row(do, job):
    return do(lambda session: session.get_one(JobRow, job.id))


def to_all(do, transition, owner):
    do(lambda session: transition(jobs.lock_owned(session, owner)))


def test_jobs_are_claimed_by_priority_and_then_by_age(do):
    for kind, owner in [("train", "a"), ("train", "b"), ("privatize", "c")]:
        do(jobs.enqueue, kind, owner)
    assert [claim(do).owner_id for _ in range(3)] == ["c", "a", "b"]
    assert claim(do) is None


@pytest.mark.slow
def test_racing_workers_claim_each_job_once(do):
    ids = [do(jobs.enqueue, "train", "a").id for _ in range(60)]

    def take_all(_):
        return [taken.job_id for taken in iter(lambda: claim(do), None)]

    with ThreadPoolExecutor(6) as workers:
        assert sorted(job for taken in workers.map(take_all, range(6)) for job in taken) == ids


def test_a_claim_pins_no_job_that_merely_has_no_experiment_either(do):
    taken, other = do(jobs.enqueue, "train", "a"), do(jobs.enqueue, "train", "b")
    claim(do)
    assert (row(do, taken).threads, row(do, other).threads) == (WORKER.threads, None)


def test_a_job_waits_for_what_it_needs(do):
    first = do(jobs.enqueue, "train", "a")
    second = do(jobs.enqueue, "privatize", "a", [first])
    running = claim(do)
    assert (running.job_id, claim(do), do(scheduling.any_ready, WORKER)) == (first.id, None, False)
    do(jobs.succeed, running)
    assert claim(do).job_id == second.id


def test_a_failure_reaches_all_that_need_the_job_and_a_retry_revives_them(do):
    chain = [do(jobs.enqueue, "train", "a")]
    for _ in range(2):
        chain.append(do(jobs.enqueue, "privatize", "a", chain[-1:]))
    do(jobs.fail, claim(do), "diverged", "NUL \0 and \ud800")
    assert [row(do, job).error_code for job in chain] == ["diverged", "dependency_failed", "dependency_failed"]
    assert row(do, chain[0]).error_detail == r"NUL \x00 and \ud800"
    to_all(do, jobs.retry, "a")
    assert [(row(do, job).status, row(do, job).error_code) for job in chain] == [("queued", None)] * 3


def test_a_retry_keeps_what_succeeded(do):
    done, stopped = do(jobs.enqueue, "train", "a"), do(jobs.enqueue, "train", "a")
    do(jobs.succeed, claim(do))
    to_all(do, jobs.cancel, "a")
    to_all(do, jobs.retry, "a")
    assert (row(do, done).status, row(do, stopped).status) == ("succeeded", "queued")


def test_only_a_lease_that_has_run_out_expires(do):
    renewed, silent = do(jobs.enqueue, "train", "a"), do(jobs.enqueue, "train", "b")
    do(jobs.renew, claim(do, OVER), LONG)
    claim(do, OVER)
    assert [job.owner_id for job in do(jobs.expire_leases, do(jobs.database_time))] == ["b"]
    assert (row(do, renewed).status, row(do, silent).status) == ("running", "queued")


@pytest.mark.parametrize("how", ["taken over", "cancelled", "cancelled and retried"])
def test_a_claim_that_is_gone_can_change_nothing(do, how):
    job = do(jobs.enqueue, "train", "a")
    stale = claim(do, OVER)
    do(jobs.expire_leases, do(jobs.database_time)) if how == "taken over" else to_all(do, jobs.cancel, "a")
    if how == "cancelled and retried":
        to_all(do, jobs.retry, "a")
    claim(do)

    writes = [(jobs.hold,), (jobs.renew, 1), (jobs.succeed,), (jobs.fail, "x", "y"), (jobs.requeue,), (jobs.crash, "z")]
    for write, *arguments in writes:
        with pytest.raises(ClaimLost):
            do(write, stale, *arguments)
    assert row(do, job).status == ("cancelled" if how == "cancelled" else "running")


def test_crashes_use_up_attempts_and_shutdowns_do_not(do):
    job = do(jobs.enqueue, "train", "a")
    for _ in range(5):
        do(jobs.requeue, claim(do))
    for _ in range(jobs.MAX_CRASHES):
        do(jobs.crash, claim(do), "it was killed")
    failed = row(do, job)
    assert (failed.status, failed.error_code, failed.attempt) == ("failed", "crashed", 8)
    assert "it was killed" in failed.error_detail


@pytest.mark.parametrize(
    "passes",
    [[0, 4, 8, 12], [0, 4, 8, 60, 64, 68, 72], [0, 4, 8, "outage", 9, 13, 17, 21]],
    ids=["start", "pause", "outage"],
)
def test_the_reconciler_watches_for_one_unbroken_lease_before_it_expires_any(store, do, monkeypatch, passes):
    job, start = do(jobs.enqueue, "train", "a"), do(jobs.database_time)
    claim(do, OVER)
    reconciler, statuses = Reconciler(store.database, lease_seconds=10), []

    def clock(session):
        if moment == "outage":
            raise OperationalError("", None, Exception())
        return start + moment

    monkeypatch.setattr(jobs, "database_time", clock)
    for moment in passes:  # noqa: B007
        with suppress(OperationalError):
            reconciler.expire_leases()
        statuses.append(row(do, job).status)
    assert statuses == ["running"] * (len(passes) - 1) + ["queued"]


@pytest.mark.parametrize(
    ("statuses", "overall"),
    [
        ("queued queued", "queued"),
        ("succeeded queued", "running"),
        ("succeeded failed queued", "running"),
        ("succeeded failed cancelled", "failed"),
        ("succeeded cancelled", "cancelled"),
        ("succeeded succeeded", "succeeded"),
    ],
)
def test_a_resources_status_is_final_only_when_no_job_is_left(statuses, overall):
    assert jobs.overall_status([JobRow(status=status) for status in statuses.split()]) == overall
