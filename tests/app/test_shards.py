"""A network's training split into shards, which run here in whatever order a test gives them.

Most run on Postgres alone, since that is where shards run side by side.
"""

import json
from functools import cache

import pytest
import safetensors.numpy

import steadyfit
from steadyfit.stability.evaluation import evaluate
from steadyfit_store import jobs, shards
from steadyfit_store.scratch import sweep_scratch
from steadyfit_worker import checkpoints, segments, shard
from steadyfit_worker.job_process import run_attempt
from tests.support.databases import on_postgres
from tests.support.runs import Run, tiny
from tests.support.workers import attempt, claim, drain_here, live_worker

BATCH_NORM = {"kind": "resnet8", "norm": "batch", "norm_batch": 16}
NOISY_RESTARTS = {"every": 3, "noise": {"protects": "replica", "shape": "isotropic", "budget": 200}}
FOUR = tiny(training={"epochs": 4, "batch_size": 8}, replicas={"count": 4})


class Killed(BaseException):
    """Ends a job as kill -9 does, with no word to the database."""


def workers(store, count):
    return [live_worker(store, f"worker-{number}") for number in range(count)]


def split(api, store, spec):
    """The experiment's path, and the claims of its two shards."""
    workers(store, 2)
    path = api.submit(spec)
    run_attempt(attempt(store, claim(store)))
    return path, claim(store), claim(store)


def epochs(api, path):
    return [point["epoch"] for point in api.get(f"{path}/curves")["items"]]


@cache
def unsplit(spec_json):
    run = Run(json.loads(spec_json))
    run.curve[-1] = evaluate(run.ensemble, run.curve[-1]).summary
    return run


def assert_equals_an_unsplit_run(api, store, path, spec):
    whole = unsplit(json.dumps(spec))
    assert api.get(path)["status"] == "succeeded", api.get(path)["error"]
    assert api.get(f"{path}/curves")["items"] == [point.model_dump() for point in whole.curve]
    served = safetensors.numpy.load(api.http.get(f"{path}/replicas").content)
    expected = safetensors.numpy.load(whole.replicas.to_bytes())
    assert {name: array.tobytes() for name, array in served.items()} == {n: a.tobytes() for n, a in expected.items()}
    sweep_scratch(store)
    assert store.artifacts.keys("scratch") == []


@pytest.mark.parametrize(
    ("spec", "count", "segments_expected"),
    [
        (tiny(training={"epochs": 5, "measure_every": 2, "pruning": {"amount": 0.3, "when": "after"}}), 2, 1),
        (
            tiny(
                BATCH_NORM,
                {"augment": ["crop"], "validation_size": 20},
                {"epochs": 4, "batch_size": 8, "pruning": {"amount": 0.3}, "restarts": NOISY_RESTARTS},
                replicas={"count": 5, "sampling": {"kind": "random", "size": 20}},
                pretrain={"epochs": 1},
            ),
            3,
            2,
        ),
        (tiny("linear", {"augment": ["flip"]}, replicas={"count": 6}), 4, 1),
    ],
    ids=["pruned after", "restarts and live BatchNorm", "augmented linear"],
)
@on_postgres
def test_the_split_changes_no_bit(api, store, spec, count, segments_expected):
    workers(store, count)
    path = api.submit(spec)
    assert drain_here(store).count("shard") == count * segments_expected
    assert_equals_an_unsplit_run(api, store, path, spec)


@pytest.mark.slow
def test_slow_epochs_are_split_even_for_one_worker_and_go_one_at_a_time(api, store, monkeypatch):
    monkeypatch.setattr(segments, "_EPOCH_SECONDS", 1e-9)
    path = api.submit(FOUR)
    assert drain_here(store) == ["train", "shard", "shard", "shard", "shard"] * 4 + ["train"]
    assert_equals_an_unsplit_run(api, store, path, FOUR)


@on_postgres
def test_a_linear_model_is_never_split(api, store):
    workers(store, 2)
    api.submit(tiny("linear"))
    assert drain_here(store) == ["train"]


@on_postgres
def test_a_worker_that_comes_later_gets_a_share(api, store, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS_APART", 0)
    workers(store, 1)
    path, store_checkpoint = api.submit(FOUR), checkpoints.Checkpoints.store

    def store_and_add_a_worker(self, checkpoint):
        store_checkpoint(self, checkpoint)
        self._due = 0
        workers(store, 2)

    monkeypatch.setattr(checkpoints.Checkpoints, "store", store_and_add_a_worker)
    run_attempt(attempt(store, claim(store)))
    assert epochs(api, path) == [0, 1]
    assert drain_here(store) == ["shard", "shard", "train"]
    assert_equals_an_unsplit_run(api, store, path, FOUR)


@on_postgres
def test_a_point_appears_as_its_last_snapshot_arrives_and_takes_their_place(api, store, monkeypatch):
    path, first, second = split(api, store, FOUR)
    run_attempt(attempt(store, second))
    assert (epochs(api, path), api.get(path)["status"]) == ([], "running")
    seen, reduce = [], shard._reduce

    def watched(*arguments):
        reduce(*arguments)
        seen.append((epochs(api, path)[-1], sum("snapshot" in key for key in store.artifacts.keys("scratch"))))

    monkeypatch.setattr(shard, "_reduce", watched)
    run_attempt(attempt(store, first))
    assert seen == [(0, 4), (1, 3), (2, 2), (3, 1), (4, 0)]


@pytest.mark.parametrize("step", ["_deliver", "_reduce"])
@pytest.mark.parametrize("victim", ["ahead", "behind"])
@on_postgres
def test_a_shard_that_is_killed_at_any_step_does_it_again_harmlessly(api, store, monkeypatch, step, victim):
    path, *claims = split(api, store, FOUR)
    real, calls = getattr(shard, step), []

    def then_killed(*arguments):
        real(*arguments)
        calls.append(1)
        if len(calls) == (3 if victim == "ahead" else 8):
            raise Killed

    monkeypatch.setattr(shard, step, then_killed)
    for claimed in claims:
        try:
            run_attempt(attempt(store, claimed))
        except Killed:
            with store.database.writing() as session:
                jobs.crash(session, claimed, "it was killed")
    sweep_scratch(store)
    assert drain_here(store) == ["shard", "train"]
    assert_equals_an_unsplit_run(api, store, path, FOUR)


@on_postgres
def test_retry_after_a_cancel_keeps_the_shards_that_had_ended(api, store):
    path, first, _ = split(api, store, FOUR)
    run_attempt(attempt(store, first))
    assert api.post(f"{path}/cancel", status=200)["status"] == "cancelled"
    sweep_scratch(store)
    api.post(f"{path}/retry")
    assert drain_here(store) == ["shard", "train"]
    assert_equals_an_unsplit_run(api, store, path, FOUR)


@on_postgres
def test_a_shard_that_gives_way_goes_on_from_its_checkpoint(api, store):
    path, first, second = split(api, store, FOUR)
    run_attempt(attempt(store, second))
    for epoch in range(3):
        outranked = attempt(store, first)
        outranked.should_yield = True
        run_attempt(outranked)
        assert (epochs(api, path)[-1], api.get(path)["progress"]["done"]) == (epoch, epoch)
        first = claim(store)
    run_attempt(attempt(store, first))
    drain_here(store)
    assert_equals_an_unsplit_run(api, store, path, FOUR)


@on_postgres
def test_one_shards_failure_is_the_experiments_and_stops_the_others(api, store):
    spec = FOUR | {"privacy": [{"protects": "replica", "draws": 1}]}
    path, first, second = split(api, store, spec)
    attempt(store, second).fail("disk_full", "No room.")
    assert api.get(path)["error"] == {"code": "disk_full", "detail": "No room."}
    with pytest.raises(jobs.ClaimLost), store.database.writing() as session:
        jobs.renew(session, first, 60)
    api.post(f"{path}/retry")
    assert drain_here(store) == ["shard", "shard", "train", "privatize"]
    assert_equals_an_unsplit_run(api, store, path, spec)


@pytest.mark.parametrize("lost", ["replicas-from-0", "snapshot-2"])
@on_postgres
def test_a_lost_file_fails_with_the_cause_and_a_retry_starts_over(api, store, lost):
    path, first, second = split(api, store, FOUR)
    run_attempt(attempt(store, second))
    [key] = [key for key in store.artifacts.keys("scratch") if lost in key]
    store.artifacts.discard(key)
    run_attempt(attempt(store, first))
    error = api.get(path)["error"]
    assert (error["code"], key in error["detail"]) == ("checkpoint_unusable", True)
    api.post(f"{path}/retry")
    assert drain_here(store) == ["train", "shard", "shard", "train"]
    assert_equals_an_unsplit_run(api, store, path, FOUR)


@on_postgres
def test_an_overflow_reads_the_same_as_without_a_split(api, store):
    spec = tiny(training={"epochs": 30, "learning_rate": 30, "weight_decay": 1}, replicas={"count": 6})
    with pytest.raises(steadyfit.DivergedError) as whole:
        steadyfit.run(spec)
    workers(store, 3)
    path = api.submit(spec)
    drain_here(store)
    assert api.get(path)["error"] == {"code": "diverged", "detail": str(whole.value)}
    assert api.get(f"{path}/curves")["items"] == [point.model_dump() for point in whole.value.curves] != []


@pytest.mark.slow
def test_a_new_shard_never_gets_the_id_that_a_stale_claim_holds(api, store):
    path, first, _ = split(api, store, FOUR)
    with store.database.writing() as session:
        shards.delete_shards(session, first.owner_id)
    run_attempt(attempt(store, claim(store)))
    assert claim(store).kind == "shard"
    with pytest.raises(jobs.ClaimLost), store.database.writing() as session:
        jobs.hold(session, first)
    assert api.get(path)["status"] == "running"


@on_postgres
def test_a_restart_is_not_skipped_when_the_job_that_follows_the_shards_is_stopped_early(api, store, monkeypatch):
    spec = tiny(training={"epochs": 6, "batch_size": 8, "restarts": {"every": 3}}, replicas={"count": 4})
    path, *both = split(api, store, spec)
    for claimed in both:
        run_attempt(attempt(store, claimed))
    monkeypatch.setattr("steadyfit_worker.training.plan_segment", lambda *_: None)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "_LEAST_SECONDS_APART", 0)
        patch.setattr(checkpoints.Checkpoints, "offer", lambda *_: api.post(f"{path}/cancel", status=200))
        run_attempt(attempt(store, claim(store)))
    assert epochs(api, path)[-1] == 4
    api.post(f"{path}/retry")
    drain_here(store)
    assert_equals_an_unsplit_run(api, store, path, spec)


@on_postgres
def test_points_that_wait_to_be_stored_together_are_stored_before_a_checkpoint(api, store, monkeypatch):
    monkeypatch.setattr("steadyfit_worker.curves._SECONDS_APART", 1e9)
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS_APART", 0)
    monkeypatch.setattr(checkpoints, "_MOST_SECONDS_APART", 0)
    path, stored = api.submit(tiny("linear", training={"epochs": 4})), []
    monkeypatch.setattr(checkpoints.Checkpoints, "store", lambda *_: stored.append(epochs(api, path)))
    run_attempt(attempt(store, claim(store)))
    assert [*stored, epochs(api, path)] == [list(range(count)) for count in range(1, 6)]
