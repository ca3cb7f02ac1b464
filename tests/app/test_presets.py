import pytest

import steadyfit
from tests.support.data import blobs, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem


@pytest.fixture
def table(api):
    assert api.upload("table", npz(blobs())).status_code == 201
    return {"scale": "tiny", "dataset": "table"}


@pytest.mark.slow
def test_every_listed_preset_gives_specs_that_can_be_submitted_as_they_are(api):
    for listed in api.get("/v1/presets")["items"]:
        spec = api.get(f"/v1/presets/{listed['name']}", scale="paper")["cases"][-1]["spec"]
        assert api.post("/v1/experiments", spec)["spec"] == spec
    assert len(api.get("/v1/experiments")["items"]) == 13


@on_sqlite
def test_a_preset_runs_as_a_sweep(api, work_here, table, tmp_path):
    cases = api.get("/v1/presets/combinations", **table)["cases"]
    assert [(case["label"], case["paper"]["accuracy"]) for case in cases] == [("linear, combined", 0.752)]
    again = {"Idempotency-Key": "one"}
    [path] = {
        api.http.post("/v1/presets/combinations/sweeps", json=table, headers=again).headers["location"] for _ in "12"
    }
    work_here()
    (tmp_path / "table.npz").write_bytes(npz(blobs()))
    spec = cases[0]["spec"]
    expected = steadyfit.run(spec | {"data": spec["data"] | {"dataset": tmp_path / "table.npz"}})
    assert [(row["case"], row["budget"], row["privatized_accuracy"]) for row in api.get(f"{path}/table")["items"]] == [
        ("linear, combined", private.budget, pytest.approx(private.accuracy)) for private in expected.privatizations
    ]


@pytest.mark.parametrize(
    ("name", "choices", "status", "words"),
    [
        ("weight_decay", {}, 404, "Did you mean 'weight-decay'?"),
        ("weight-decay", {"scale": "smal"}, 422, "Did you mean 'small'?"),
        ("weight-decay", {"dataset": "tabel"}, 422, "Did you mean 'table'?"),
        ("tree-nets", {"dataset": "table"}, 422, "Name a data set of images"),
    ],
)
@on_sqlite
def test_a_bad_choice_is_refused_and_queues_nothing(api, table, name, choices, status, words):
    path = f"/v1/presets/{name}"
    for response in (api.http.get(path, params=choices), api.http.post(f"{path}/sweeps", json=choices)):
        assert words in problem(response, status)["detail"]
    assert api.get("/v1/experiments")["items"] == []
