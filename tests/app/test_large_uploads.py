"""Uploads that are too large for the API to read itself."""

import io
import json
import operator
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from steadyfit.spec.tables import TableOptions
from steadyfit_app import limits
from steadyfit_app.datasets import large, reader
from steadyfit_app.subprocesses import call_in_subprocess
from steadyfit_store import jobs, large_uploads
from steadyfit_store.clock import utc_now
from steadyfit_store.deletion import collect_garbage
from steadyfit_store.schema import migrate
from steadyfit_store.settings import Settings
from steadyfit_store.tables import DeletedFilesRow, JobRow
from steadyfit_store.uploads import storing_files
from steadyfit_store.workers import deregister
from steadyfit_worker.job_process import run_attempt
from steadyfit_worker.memory import requeue_for_more_memory
from tests.app.test_deletion import tables_in_use
from tests.app.test_joined_ledgers import store_as_earlier_versions_did
from tests.support.data import blobs, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.servers import eventually
from tests.support.service import serving
from tests.support.tables import as_csv, as_tar, as_xlsx, as_zip, patients, pictures
from tests.support.workers import attempt, claim, drain_here, live_worker

pytestmark = pytest.mark.slow
TABLE = patients(200)
DECLARED = {"income": {"mean": 45_000, "std": 25_000, "missing": [-1]}, "weight": "ignored"}


@pytest.fixture(autouse=True)
def _read_here(monkeypatch):
    monkeypatch.setattr(reader, "read_in_subprocess", operator.call)


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(reader, "SMALL_BYTES", 100)


def with_worker(store, send, work=lambda store, claimed: run_attempt(attempt(store, claimed))):
    """Gives the response to a request, for which a worker has been handed a `read` job."""
    live_worker(store, "here")
    with ThreadPoolExecutor(1) as sender:
        response = sender.submit(send)
        claimed = eventually(lambda: claim(store) or response.done())
        assert claimed is not True, f"no job was queued: {response.result().text}"
        assert claimed.kind == "read"
        work(store, claimed)
        return response.result()


def as_stored(api, store, response):
    """All that an upload has left, which is then deleted."""
    assert response.status_code == 201, response.text
    [key] = store.artifacts.keys("")
    found = response.json(), store.artifacts.read(key), api.get("/v1/datasets/mine/ledger")
    assert api.http.delete("/v1/datasets/mine").status_code == 204
    return found


def assert_nothing_is_left(store):
    assert (store.artifacts.keys(""), tables_in_use(store) - {"workers"}) == ([], set())


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        (as_csv(TABLE), {"label": "outcome", "columns": json.dumps(DECLARED), "test_file": as_xlsx(patients(seed=1))}),
        (TABLE.to_parquet(), {"label": "income", "task": "regression"}),
        (npz(blobs()), {}),
    ],
    ids=["csv and xlsx", "parquet", "npz"],
)
def test_a_worker_stores_what_the_api_would(api, store, monkeypatch, content, fields):
    send = partial(api.upload, "mine", content, **fields)
    small = as_stored(api, store, send())
    monkeypatch.setattr(reader, "SMALL_BYTES", 100)
    assert as_stored(api, store, with_worker(store, send)) == small
    assert_nothing_is_left(store)


@on_sqlite
def test_a_small_file_with_many_categories_is_encoded_by_a_worker(api, store):
    rows = np.arange(3000)
    table = pd.DataFrame({"a": [f"a{each % 1000}" for each in rows], "y": rows % 2})
    assert len(content := as_csv(table)) < reader.SMALL_BYTES / 100
    assert with_worker(store, partial(api.upload, "mine", content, label="y")).json()["shape"][0] > 900


@on_sqlite
def test_a_small_table_is_compared_with_a_large_one_by_a_worker(api, store, monkeypatch):
    whole = patients(30_000)
    assert api.upload("whole", as_csv(whole), label="outcome").status_code == 201
    monkeypatch.setattr(reader, "SMALL_BYTES", 100_000)
    [joined] = with_worker(store, partial(api.upload, "part", as_csv(whole[:100]), label="outcome")).json()["joined"]
    assert (joined["dataset"], joined["reason"]) == ("whole", "shared_rows")


@pytest.mark.usefixtures("all_are_large")
def test_a_worker_refuses_as_the_api_would(api, store, monkeypatch):
    def refusal(status, name, label):
        return problem(with_worker(store, partial(api.upload, name, as_csv(TABLE), label=label)), status)

    typo = refusal(422, "mine", "outcom")
    assert (typo["code"], typo["errors"][0]["loc"]) == ("invalid_dataset", ["file"])
    assert "Did you mean 'outcome'" in typo["detail"]
    assert refusal(409, "digits", "outcome")["code"] == "name_taken"
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 5000)
    assert "limit of 5,000" in refusal(422, "mine", "outcome")["detail"]
    assert_nothing_is_left(store)


@on_sqlite
@pytest.mark.usefixtures("all_are_large")
def test_a_worker_that_runs_out_of_memory_gives_the_remedy(api, store, monkeypatch):
    def outgrow(store, claimed):
        with store.database.writing() as session:
            requeue_for_more_memory(session, claimed, 10**15, "It grew")

    def die(store, claimed):
        while claimed:
            with store.database.writing() as session:
                jobs.crash(session, claimed, "it was killed")
            claimed = claim(store)

    send = partial(api.upload, "mine", as_csv(TABLE), label="outcome")
    assert "STEADYFIT_JOB_MEMORY" in problem(with_worker(store, send, outgrow), 422)["detail"]
    assert "want of memory" in problem(with_worker(store, send, die), 422)["detail"]
    monkeypatch.setattr("steadyfit.data.dataset._SPARE_BYTES", 2**60)
    assert "does not fit in memory" in problem(with_worker(store, send), 422)["detail"]
    assert_nothing_is_left(store)


@pytest.mark.usefixtures("all_are_large")
def test_an_upload_is_stored_once_if_its_worker_is_lost_and_comes_back(api, store, monkeypatch):
    def freeze_before_storing(store, claimed):
        def late(*arguments, **options):
            with store.database.writing() as session:
                deregister(session, live_worker_here)
            eventually(lambda: api.http.get("/v1/datasets/mine").is_success)
            add_dataset(arguments[0], "twice", *arguments[2:], **options)

        monkeypatch.setattr(large_uploads, "add_dataset", late)
        run_attempt(attempt(store, claimed))

    live_worker_here, add_dataset = live_worker(store, "here"), large_uploads.add_dataset
    response = with_worker(store, partial(api.upload, "mine", npz(blobs())), freeze_before_storing)
    as_stored(api, store, response)
    assert_nothing_is_left(store)


@on_sqlite
@pytest.mark.usefixtures("all_are_large")
def test_with_no_worker_a_process_of_its_own_refuses_and_may_be_killed(api, store, monkeypatch):
    assert "Did you mean 'outcome'" in problem(api.upload("mine", as_csv(TABLE), label="outcom"), 422)["detail"]
    monkeypatch.setattr(reader, "call_in_subprocess", lambda _: call_in_subprocess(partial(signal.raise_signal, 9)))
    assert "want of memory" in problem(api.upload("mine", npz(blobs())), 422)["detail"]
    assert_nothing_is_left(store)


@on_sqlite
@pytest.mark.usefixtures("all_are_large")
def test_a_service_that_stops_withdraws_its_job(api, store):
    stop = api.http.app.state.service.closing.set
    response = with_worker(store, partial(api.upload, "mine", npz(blobs())), lambda *_: stop())
    assert problem(response, 503)["code"] == "service_stopping"
    assert_nothing_is_left(store)


@on_sqlite
@pytest.mark.usefixtures("all_are_large")
def test_an_upload_that_no_worker_takes_is_read_without_one(api, store, monkeypatch):
    monkeypatch.setattr(large, "_UNTAKEN_SECONDS", 0.3)
    live_worker(store, "never woken")
    as_stored(api, store, api.upload("mine", npz(blobs())))
    assert_nothing_is_left(store)


@on_sqlite
@pytest.mark.usefixtures("all_are_large")
def test_a_short_outage_does_not_fail_the_waiting_request(api, store, monkeypatch):
    def work(store, claimed):
        def fail(*_):
            has_failed.set()
            raise OperationalError("", None, Exception("the server closed the connection"))

        with monkeypatch.context() as patch:
            patch.setattr(large, "can_take", fail)
            assert has_failed.wait(60)
        run_attempt(attempt(store, claimed))

    has_failed = threading.Event()
    as_stored(api, store, with_worker(store, partial(api.upload, "mine", npz(blobs())), work))


@on_sqlite
@pytest.mark.usefixtures("all_are_large")
def test_waiting_uploads_leave_threads_for_other_requests(api, store):
    def queued():
        with store.database.reading() as session:
            return len(session.scalars(select(JobRow.id)).all())

    live_worker(store, "never woken")
    with ThreadPoolExecutor(45) as senders:
        responses = [senders.submit(api.upload, f"mine-{number}", npz(blobs())) for number in range(45)]
        try:
            eventually(lambda: queued() >= 16)
            assert (api.get("/v1/experiments")["items"], queued()) == ([], 16)
        finally:
            api.http.app.state.service.closing.set()
        assert {response.result().status_code for response in responses} == {503}
    assert_nothing_is_left(store)


def test_the_files_of_an_api_that_died_go_soon_after_they_were_read(api, store):
    never_left = storing_files(store, {"file": io.BytesIO(as_csv(TABLE))})
    upload_id, options = never_left.__enter__().upload_id, TableOptions(label="outcome")
    fields = {"name": "mine", "parts": ("file",), "continued": None, "max_bytes": 10**9, "is_preview": False}
    large_uploads.put_reading(store, upload_id, large_uploads.Reading(options=options, **fields))
    with store.database.writing() as session:
        jobs.enqueue(session, "read", upload_id)
    assert drain_here(store) == ["read"]
    collect_garbage(store)
    assert store.artifacts.keys("archives")  # a live API may still want the findings
    with store.database.writing() as session:
        session.execute(update(JobRow).values(finished_at=utc_now() - timedelta(minutes=6)))
    collect_garbage(store)
    assert (store.artifacts.keys("archives"), api.get("/v1/datasets/mine")["status"]) == ([], "succeeded")
    with store.database.reading() as session:
        assert (session.scalars(select(JobRow)).all(), session.scalar(select(DeletedFilesRow.is_removed))) == ([], True)


@on_sqlite
def test_long_names_count_toward_an_archives_size(api, store, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100_000)
    names = {f"{number % 2}/{'n' * 10_000}{number}.png": b"" for number in range(20)}
    assert "The archive's entries" in problem(api.upload("mine", as_tar(names)), 422)["detail"]


@on_sqlite
def test_a_worker_previews_as_the_api_would(api, store, monkeypatch):
    def send(label):
        return api.http.post("/ui/parts/upload", data={"name": "a", "label": label}, files={"file": as_csv(TABLE)})

    pages = {label: send(label).text for label in ("", "outcome", "outcom")}
    assert len(set(pages.values())) == 3
    monkeypatch.setattr(reader, "SMALL_BYTES", 100)
    assert {label: with_worker(store, partial(send, label)).text for label in pages} == pages
    assert_nothing_is_left(store)


@on_sqlite
@pytest.mark.usefixtures("all_are_large")
def test_a_large_earlier_table_is_sketched_before_it_is_deleted(api, store):
    store_as_earlier_versions_did(store, "ward", TABLE)
    assert api.http.put("/v1/datasets/ward/ledger", json={"cap": 1}).is_success
    assert api.http.delete("/v1/datasets/ward").status_code == 204
    [joined] = with_worker(store, partial(api.upload, "next", as_csv(TABLE[:190]), label="outcome")).json()["joined"]
    assert (joined["dataset"], joined["reason"]) == ("ward", "shared_rows")


@pytest.mark.servers
@pytest.mark.xdist_group("s3")
@pytest.mark.usefixtures("all_are_large")
def test_a_large_archive_is_checked_by_one_job_and_decoded_by_another_through_a_bucket(s3, tmp_path):
    settings = Settings(home=tmp_path, artifacts_url=s3.new_url())
    migrate(settings.database())
    with serving(settings) as (api, store):
        bad = with_worker(store, partial(api.upload, "mine", as_zip(pictures() | {"../up.png": b""})))
        assert "leads out" in problem(bad, 422)["detail"]
        assert with_worker(store, partial(api.upload, "mine", as_zip(pictures()))).status_code == 202
        assert drain_here(store) == ["decode"]
        collect_garbage(store)
        assert (api.get("/v1/datasets/mine")["status"], store.artifacts.keys("archives")) == ("succeeded", [])
        with store.database.reading() as session:
            assert session.scalars(select(JobRow.kind)).all() == ["decode"]
