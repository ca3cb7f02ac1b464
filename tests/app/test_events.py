"""Event streams share one poll. The reference is what GET answers."""

import asyncio
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace

import pytest
from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from steadyfit_app.context import Service
from steadyfit_app.experiments import events
from steadyfit_app.experiments.views import show_experiment
from steadyfit_store import jobs, scheduling, workers
from steadyfit_store.changes import fingerprints
from steadyfit_worker.attempt import Attempt
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.workers import WORKER


@pytest.fixture(autouse=True)
def _polling_often(monkeypatch):
    monkeypatch.setattr(events, "_SECONDS_BETWEEN_POLLS", 0.001)


def shown(store, experiment_id):
    with store.database.reading() as session:
        return show_experiment(session, experiment_id)


def follow(store, ids, scenario):
    """Run `scenario(service, *streams)`, with a stream on each of these experiments that has given its first state."""

    async def run():
        service = Service(store)
        watcher = events.Watcher(service)
        async with asyncio.timeout(120), AsyncExitStack() as stack:
            streams = [await stack.enter_async_context(aclosing(watcher.follow(shown(store, id)))) for id in ids]
            assert [(await anext(stream)).id for stream in streams] == ids
            await scenario(service, *streams)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})  # the poll ends with its last stream

    asyncio.run(run())


def test_each_kind_of_change_reaches_every_stream_on_the_experiment(api, store):
    own, claims = api.post("/v1/experiments", digits())["id"], []

    def write(change):
        with store.database.writing() as session:
            change(session)

    changes = [
        lambda: write(lambda session: workers.announce(session, WORKER, 600)),
        lambda: write(lambda session: workers.announce(session, replace(WORKER, id="second"), 600)),
        lambda: write(lambda session: workers.announce(session, WORKER, -1)),
        lambda: api.http.patch(f"/v1/experiments/{own}", json={"notes": "new"}),
        lambda: write(lambda session: claims.append(scheduling.claim_next(session, WORKER, 600))),
        lambda: write(lambda session: jobs.hold(session, claims[0], stage="training", done=1, total=4)),
        lambda: write(lambda session: jobs.hold(session, claims[0], done=2)),
        lambda: write(lambda session: jobs.hold(session, claims[0], memory=10**8)),
        lambda: write(lambda session: jobs.succeed(session, claims[0])),
        lambda: api.post(f"/v1/experiments/{own}/cancel", status=200),
    ]

    async def scenario(_, *streams):
        for change in changes:
            change()
            assert [await anext(stream) for stream in streams] == [shown(store, own)] * 2
        assert [await anext(stream, None) for stream in streams] == [None, None]

    follow(store, [own, own], scenario)


def test_no_write_of_a_real_run_changes_an_experiment_but_not_its_fingerprint(api, store, work_here, monkeypatch):
    own, seen, transact = api.post("/v1/experiments", digits())["id"], [], Attempt.transact

    def watched(*arguments, **options):
        result = transact(*arguments, **options)
        with store.database.reading() as session:
            seen.append((fingerprints(session, [own])[own], show_experiment(session, own)))
        return result

    monkeypatch.setattr(Attempt, "transact", watched)
    work_here()
    assert len(dict(seen)) > 3
    assert all(dict(seen)[fingerprint] == experiment for fingerprint, experiment in seen)


@on_sqlite
def test_an_idle_poll_takes_as_few_queries_for_many_streams_as_for_one(api, store, monkeypatch):
    sweep = api.post("/v1/sweeps", {"base": digits(), "grid": {"seed": list(range(10))}})
    queries, marks = [], []
    event.listen(store.database.engine, "before_cursor_execute", lambda *call: queries.append(call))

    def counted(*arguments):
        marks.append(len(queries))
        return fingerprints(*arguments)

    async def scenario(service, *streams):
        marks.clear()
        waiting = asyncio.gather(*(anext(stream, None) for stream in streams))
        while len(marks) < 4:
            await asyncio.sleep(0.001)
        service.closing.set()
        assert await waiting == [None] * len(streams)
        assert marks[3] - marks[2] == 4  # BEGIN, the jobs, the workers and the copies

    monkeypatch.setattr(events, "fingerprints", counted)
    for count in (1, 10):
        follow(store, [each["id"] for each in sweep["experiments"][:count]], scenario)


@on_sqlite
def test_a_deletion_ends_its_own_stream_alone_and_an_outage_ends_none(api, store, monkeypatch):
    gone, kept = (api.post("/v1/experiments", digits())["id"] for _ in range(2))
    outages = [OperationalError(None, None, OSError())] * 3

    def flaky(*arguments):
        if outages:
            raise outages.pop()
        return fingerprints(*arguments)

    async def scenario(_, first, second):
        later = asyncio.ensure_future(anext(second))
        api.http.delete(f"/v1/experiments/{gone}")
        assert (await anext(first, None), outages) == (None, [])
        api.post(f"/v1/experiments/{kept}/cancel", status=200)
        assert (await later).status == "cancelled"

    monkeypatch.setattr(events, "fingerprints", flaky)
    follow(store, [gone, kept], scenario)


@on_sqlite
def test_a_fault_of_the_poll_fails_its_streams_and_does_not_leave_them_silent(api, store, monkeypatch):
    async def scenario(_, stream):
        with pytest.raises(ZeroDivisionError):
            await anext(stream)

    monkeypatch.setattr(events, "fingerprints", lambda *_: 1 / 0)
    follow(store, [api.post("/v1/experiments", digits())["id"]], scenario)
