"""Choosing among experiments by any metric."""

import numpy as np
import pytest

import steadyfit
from tests.app.test_sweeps import assert_csv_holds
from tests.support.data import npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem

# Weight decay holds the second recipe's weights so small that it says "no" to all, though it orders rows well.
GRID = {"training.weight_decay": [0, 0.3]}


def rare_outcome():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 4))
    return {"x": 0.5 * x, "y": np.where(x[:, 0] + 0.5 * rng.normal(size=900) > 1.4, "yes", "no")}


def prices():
    x = np.random.default_rng(0).normal(size=(400, 3))
    return {"x": x, "y": 1000 + 50 * x[:, 0] + x[:, 1] ** 2}


def base(dataset, rate=1):
    data = {"dataset": dataset, "validation_size": 120}
    return {
        "data": data,
        "replicas": {"count": 8},
        "training": {"epochs": 20, "learning_rate": rate},
        "privacy": [{"budget": 0.5}],
    }


@pytest.fixture
def swept(api, work_here):
    def sweep(arrays, task="classification", **fields):
        form = {"name": "mine", "task": task}
        assert api.http.post("/v1/datasets", data=form, files={"file": npz(arrays)}).status_code == 201
        path = "/v1/sweeps/" + api.post("/v1/sweeps", {"base": base("mine"), "grid": GRID, **fields})["id"]
        work_here()
        return path

    return sweep


def decays(rows):
    return [row["training.weight_decay"] for row in rows]


def test_the_service_stores_the_librarys_metrics_and_finds_experiments_by_them(api, swept, tmp_path):
    sweep = swept(rare_outcome())
    (tmp_path / "mine.npz").write_bytes(npz(rare_outcome()))
    ours = steadyfit.run(
        base(tmp_path / "mine.npz") | {"training": {"epochs": 20, "learning_rate": 1, "weight_decay": 0.3}}
    )
    good, timid = (api.get(f"/v1/experiments/{each['id']}") for each in api.get(sweep)["experiments"])
    assert timid["summary"]["metrics"] == pytest.approx(ours.summary.metrics)
    assert timid["privatized"]["validation_metrics"] == pytest.approx(ours.privatizations[0].validation_metrics)
    assert timid["baseline_metrics"] == pytest.approx(ours.baseline_metrics)
    assert list(timid["summary"]["metrics"]) == list(timid["privatized"]["metrics"]) == list(ours.summary.metrics)
    assert (good["warnings"], timid["warnings"]) == ([], ours.warnings)
    assert timid["warnings"][-1] == "The replicas predict one class for every test row: 'no'."

    def found(**query):
        return api.get("/v1/experiments", **query)["items"]

    assert found(filter="summary.metrics.balanced_accuracy>0.6") == [good]
    assert found(filter="privatized.warnings~one class") == [timid]
    assert found(sort="privatized.validation_metrics.log_loss") == [good, timid]
    assert found(sort="-summary.metrics.log_loss") == [timid, good]
    assert found(filter="summary.metrics.r2!=null") == []


@on_sqlite
def test_a_ranking_takes_any_metric_and_puts_the_least_loss_first(api, swept):
    sweep = swept(rare_outcome(), metric="auc")
    table = api.get(f"{sweep}/table")["items"]
    assert api.get(f"{sweep}/ranking")["metric"] == api.get(sweep)["metric"] == "auc"
    for metric, sign in {"accuracy": -1, "balanced_accuracy": -1, "auc": -1, "log_loss": 1}.items():
        rows = api.get(f"{sweep}/ranking", metric=metric)["items"]
        scores = [sign * row["privatized_validation_score"] for row in rows]
        assert (scores, [row["rank"] for row in rows]) == (sorted(scores), [1, 1 + (scores[0] < scores[1])])
        for row in rows:
            [same] = [each for each in table if each["experiment_id"] == row["experiment_id"]]
            assert row["privatized_validation_score"] == same[f"privatized_validation_metrics.{metric}"]
            assert (row["validation_score"], row["warnings"]) == (
                same[f"validation_metrics.{metric}"],
                same["warnings"],
            )
    assert [(row["training.weight_decay"], row["pareto"]) for row in rows] == [
        (0, True),
        (0.3, True),
    ]  # more loss, but steadier
    assert 0.2 < rows[0]["baseline_validation_score"] < 0.5
    assert_csv_holds(api, f"{sweep}/ranking", api.get(f"{sweep}/ranking")["items"])

    narrow = api.get(f"{sweep}/table", metric="auc")["items"][0]
    assert narrow.items() < table[0].items()
    assert {column.partition(".")[2] for column in narrow if "metrics." in column} == {"auc"}
    assert problem(api.http.get(f"{sweep}/ranking?metric=r2"), 409)["code"] == "metric_unavailable"
    assert "Did you mean 'auc'?" in problem(api.http.get(f"{sweep}/table?metric=AUC"), 422)["detail"]
    refused = api.http.post("/v1/sweeps", json={"base": base("mine"), "grid": GRID, "metric": "rmse"})
    assert "Classification has no such metric" in problem(refused, 422)["detail"]


def test_a_regression_is_ranked_by_r2_and_its_curves_and_release_have_its_metrics(api, swept, work_here):
    sweep = swept(prices(), "regression", base=base("mine", 0.1))
    ranking = api.get(f"{sweep}/ranking")
    assert (ranking["metric"], decays(ranking["items"])) == ("r2", [0, 0.3])
    assert decays(api.get(f"{sweep}/ranking", metric="rmse")["items"]) == [0, 0.3]
    best, curves = ranking["items"][0], api.get(f"{sweep}/curves")["items"]
    assert (curves[20]["accuracy"], curves[20]["validation_metrics.r2"]) == (None, best["validation_score"])
    assert_csv_holds(api, f"{sweep}/curves", curves)
    assert "metrics.rmse" in api.http.get(f"/v1/experiments/{best['experiment_id']}/curves?format=csv").text

    release = api.post(f"/v1/privatizations/{best['privatization_id']}/releases")
    work_here()
    release = api.get(f"/v1/releases/{release['id']}")
    assert (release["accuracy"], release["metrics"]["r2"] > 0.9) == (None, True)
    assert any(point.startswith("The target's scale") for point in release["not_protected"])
