import logging
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update
from structlog.contextvars import get_contextvars

from steadyfit_app.context import Service
from steadyfit_app.experiments import routes
from steadyfit_app.main import create_app
from steadyfit_store import jobs
from steadyfit_store.clock import utc_now
from steadyfit_store.tables import JobRow
from steadyfit_worker.reconciler import Reconciler
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.workers import claim, live_worker


def scrape(http):
    """Each value by its metric's short name and its labels' values, in the order of their names."""
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    return {
        (sample.name.removeprefix("steadyfit_"), *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def lines(caplog, monkeypatch):
    """The fields that were bound as each line was logged."""
    seen = []

    def keep(record):
        seen.append(get_contextvars() | {"error": record.exc_info and record.exc_info[0]})

    caplog.set_level(logging.INFO, "steadyfit_app")
    monkeypatch.setattr(caplog.handler, "filters", [keep])
    return seen


def test_the_gauges_follow_jobs_and_workers(api, store):
    def state():
        return {key: value for key, value in scrape(api.http).items() if value and not key[0].startswith("http")}

    assert state() == {("database_up",): 1}
    assert scrape(api.http)["jobs", "audit", "failed"] == 0
    api.submit(digits())
    api.post("/v1/experiments?queue=gpu", digits(privacy=[]))
    assert state()["jobs_without_worker",] == 3

    worker, _ = live_worker(store, "a"), live_worker(store, "b")
    lost = claim(store, worker)
    with store.database.writing() as session:
        jobs.crash(session, lost, "killed")
        session.execute(update(JobRow).filter_by(device="cuda").values(created_at=utc_now() - timedelta(days=10)))
    claim(store, worker)
    assert state() == {
        ("database_up",): 1,
        ("jobs", "train", "running"): 1,
        ("jobs", "train", "queued"): 1,
        ("jobs", "privatize", "queued"): 1,
        ("job_crashes", "train"): 1,
        ("oldest_queued_job_seconds",): pytest.approx(10 * 86_400, rel=0.01),
        ("jobs_without_worker",): 1,
        ("workers_live", "cpu"): 2,
        ("workers_busy", "cpu"): 1,
    }


@on_sqlite
def test_requests_are_counted_under_labels_that_no_client_chooses(api, store):
    for word in ("one", "two"):
        api.http.get(f"/v1/experiments/{word}")
        api.http.get(f"/{word}")
        api.http.request(word.upper(), "/health")
        api.http.get(f"/v1/datasets/{word}", headers={"Origin": "null"})
    found = scrape(api.http)
    for name in ("http_requests_total", "http_request_seconds_count"):
        assert {key[1:]: value for key, value in found.items() if key[0] == name} == {
            ("GET", "/v1/experiments/{id}", "404"): 2,
            ("GET", "none", "404"): 2,
            ("other", "/health", "405"): 2,
            ("GET", "none", "403"): 2,
        }
    with TestClient(create_app(Service(store)), "http://127.0.0.1") as another:
        assert not any(key[0].startswith("http") for key in scrape(another))


@on_sqlite
def test_an_access_line_names_the_experiment_and_carries_a_failure(api, lines, monkeypatch):
    path = api.submit(digits())
    api.get("/v1/experiments", limit=1)
    monkeypatch.setattr(routes, "show_experiment", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        api.http.get(path)
    made = path.rpartition("/")[2]
    assert [(at["method"], at["path"], at["status"], at.get("experiment_id"), at["error"]) for at in lines] == [
        ("POST", "/v1/experiments", 202, made, None),
        ("GET", "/v1/experiments", 200, None, None),
        ("GET", path, 500, made, ZeroDivisionError),
    ]


@on_sqlite
def test_the_reconciler_names_a_job_that_lost_its_worker(api, store, lines, monkeypatch):
    made, lost = api.submit(digits()).rpartition("/")[2], claim(store)
    reconciler, later = Reconciler(store.database, lease_seconds=10), utc_now().timestamp() + 3600
    for moment in range(0, 13, 4):
        monkeypatch.setattr(jobs, "database_time", lambda _, now=later + moment: now)
        reconciler.expire_leases()
    assert lines[1:] == [{"experiment_id": made, "job_id": lost.job_id, "kind": "train", "attempt": 1, "error": None}]
