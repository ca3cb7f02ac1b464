"""`everyone` and the `auto` model in the API, the charts and the pages."""

import csv
import io

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sqlalchemy import select

import steadyfit
from steadyfit.base.messages import bound_percent
from steadyfit_app.sweeps.examples import SWEEP_EXAMPLES
from steadyfit_store import tokens
from steadyfit_store.indexing import reindex
from steadyfit_store.tables import PrivatizationRow
from tests.app.test_metric_pages import chart, words
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.service import release_from
from tests.support.tables import as_csv, patients
from tests.web.reading import id_of

SIZE = ("protects", "epsilon", "delta", "standing")


def auto(dataset="ward", **entry):
    sections = {"replicas": {"count": 2}, "privacy": [{"protects": "everyone", "draws": 1} | entry]}
    return {"data": {"dataset": dataset}, "model": {"kind": "auto"}} | sections


def size(shown):
    return tuple(shown[name] for name in SIZE)


@pytest.fixture
def ward(api):
    assert api.upload("ward", as_csv(patients(2000)), label="outcome").status_code == 201


@pytest.fixture
def trained(api, work_here, ward):
    path = api.submit(auto())
    work_here()
    return path


@on_sqlite
def test_a_privatization_has_the_same_epsilon_and_budget_queued_and_finished(api, work_here, trained):
    bodies = [{"epsilon": 2, "delta": 1e-6}, {"budget": 1 / 128}, {}]
    queued = [api.post(f"{trained}/privatizations", body | {"draws": 1}) for body in bodies]
    assert [*map(size, queued)] == [
        ("everyone", 2, 1e-6, "proved"),
        ("everyone", pytest.approx(1.19, abs=0.005), 1e-5, "proved"),
        ("everyone", 1, 1e-5, "proved"),
    ]
    assert queued[0]["budget"] > queued[1]["budget"] == 1 / 128 > queued[2]["budget"]
    work_here()
    for before in queued:
        after = api.get(f"/v1/privatizations/{before['id']}")
        assert (after["status"], size(after), after["budget"]) == ("succeeded", size(before), before["budget"])
        assert "spending" not in after


@on_sqlite
def test_a_curve_of_auto_is_over_epsilon(api, trained):
    for body, epsilons in [(None, [0.25, 0.5, 1, 2, 4, 8]), ({"epsilons": [3, 0.1]}, [0.1, 3])]:
        points = api.post(f"{trained}/privacy-curves", body)["points"]
        assert [*map(size, points)] == [("everyone", epsilon, 1e-5, "proved") for epsilon in epsilons]


@on_sqlite
def test_a_default_curve_leaves_out_the_epsilons_that_a_regression_is_too_small_for(api, work_here):
    assert api.upload("ward", as_csv(patients(1000)), label="income", task="regression").status_code == 201
    path = api.submit(auto())
    work_here()
    assert [point["epsilon"] for point in api.post(f"{path}/privacy-curves")["points"]] == [1, 2, 4, 8]
    assert "range" in problem(api.http.post(f"{path}/privacy-curves", json={"epsilons": [0.25, 1]}), 422)["detail"]


@on_sqlite
def test_what_auto_cannot_do_is_refused_with_the_reason(api, trained):
    for route, body, reason in [
        ("privatizations", {"protects": "record"}, "takes only `everyone`"),
        ("privatizations", {"budget": 5}, "Give an epsilon"),
        ("privatizations", {"shape": "diagonal"}, "Remove `shape`"),
        ("privacy-curves", {"budgets": [0.01, 5]}, "Give an epsilon"),
        ("privacy-curves", {"budgets": [0.01], "epsilons": [1]}, "one or the other"),
        ("dp-baselines", None, "differentially private itself"),
    ]:
        assert reason in problem(api.http.post(f"{trained}/{route}", json=body), 422)["detail"]
    assert len(api.get(f"{trained}/privatizations")["items"]) == 1


@on_sqlite
def test_a_result_that_was_stored_without_a_standing_has_that_of_its_guarantee(api, store, work_here):
    path = api.submit(digits())
    work_here()
    with store.database.writing() as session:
        row = session.scalars(select(PrivatizationRow)).one()
        row.result = {name: value for name, value in row.result.items() if name not in (*SIZE[1:], "spending")}
        reindex(session, [id_of(path)])
    [listed] = api.get("/v1/experiments", filter="privatized.standing=estimated")["items"]
    [whole] = api.get(f"{path}/privatizations")["items"]
    assert size(listed["privatized"]) == size(whole) == ("record", None, None, "estimated")


def test_a_sweep_over_epsilon_is_tabulated_found_and_ranked_by_it(api, work_here, ward):
    base = auto() | {"data": {"dataset": "ward", "validation_size": 300}}
    sweep = api.post("/v1/sweeps", {"base": base, "grid": {"privacy.0.epsilon": [4, 0.5]}})
    path, ids = f"/v1/sweeps/{sweep['id']}", [each["id"] for each in sweep["experiments"]]
    work_here()
    rows = csv.DictReader(io.StringIO(api.http.get(f"{path}/table?format=csv").text))
    assert [*map(size, rows)] == [("everyone", epsilon, "1e-05", "proved") for epsilon in ("4.0", "0.5")]

    def found(**query):
        return [each["id"] for each in api.get("/v1/experiments", **query)["items"]]

    assert (found(sort="-privatized.epsilon"), found(filter="privatized.epsilon<=1")) == (ids, ids[1:])
    assert found(filter="training.momentum=0.9") == []

    refusal = problem(api.http.get(f"{path}/ranking"), 409)
    assert "protects=everyone&epsilon=0.5&delta=1e-05, protects=everyone&epsilon=4.0&" in refusal["detail"]
    assert problem(api.http.get(f"{path}/ranking?epsilon=4&delta=1e-6"), 409)["code"] == "budget_unclear"
    ranking = api.get(f"{path}/ranking", epsilon=0.5)
    assert (ranking["epsilon"], ranking["delta"]) == (0.5, 1e-5)
    assert [(row["experiment_id"], row["rank"]) for row in ranking["items"]] == [(ids[1], 1), (ids[0], None)]


@on_sqlite
def test_auto_and_dp_sgd_are_ranked_together(api, work_here):
    path = "/v1/sweeps/" + api.post("/v1/sweeps", SWEEP_EXAMPLES["auto"]["value"])["id"]
    work_here()
    ranking = api.get(f"{path}/ranking", metric="log_loss")
    assert (ranking["epsilon"], [row["rank"] for row in ranking["items"]]) == (4, [1, 2])
    assert {row["model.kind"] for row in ranking["items"]} == {"auto", "linear"}


@on_sqlite
def test_the_chart_is_against_epsilon_unless_a_budget_stands_beside_it(api, work_here, trained):
    later = api.post(f"{trained}/privatizations", {"epsilon": 4, "draws": 1})
    other = api.submit(digits(data={"dataset": "ward"}))
    work_here()

    def along(*paths):
        spec = chart(api, "budget", experiment=[*map(id_of, paths)])
        [field] = {layer["encoding"]["x"]["field"] for layer in spec["layer"] if "x" in layer["encoding"]}
        return field, [(point[field], point.get("label")) for point in spec["data"]["values"]]

    assert along(trained) == ("epsilon", [(1, "ε = 1"), (4, "ε = 4")])
    field, points = along(trained, other)
    assert (field, points[1:]) == ("budget", [(later["budget"], "ε = 4"), (1 / 128, None)])

    compared = words(api, "/ui/parts/compare", experiment=[id_of(trained), id_of(other)])
    assert "everyone, ε = 1, δ = 1e-05" in compared
    assert "record, isotropic, 1/128 nats" in compared
    assert "Budget (nats), or ε" in words(api, "/ui/parts")


@on_sqlite
def test_the_page_states_the_accountants_guarantee_with_no_nats_and_no_unread_setting(api, trained):
    [privatization] = api.get(f"{trained}/privatizations")["items"]
    page = words(api, f"/ui/parts/experiments/{id_of(trained)}").partition("Privatizations")[2]
    for sentence in privatization["guarantee"].split(". "):
        assert sentence in page
    assert [word for word in ("nats", "momentum", "learning_rate") if word in page] == []
    assert "everyone ε = 1" in (listed := words(api, "/ui/parts"))
    assert "nats" not in listed


@on_sqlite
def test_the_certificate_is_shown_whole_and_the_estimate_stays_in_the_lab(api, store, trained):
    release = api.get(release_from(api, store, trained))
    estimate = f"{api.get(trained)['privatized']['accuracy']:.2%}"
    with store.database.writing() as session:
        secrets = {scope: tokens.create_token(session, scope, scope)[1] for scope in ("lab", "release")}
    for scope, secret in secrets.items():
        api.http.headers["Authorization"] = f"Bearer {secret}"
        page = words(api, "/ui/parts/releases")
        points = [release["guarantee"], *release["public"], *release["not_protected"], "no metrics of its own"]
        points += [f"membership {bound_percent(release['membership_bound'])}", f"about {release['pool_size']:,}"]
        assert [point for point in points if point not in page] == []
        assert (f"accuracy {estimate}" in page) == (scope == "lab")


@on_sqlite
@pytest.mark.real_data
def test_adult_goes_from_its_two_files_to_a_downloaded_release(api, store, work_here, real_data, tmp_path):
    train, test = real_data("adult-train.csv"), real_data("adult-test.csv")
    assert api.upload("adult", train.read_bytes(), test_file=test.read_bytes(), label="income").status_code == 201
    experiment = api.submit({"data": {"dataset": "adult"}, "model": {"kind": "auto"}})
    work_here()
    (tmp_path / "model").write_bytes(api.http.get(f"{release_from(api, store, experiment)}/model").content)
    model = steadyfit.load_release(tmp_path / "model")
    auc = roc_auc_score(pd.read_csv(test)["income"] == model.labels[1], model.predict_proba(test)[:, 1])
    assert model.certificate.pool_size == pytest.approx(32_561, abs=300)  # none of the test file's rows
    assert min(auc, api.get(experiment)["privatized"]["metrics"]["auc"]) >= 0.905
    assert (model.certificate.epsilon <= 1, model.certificate.delta) == (True, 1e-5)
