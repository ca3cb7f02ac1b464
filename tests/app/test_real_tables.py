"""Default specs on real tables, through the API, held to scikit-learn on the same rows."""

import json
import runpy
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import r2_score

import steadyfit
from tests.support.databases import on_sqlite
from tests.support.service import release_from

pytestmark = pytest.mark.real_data

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/metrics.py"))
READINGS, peer_score = BENCHMARK["READINGS"], BENCHMARK["peer_score"]


def upload(api, path):
    form = {name: json.dumps(value) if name == "columns" else value for name, value in READINGS[path.name].items()}
    response = api.http.post("/v1/datasets", data={"name": path.stem, **form}, files={"file": path.read_bytes()})
    assert response.status_code == 201, response.text
    return {"dataset": path.stem}


@on_sqlite
def test_deaths_in_hospital_are_ranked_as_well_as_by_logistic_regression(api, work_here, real_data):
    experiment = api.submit({"data": upload(api, path := real_data("support2.csv"))})
    work_here()
    assert api.get(experiment)["summary"]["metrics"]["auc"] == pytest.approx(peer_score(path), abs=0.02)


@on_sqlite
def test_house_prices_are_fitted_as_well_as_by_ridge_and_released_in_dollars(
    api, store, work_here, real_data, tmp_path
):
    experiment = api.submit({"data": upload(api, path := real_data("housing.csv"))})
    work_here()
    assert api.get(experiment)["summary"]["metrics"]["r2"] == pytest.approx(peer_score(path), abs=0.03)
    (tmp_path / "model").write_bytes(api.http.get(f"{release_from(api, store, experiment)}/model").content)
    assert (
        r2_score(pd.read_csv(path)["median_house_value"], steadyfit.load_release(tmp_path / "model").predict(path))
        > 0.55
    )


@on_sqlite
def test_a_recipe_that_tells_the_bank_no_throughout_carries_the_warning(api, work_here, real_data):
    base = {"data": upload(api, real_data("bank.csv")) | {"validation_size": 700}}
    sweep = api.post("/v1/sweeps", {"base": base, "grid": {"training.weight_decay": [0.001, 1]}})
    work_here()
    rows = api.get(f"/v1/sweeps/{sweep['id']}/ranking", metric="auc")["items"]
    assert [row["training.weight_decay"] for row in rows] == [0.001, 1]
    assert rows[0]["privatized_validation_score"] > rows[1]["privatized_validation_score"] > 0.5
    said = ["The replicas predict one class for every test row: 'no'." in row["warnings"] for row in rows]
    assert said == [False, True]
