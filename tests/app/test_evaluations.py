"""Privacy curves, audits, DP-SGD baselines and rankings, over HTTP."""

import csv
import io

import pytest

import steadyfit
from steadyfit.audits.audit import audit
from steadyfit.audits.report import AuditSettings
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import assert_has_fields, problem
from tests.support.runs import Run, tiny


def test_a_curve_is_privatizations_at_many_budgets_from_one_request(api, work_here):
    spec = digits(data={"dataset": "digits", "public_size": 100}, replicas={"count": 16}, privacy=[])
    experiment = api.submit(spec)
    assert problem(api.http.post(f"{experiment}/privacy-curves"), 409)["code"] == "not_trained"
    work_here()
    asked = api.post(f"{experiment}/privacy-curves", {"shape": "feature", "budgets": [0.5, 0.001, 0.5]})
    usual = api.http.post(f"{experiment}/privacy-curves").headers["location"]
    work_here()
    curve = api.get(f"/v1/privacy-curves/{asked['id']}")
    expected = steadyfit.run(spec | {"privacy": [{"shape": "feature", "budget": b} for b in (0.001, 0.5)]})
    for point, private in zip(curve["points"], expected.privatizations, strict=True):
        assert_has_fields(point, private)
        assert api.get(f"/v1/privatizations/{point['id']}") == point
    assert api.get(f"{experiment}/privacy-curves")["items"] == [curve, api.get(usual)]
    assert [point["budget"] for point in api.get(usual)["points"]] == [2.0**-n for n in range(12, 0, -1)]


@pytest.mark.parametrize(
    ("body", "loc"),
    [({"budgets": [0.1, 0]}, ["budgets", 1]), ({"budgets": []}, ["budgets"]), ({"shape": "diagonal"}, ["shape"])],
)
@on_sqlite
def test_a_curve_that_cannot_be_computed_is_refused(api, body, loc):
    refused = api.http.post(f"{api.submit(digits())}/privacy-curves", json=body)
    assert [error["loc"] for error in problem(refused, 422)["errors"]] == [loc]


def test_an_audit_and_a_dp_baseline_run_as_jobs(api, work, privatized):
    [privatization] = privatized(digits())
    experiment = f"/v1/experiments/{api.get(privatization)['experiment_id']}"
    queued = api.http.post(f"{privatization}/audits")
    assert (queued.status_code, queued.json()["verdict"]) == (202, None)
    baseline = api.post(f"{experiment}/dp-baselines", {"runs": 1, "max_norm": 2})
    assert (baseline["settings"]["epochs"], baseline["settings"]["max_norm"]) == (4, 2)
    work()

    run, found = Run(digits()), api.get(queued.headers["location"])
    expected = audit(run.ensemble, run.spec.privacy[0], AuditSettings())
    assert (found["verdict"], found["exposed_rows"]) == (expected.verdict, expected.exposed_rows)
    assert api.get(f"{privatization}/audits")["items"] == [found]

    [baseline] = api.get(f"{experiment}/dp-baselines")["items"]
    assert api.get(f"/v1/dp-baselines/{baseline['id']}") == baseline
    assert [(each["matched"], "56.25%" in each["label"]) for each in baseline["comparisons"]] == [
        ("generic", True),
        ("tight", True),
    ]
    assert baseline["ours"] == [api.get(privatization)]
    assert baseline["membership_bound"] == found["membership_bound"]
    assert "stronger kind" in baseline["note"]
    assert problem(api.http.get(f"/v1/audits/{baseline['id']}"), 404)["code"] == "not_found"


@on_sqlite
def test_an_audit_or_a_baseline_that_cannot_work_is_refused_with_the_remedy(api, privatized):
    [few] = privatized(digits(replicas={"count": 2}))
    assert "at least 4" in problem(api.http.post(f"{few}/audits"), 409)["detail"]
    assert problem(api.http.post(f"{few}/audits", json={"targets": 1}), 422)["errors"][0]["loc"] == ["targets"]
    assert problem(api.http.post(f"{few}/audits", content="{}"), 422)["code"] == "invalid_content_type"
    for model, body, words in [
        ({"kind": "cnn", "norm": "batch"}, {}, "model.norm set to `group`"),
        ("least_squares", {}, "with `linear`"),
        ("linear", {"budget": 0}, "budget"),
        ("linear", {"budget": 0.5, "batch_size": 1}, "Use more epochs"),
        ("linear", {"learning_rate": 1e39}, "too large"),
    ]:
        refused = api.http.post(f"{api.submit(tiny(model))}/dp-baselines", json=body)
        assert words in problem(refused, 422)["detail"]


def test_a_sweep_is_ranked_on_validation_rows_with_its_pareto_front(api, work_here):
    base = digits(data={"dataset": "digits", "validation_size": 300}, privacy=[{"budget": 0.002}, {"budget": 0.5}])
    grid = {"training.learning_rate": [0.02, 0.2, 2], "training.weight_decay": [0, 0.3]}
    path = f"/v1/sweeps/{api.post('/v1/sweeps', {'base': base, 'grid': grid})['id']}"
    assert {row["rank"] for row in api.get(f"{path}/ranking", budget=0.002)["items"]} == {None}
    work_here()
    table = [row for row in api.get(f"{path}/table")["items"] if row["budget"] == 0.002]
    ranking = api.get(f"{path}/ranking", budget=0.002)["items"]
    assert [row["rank"] for row in ranking] == [1, 2, 3, 4, 5, 6]
    best_first = sorted(table, key=lambda row: -row["privatized_validation_accuracy"])
    for row, wanted in zip(ranking, best_first, strict=True):
        scores = {"privatized_validation_score", "validation_score", "baseline_validation_score"}
        assert row.keys() - wanted.keys() == {"rank", "pareto", "metric", *scores}
        assert all(wanted[column] == value for column, value in row.items() if column in wanted)
        as_good = [
            o
            for o in table
            if o["validation_accuracy"] >= row["validation_accuracy"] and o["deviation"] <= row["deviation"]
        ]
        assert row["pareto"] == (as_good == [wanted])
    assert {row["pareto"] for row in ranking} == {True, False}
    assert "accuracy" not in ranking[0]
    lines = list(csv.DictReader(io.StringIO(api.http.get(f"{path}/ranking?budget=0.002&format=csv").text)))
    assert [line["experiment_id"] for line in lines] == [row["experiment_id"] for row in ranking]
    for query in ("", "?budget=0.3"):
        assert "protects=record&budget=0.002" in problem(api.http.get(f"{path}/ranking{query}"), 409)["detail"]


@on_sqlite
def test_restarts_are_not_ranked_by_their_summed_budget(api, work_here):
    base = digits(data={"dataset": "digits", "validation_size": 50})
    grid = {"training.restarts": [{"every": 2, "noise": {"budget": 1 / 256}}, None]}
    sweep = api.post("/v1/sweeps", {"base": base, "grid": grid})
    work_here()
    rows = api.get(f"/v1/sweeps/{sweep['id']}/ranking")["items"]
    assert [(row["training.restarts"] is None, row["rank"]) for row in rows] == [(True, 1), (False, None)]


@on_sqlite
def test_a_sweep_without_validation_rows_is_not_ranked_on_the_test_rows(api, work_here):
    sweep = api.post("/v1/sweeps", {"base": digits(), "grid": {"seed": [0]}})
    work_here()
    assert problem(api.http.get(f"/v1/sweeps/{sweep['id']}/ranking"), 409)["code"] == "no_validation_rows"
