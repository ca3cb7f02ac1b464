"""A sweep is stored, cancelled, retried and deleted in bulk. One experiment at a time is the reference."""

import re

import pytest
from sqlalchemy import event, select, update

from steadyfit_app import limits
from steadyfit_store import bulk, jobs, scheduling
from steadyfit_store.indexing import reindex
from steadyfit_store.sweep_plans import SweepPlan
from steadyfit_store.tables import Base, ExperimentRow, JobRow
from tests.app.test_sweeps import stored_rows, submit
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.workers import WORKER

ENTRIES = [{"budget": 0.1 + 0.2}, {"budget": 1e-7, "protects": "replica"}, {"budget": 3}]
OF_SWEEPS_ALONE = ("sweeps", "sweep_points", "submissions")


def tables(store, *names):
    with store.database.reading() as session:
        chosen = (Base.metadata.tables[name] for name in names)
        return {
            each.name: session.execute(select(each).order_by(*each.primary_key)).mappings().all() for each in chosen
        }


def comparable(store):
    """Every row of the experiments, with ids and job numbers by their order, and without times and sweeps."""
    found = tables(store, *Base.metadata.tables.keys() - {*OF_SWEEPS_ALONE, "deleted_files"})
    first_job, first = found["jobs"][0]["id"], found["experiments"][0]["number"]
    ids = [row["id"] for name in ("experiments", "privatizations") for row in found[name]]

    def plain(table, name, value):
        if name in ("job_id", "needs_id") or (table, name) == ("jobs", "id"):
            return value and value - first_job
        if name == "experiment" or (table, name) == ("experiments", "number"):
            return value - first
        if name == "overview":
            return re.sub(r'"sweep_id":[^,]+', "", value)
        if name.endswith("_at") or name == "submission_id" or (table, name) == ("privatizations", "number"):
            return value is None
        return ids.index(value) if value in ids else value

    return {
        table: sorted(
            repr({name: plain(table, name, value) for name, value in row.items()})
            for row in rows
            if row.get("field") not in ("sweep_id", "created_at")
        )
        for table, rows in found.items()
    }


def test_a_sweeps_rows_are_those_of_its_specs_submitted_singly(api, store, monkeypatch):
    monkeypatch.setattr(bulk, "_ROWS_IN_A_STATEMENT", 7)
    assert api.upload("mine", npz(blobs())).status_code == 201
    grid = {"data.dataset": ["mine", "digits"], "privacy": [ENTRIES, [], ENTRIES[:1]]}
    body = {"base": digits(name="'É\"%s ?\\" * 20, seed=2**64 - 1), "grid": grid}
    sweep = api.post("/v1/sweeps?queue=gpu", body)
    in_bulk, copies = comparable(store), tables(store, "field_values", "overviews")
    assert [len(in_bulk[name]) for name in ("jobs", "job_dependencies", "dataset_uses")] == [14, 8, 3]

    with store.database.writing() as session:
        reindex(session, [each["id"] for each in sweep["experiments"]])
    assert tables(store, "field_values", "overviews") == copies

    assert api.http.delete(f"/v1/sweeps/{sweep['id']}").status_code == 204
    assert not any(tables(store, "jobs", *OF_SWEEPS_ALONE).values())
    for planned in api.post("/v1/sweeps?dry_run=true", body, status=200)["experiments"]:
        api.post("/v1/experiments?queue=gpu", planned["spec"])
    assert comparable(store) == in_bulk


def test_cancelling_and_retrying_change_each_job_as_they_would_alone(api, store):
    path = submit(api, {"seed": [0, 1, 2]}, privacy=ENTRIES)
    ids = [each["id"] for each in api.get(path)["experiments"]]
    with store.database.writing() as session:
        jobs.fail(session, scheduling.claim_next(session, WORKER, 60), "diverged", "Lower the learning rate.")
        jobs.succeed(session, scheduling.claim_next(session, WORKER, 60))
        jobs.hold(session, scheduling.claim_next(session, WORKER, 60), stage="privatizing", done=1, total=2, crashes=1)
        jobs.enqueue_later(session, "audit", "later", ids[1])
        session.execute(update(JobRow).values(memory=5))

    def states(session):
        session.flush()
        rows = session.execute(select(JobRow.__table__).order_by(JobRow.id)).mappings()
        return [{**row, "finished_at": row["finished_at"] is None} for row in rows]

    def by_the_plain_path(transition, lock):
        with store.database.writing() as session, session.begin_nested() as trial:
            before = states(session)
            transition(lock(session, *ids))
            after = states(session)
            trial.rollback()
        assert after != before
        return after

    for action, status, transition, lock in [
        ("cancel", 200, jobs.cancel, jobs.lock_working_on),
        ("retry", 202, jobs.retry, jobs.lock_owned),
    ]:
        expected, answer = by_the_plain_path(transition, lock), api.post(f"{path}/{action}", status=status)
        with store.database.reading() as session:
            assert states(session) == expected
        for member in answer["experiments"]:
            alone = api.get(f"/v1/experiments/{member['id']}")
            assert (member["status"], member["error"]) == (alone["status"], alone["error"])
        if action == "cancel":
            assert [each["id"] for each in answer["stopped"]] == [*ids[1:], "later"]


def test_writing_a_larger_sweep_takes_no_more_statements_while_it_fits_a_batch(api, store):
    sent = []

    @event.listens_for(store.database.engine, "before_cursor_execute")
    def count(connection, cursor, statement, parameters, context, is_many):
        if connection.get_execution_options().get("writes"):
            sent.extend([statement] * (len(parameters) if is_many else 1))

    def statements(points):
        sent.clear()
        path = submit(api, {"seed": list(range(points))}, privacy=ENTRIES)
        api.post(f"{path}/cancel", status=200)
        api.post(f"{path}/retry")
        assert api.http.delete(path).status_code == 204
        return len(sent)

    assert 0 < statements(1) == statements(20)


@pytest.mark.parametrize("table", ["jobs", "field_values", "privatizations"])
def test_a_failure_partway_leaves_nothing_and_the_key_can_be_used_again(api, store, table):
    def fail(cursor, statement, *_):
        if statement.startswith(f"INSERT INTO {table} "):
            raise store.database.engine.dialect.loaded_dbapi.OperationalError("the connection is lost")

    request = {"json": {"base": digits(), "grid": {"seed": [0, 1]}}, "headers": {"Idempotency-Key": "one"}}
    event.listen(store.database.engine, "do_execute", fail)
    assert problem(api.http.post("/v1/sweeps", **request), 503)["code"] == "database_unavailable"
    assert stored_rows(store) == 0
    event.remove(store.database.engine, "do_execute", fail)
    assert api.http.post("/v1/sweeps", **request).json()["count"] == 2


def meanwhile(monkeypatch, action):
    """Have `action` happen after the next sweep has been checked and planned, and before it is stored."""

    def plan(*arguments):
        monkeypatch.undo()
        planned = SweepPlan(*arguments)
        action()
        return planned

    monkeypatch.setattr("steadyfit_app.sweeps.submission.SweepPlan", plan)


def test_a_data_set_that_is_deleted_while_a_sweep_is_planned_refuses_it(api, store, monkeypatch):
    assert api.upload("mine", npz(blobs())).status_code == 201
    meanwhile(monkeypatch, lambda: api.http.delete("/v1/datasets/mine").raise_for_status())
    refused = api.http.post("/v1/sweeps", json={"base": digits(), "grid": {"data.dataset": ["digits", "mine"]}})
    assert "has just been deleted" in problem(refused, 422)["detail"]
    assert not any(tables(store, "experiments", "jobs", *OF_SWEEPS_ALONE).values())


@on_sqlite
def test_a_queue_that_fills_while_a_sweep_is_planned_refuses_it(api, store, monkeypatch):
    def fill():
        monkeypatch.setattr(limits, "QUEUED_JOBS", 4)
        api.submit(digits())

    meanwhile(monkeypatch, fill)
    problem(api.http.post("/v1/sweeps", json={"base": digits(), "grid": {"seed": [0, 1]}}), 429)
    with store.database.reading() as session:
        assert len(session.scalars(select(ExperimentRow)).all()) == 1


@on_sqlite
def test_a_sweep_that_filled_the_queue_can_be_sent_again_with_its_key(api, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_JOBS", 4)
    request = {"json": {"base": digits(), "grid": {"seed": [0, 1]}}, "headers": {"Idempotency-Key": "one"}}
    first, second = (api.http.post("/v1/sweeps", **request) for _ in range(2))
    assert (second.status_code, second.json()) == (202, first.json())
