"""A release as ONNX and as a scorecard, over HTTP. tests/core tests what those files compute."""

import pytest

import steadyfit
from steadyfit.exports.formats import will_have_scorecard
from steadyfit.exports.scorecard import scorecard_fault
from steadyfit.releases.file import read_release
from steadyfit.spec.factories import using_factory
from steadyfit_app.releases import exporter
from steadyfit_store import tokens
from tests.support import own_models
from tests.support.data import blobs, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.exports import assert_predicts_as, run_onnx, run_scorecard
from tests.support.ledgers import ledger, release
from tests.support.tables import as_csv, patients

pytestmark = [on_sqlite, pytest.mark.slow]

PAC = {"budget": 1}


@pytest.fixture
def clinic(api):
    api.upload("clinic", as_csv(patients(300)), label="outcome").raise_for_status()
    return "clinic"


def model_path(made):
    return f"/v1/releases/{made['id']}/model"


def saved(api, made, folder):
    (folder / "model").write_bytes(api.http.get(model_path(made)).content)
    return folder / "model"


def test_a_partner_gets_each_format_which_is_made_once_and_spends_nothing(api, store, clinic, tmp_path, monkeypatch):
    made = release(api, store, clinic, {"protects": "everyone", "epsilon": 8})
    path, before, rows = model_path(made), ledger(api, clinic), patients(20, seed=1).drop(columns="outcome")
    with store.database.writing() as session:
        lab, partner = (f"Bearer {tokens.create_token(session, scope, scope)[1]}" for scope in ("lab", "release"))
    api.http.headers["Authorization"] = partner
    onnx, card = (api.http.get(path, params={"format": format}) for format in ("onnx", "csv"))
    model = steadyfit.load_release(saved(api, made, tmp_path))
    assert_predicts_as(run_onnx(onnx.content, rows), model, rows)
    assert_predicts_as(run_scorecard(card.text, rows), model, rows)
    assert card.headers["content-type"] == "text/csv; charset=utf-8"
    assert onnx.headers["content-disposition"] == f'attachment; filename="release-{made["id"]}.onnx"'
    assert f"{path}?format=csv" in api.http.get("/ui/parts/releases").text
    assert problem(api.http.get(path, params={"format": "pickle"}), 422)["errors"][0]["loc"] == ["query", "format"]

    monkeypatch.setattr(exporter, "_TIMEOUT_SECONDS", 0.001)
    rest = api.http.get(path, params={"format": "onnx"}, headers={"Range": "bytes=9-"})
    assert (rest.status_code, rest.content) == (206, onnx.content[9:])
    api.http.headers["Authorization"] = lab
    assert ledger(api, clinic) == before


def test_an_installed_module_is_exported_and_has_no_scorecard(api, store, tmp_path, monkeypatch):
    own_models.install(tmp_path / "packages", mlp="Mlp")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"), prepend=":")
    api.upload("blobs", npz(blobs())).raise_for_status()
    with using_factory(own_models.Mlp):
        made = release(
            api, store, "blobs", PAC, {"model": {"kind": "custom", "name": "mlp"}, "training": {"epochs": 1}}
        )
    content = api.http.get(model_path(made), params={"format": "onnx"}).raise_for_status().content
    model, rows = steadyfit.load_release(saved(api, made, tmp_path), model=own_models.Mlp), blobs()["x_test"]
    assert_predicts_as(run_onnx(content, rows), model, rows)
    refused = problem(api.http.get(model_path(made), params={"format": "csv"}), 409)
    assert (refused["code"], "it takes arrays" in refused["detail"]) == ("not_exportable", True)


def test_no_file_is_served_of_a_failed_export_a_damaged_model_or_one_withdrawn_meanwhile(
    api, store, clinic, monkeypatch
):
    made = release(api, store, clinic, PAC)
    [key], path = store.artifacts.keys(made["id"]), f"{model_path(made)}?format=csv"
    with monkeypatch.context() as patch:
        patch.setattr(exporter, "_TIMEOUT_SECONDS", 0.001)
        assert problem(api.http.get(path), 503)["code"] == "export_failed"
    content = store.artifacts.read(key)
    store.artifacts.put(key, content[:-1] + bytes([content[-1] ^ 1]))
    assert problem(api.http.get(path), 409)["code"] == "artifact_damaged"
    assert store.artifacts.keys(made["id"]) == [key]
    store.artifacts.put(key, content)

    def withdraw_during(function, seconds):
        api.post(f"/v1/releases/{made['id']}/withdraw", {"reason": "Wrong labels."}, status=200)
        return function()

    monkeypatch.setattr(exporter, "call_in_subprocess", withdraw_during)
    assert problem(api.http.get(path), 410)["code"] == "withdrawn"


def test_the_spec_tells_whether_its_release_will_have_a_scorecard(api, store, clinic, tmp_path):
    linear = [{"kind": "standardize"}, {"kind": "pca", "components": 3}, {"kind": "gaussian_noise", "std": 0.1}]
    for transforms, expected in ((linear, True), ([{"kind": "unit_norm"}], False), ([{"kind": "quantize"}], False)):
        made = release(api, store, clinic, PAC, public_size=40, transforms=transforms)
        spec = api.get(f"/v1/experiments/{made['experiment_id']}")["spec"]
        fault = scorecard_fault(read_release(saved(api, made, tmp_path))[0])
        assert will_have_scorecard(spec, is_table=True) == (fault is None) == expected
