"""Metrics, baselines, warnings and diagnostics on the charts, the pages and the report."""

import html
import re

import numpy as np
import pytest
from sqlalchemy import event, null, select, update

from steadyfit.tasks.metrics import METRICS, metrics_of
from steadyfit_app.charts import render_pool, runs
from steadyfit_store import tokens
from steadyfit_store.tables import CurvePointRow, ExperimentRow, PrivatizationRow
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.service import release_from


def upload(api, name, budget=1 / 16):
    """Upload the data set of this name, and return a spec for it with four replicas and four noised models."""
    arrays = blobs(classes=2)
    if name == "numbers":
        arrays |= {f"y_{part}": 5000 + 900.0 * arrays[f"x_{part}"][:, 0] for part in ("train", "test")}
    elif name == "one":
        arrays["y_test"] *= 0
    task = "regression" if name == "numbers" else "classification"
    assert api.upload(name, npz(arrays), task=task).status_code == 201
    privacy = [{"protects": "replica", "budget": budget, "draws": 4}]
    return digits(data={"dataset": name}, replicas={"count": 4}, privacy=privacy)


def submit(api, name):
    return api.post("/v1/experiments", upload(api, name))["id"]


def chart(api, name, **query):
    return api.get(f"/v1/charts/{name}", format="json", **query)


def words(api, path, **query):
    """The text of a page, without its markup."""
    response = api.http.get(path, params=query)
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def series(spec, *fields):
    rows = spec["data"]["values"]
    return [np.array([[r[f] for r in rows if r["colour"] == colour] for f in fields]) for colour in (0, 1)]


def test_the_curves_are_of_the_very_models_that_were_scored(api, work_here):
    two, numbers = submit(api, "two"), submit(api, "numbers")
    work_here()
    shown = api.get(f"/v1/experiments/{two}")
    calibrations = series(chart(api, "calibration", experiment=two), "probability", "observed", "rows")
    rocs = series(chart(api, "roc", experiment=two), "false_positive_rate", "true_positive_rate")
    for result, (x, y), (given, observed, rows) in zip(("summary", "privatized"), rocs, calibrations, strict=True):
        assert np.trapezoid(y, x) == pytest.approx(shown[result]["metrics"]["auc"], abs=0.005)
        right = np.where(given > 0.5, observed, 1 - observed)
        assert right @ rows / 60 == pytest.approx(shown[result]["accuracy"])
    assert shown["summary"]["accuracy"] != shown["privatized"]["accuracy"]
    page = words(api, f"/ui/parts/experiments/{two}")
    assert all(text in page for text in ("Recall and precision for “1”", "Each colour is from 4 models"))

    shown = api.get(f"/v1/experiments/{numbers}")
    [(true, predicted), _] = series(chart(api, "predictions", experiment=numbers), "true", "predicted")
    assert sorted(true) == pytest.approx(sorted(5000 + 900.0 * blobs(classes=2)["x_test"][:, 0]))
    assert np.abs(predicted - true).mean() == pytest.approx(shown["summary"]["metrics"]["mae"], rel=0.1)
    [row] = chart(api, "accuracy", experiment=numbers)["data"]["values"]
    assert row["r2"] == [point["metrics"]["r2"] for point in api.get(f"/v1/experiments/{numbers}/curves")["items"]]
    assert chart(api, "roc", experiment=numbers)["mark"]["text"].startswith("This chart is for classification.")


@pytest.mark.parametrize(("name", "task"), [("two", "classification"), ("numbers", "regression")])
@on_sqlite
def test_a_report_has_every_metric_and_warning_and_a_release_its_baseline(api, store, work_here, name, task):
    id = api.post("/v1/experiments", upload(api, name, 1e-9))["id"]
    work_here()
    release = api.get(release_from(api, store, f"/v1/experiments/{id}"))
    shown, report = api.get(f"/v1/experiments/{id}"), words(api, "/v1/report", experiment=id)
    releases = words(api, "/ui/parts/releases")
    for metric in metrics_of(task):
        baseline = metric.text(shown["baseline_metrics"][metric.name])
        values = [metric.text(shown[result]["metrics"][metric.name]) for result in ("summary", "privatized")]
        assert all(text in report for text in (baseline, *values))
        assert f"{metric.label} {metric.text(release['metrics'][metric.name])} (baseline {baseline})" in releases
    assert shown["privatized"]["warnings"][0] in report

    with store.database.writing() as session:
        api.http.headers["Authorization"] = f"Bearer {tokens.create_token(session, 'outside', 'release')[1]}"
    outside = words(api, "/ui/parts/releases")
    assert (f"test {metric.label}" in outside, "baseline" in outside, "no better" in outside) == (True, False, False)


@on_sqlite
def test_a_sweep_is_drawn_by_its_own_metric_unless_another_is_requested(api, work_here, monkeypatch):
    body = {"base": upload(api, "two"), "grid": {"training.weight_decay": [0, 1]}, "metric": "log_loss"}
    sweep = api.post("/v1/sweeps", body)["id"]
    work_here()
    table = api.get(f"/v1/sweeps/{sweep}/table")["items"]
    for name, query in (("log_loss", {}), ("auc", {"metric": "auc"})):
        baseline = [{name: table[0][f"baseline_metrics.{name}"]}]
        expected = [(row[f"metrics.{name}"], row[f"privatized_metrics.{name}"]) for row in table]
        budget = chart(api, "budget", sweep=sweep, **query)
        assert [(point["clean"], point[name]) for point in budget["data"]["values"]] == expected
        assert budget["layer"][-1]["data"]["values"] == baseline
        assert ("less is better" in budget["layer"][-1]["encoding"]["y"]["title"]) == (name == "log_loss")
        [row] = chart(api, "sweep", sweep=sweep, **query)["vconcat"]
        assert [(point[name], point["privatized"]) for point in row["data"]["values"]] == expected
        assert row["hconcat"][1]["layer"][0]["data"]["values"] == baseline
        assert METRICS[name].text(expected[1][1]) in words(api, f"/ui/parts/sweeps/{sweep}", **query)
    assert chart(api, "budget", sweep=sweep, metric="r2")["mark"]["text"].startswith("r2 is for regression. Choose")
    assert "Did you mean" in problem(api.http.get(f"/v1/report?sweep={sweep}&metric=aucc"), 422)["detail"]
    here = chart(api, "budget", sweep=sweep, metric="accuracy")
    monkeypatch.setattr(render_pool, "MOST_READ_HERE", 1)
    assert chart(api, "budget", sweep=sweep, metric="accuracy") == here


@on_sqlite
def test_mixed_tasks_and_missing_figures_are_shown_by_every_metric(api, store, work_here):
    old, one, numbers = ids = [submit(api, name) for name in ("two", "one", "numbers")]
    work_here()
    with store.database.writing() as session:  # as an earlier version left it
        session.execute(update(ExperimentRow).filter_by(id=old).values(baseline_metrics=null(), diagnostics=null()))
        session.execute(update(CurvePointRow).filter_by(experiment_id=old).values(metrics=null(), metrics_std=null()))
        row = session.scalars(select(PrivatizationRow).filter_by(experiment_id=old)).one()
        row.result, row.diagnostics = {key: each for key, each in row.result.items() if "metrics" not in key}, None
    for metric in METRICS:
        for chosen in (ids, *ids):
            assert "Guarantee" in words(api, "/ui/parts/compare", experiment=chosen, metric=metric)
    r2 = METRICS["r2"].text(api.get(f"/v1/experiments/{numbers}")["summary"]["metrics"]["r2"])
    assert f"R² {r2}" in words(api, "/v1/report", experiment=ids)
    assert f"R² {r2}" in words(api, "/ui/parts")
    assert "not drawn, since the test rows hold one class" in words(api, f"/ui/parts/experiments/{one}")
    page = words(api, f"/ui/parts/experiments/{old}")
    assert "not drawn, since they were stored by an earlier version" in page
    assert f"{api.get(f'/v1/experiments/{old}')['privatized']['accuracy']:.2%}" in page

    api.post(f"/v1/experiments/{old}/privatizations", {"protects": "replica", "budget": 0.25})
    work_here()
    page = words(api, f"/ui/parts/experiments/{old}")
    assert "Baseline 50.00% 50.00% 0.5 0.6931" in page
    assert re.search(r"Threshold privatized \(replica, \w+, 1/4 nats\) Recall", page)


@on_sqlite
def test_the_list_offers_the_least_loss_first(api, work_here):
    submit(api, "numbers")
    work_here()
    page = api.http.get("/ui/parts").text
    assert all(f'href="/ui?sort={sort}"' in page for sort in ("-summary.metrics.r2", "privatized.metrics.rmse"))
    page = api.http.get("/ui/parts?sort=privatized.metrics.rmse").text
    assert all(text in page for text in ('href="/ui?sort=summary.metrics.rmse"', "Privatized test RMSE"))


@on_sqlite
def test_diagnostics_are_read_for_the_first_few_experiments_only(api, store, work_here, monkeypatch):
    sweep = api.post("/v1/sweeps", {"base": upload(api, "two"), "grid": {"seed": [0, 1, 2]}})["id"]
    work_here()
    monkeypatch.setattr(runs, "MOST_DIAGNOSED_RUNS", 1)
    statements = []
    with store.database.reading() as session:
        event.listen(session.get_bind(), "before_cursor_execute", lambda *call: statements.append(call[2:4]))
    words(api, f"/ui/parts/sweeps/{sweep}")
    assert [len(ids) for statement, ids in statements if "diagnostics" in statement] == [1, 1]
