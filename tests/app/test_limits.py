import json

import numpy as np
from sqlalchemy import event

from steadyfit_app import limits
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem

JSON = {"Content-Type": "application/json"}


@on_sqlite
def test_a_body_past_the_limit_is_refused_whether_or_not_it_says_its_length(api):
    body = json.dumps(digits()).encode().ljust(limits.JSON_BYTES)
    assert api.http.post("/v1/experiments", content=body, headers=JSON).status_code == 202
    for content in (body + b" ", iter([body, b" "])):
        assert (
            "1,048,576 bytes" in problem(api.http.post("/v1/experiments", content=content, headers=JSON), 413)["detail"]
        )


@on_sqlite
def test_nesting_past_the_limit_is_refused(api):
    def detail(depth):
        return problem(api.http.post("/v1/sweeps", content="[" * depth + "]" * depth, headers=JSON), 422)["detail"]

    assert "limit" not in detail(32)
    assert "limit of 32" in detail(33)


@on_sqlite
def test_an_upload_has_its_own_limits_packed_and_unpacked(api, monkeypatch):
    large = blobs(rows=300, features=1000)
    assert api.upload("large", npz(large)).status_code == 201
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 100_000)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 200_000)
    assert "100,000 bytes" in problem(api.upload("packed", npz(large)), 413)["detail"]
    zeros = large | {name: np.zeros_like(large[name]) for name in ("x_train", "x_test")}
    assert "limit of 200,000" in problem(api.upload("unpacked", npz(zeros, np.savez_compressed)), 422)["detail"]
    assert len(api.get("/v1/datasets")["items"]) == 4


def test_a_full_queue_takes_no_more_work_until_there_is_room(api, privatized, monkeypatch):
    [privatization] = privatized(digits())
    trained = f"/v1/experiments/{api.get(privatization)['experiment_id']}"
    monkeypatch.setattr(limits, "QUEUED_JOBS", 2)
    waiting = api.submit(digits())
    for path, body in [
        ("/v1/experiments", digits()),
        ("/v1/sweeps", {"base": digits(), "grid": {"seed": [1]}}),
        ("/v1/presets/weight-decay/sweeps", {}),
        *((f"{trained}/{part}", {}) for part in ("privatizations", "privacy-curves", "dp-baselines")),
        *((f"{privatization}/{part}", {}) for part in ("audits", "releases")),
    ]:
        assert "limit of 2 jobs" in problem(api.http.post(path, json=body), 429)["detail"]
    assert (len(api.get("/v1/experiments")["items"]), api.get("/v1/datasets/digits/ledger")["spent"]) == (2, 0)
    api.post(f"{waiting}/cancel", status=200)
    api.submit(digits())


@on_sqlite
def test_a_sweep_that_would_overfill_the_queue_is_refused_before_any_of_it_is_written(api, monkeypatch):
    monkeypatch.setattr("steadyfit_app.sweeps.submission.SweepPlan", None)
    sweep = {"base": digits(privacy=[{"budget": 1}] * 100), "grid": {"seed": list(range(199))}}
    assert "limit of 20,000 jobs" in problem(api.http.post("/v1/sweeps", json=sweep), 429)["detail"]
    too_many = digits(privacy=[{"budget": 1}] * 101)
    assert "at most 100" in problem(api.http.post("/v1/experiments", json=too_many), 422)["detail"]


def test_a_full_database_is_told_from_one_that_is_away(api, store):
    def fill(connection, _):
        if store.database.engine.dialect.name == "sqlite":
            connection.execute("PRAGMA max_page_count = 1")  # which is taken as its present size
        else:
            connection.execute(
                "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql;"
                "CREATE OR REPLACE TRIGGER refuse BEFORE INSERT ON experiments EXECUTE FUNCTION refuse(); COMMIT"
            )

    store.database.engine.dispose()
    event.listen(store.database.engine, "connect", fill)
    refused = api.http.post("/v1/sweeps", json={"base": digits(), "grid": {"seed": list(range(100))}})
    assert problem(refused, 507)["code"] == "disk_full"
    assert api.get("/v1/experiments")["items"] == []
