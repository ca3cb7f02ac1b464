"""The lower bounds in pyproject.toml are true: steadyfit works in a new environment that has just those versions.

This downloads about 2 GB from the package index, and takes 6 GB of disk until it ends.
"""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from packaging.utils import canonicalize_name
from packaging.version import Version
from PIL import Image

import steadyfit
from tests.support.data import digits
from tests.support.deployment import Deployment
from tests.support.exports import assert_predicts_as, run_onnx, visits
from tests.support.image import ROOT, copy_context
from tests.support.requirements import lower_bounds
from tests.support.runs import tiny

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("lowest")]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The new environment's programs. Its Python is the system's 3.11, if there is one: Debian 12's is an early one."""
    folder = tmp_path_factory.mktemp("lowest")
    copy_context(ROOT, folder / "source")
    python = folder / "environment/bin/python"
    base = shutil.which("python3.11", path="/usr/bin") or sys.executable
    pins = [f"{name}=={version}" for name, version in lower_bounds().items()]
    pip = [sys.executable, "-m", "pip", "--python", python]
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("PYTHONPATH", raising=False)
            subprocess.run([base, "-m", "venv", "--without-pip", folder / "environment"], check=True)
            subprocess.run(
                [*pip, "install", "--quiet", "--no-compile", "--no-cache-dir", folder / "source", *pins], check=True
            )
            listed = json.loads(subprocess.check_output([*pip, "list", "--format=json"]))
            installed = {canonicalize_name(each["name"]): Version(Version(each["version"]).public) for each in listed}
            assert installed.items() >= lower_bounds().items()
            yield python.parent
    finally:
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def embedded_service(programs, tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("service"), [programs / "steadyfit"])) as deployment:
        deployment.serve()
        yield deployment


@pytest.fixture
def command(programs, embedded_service, tmp_path):
    def run(*arguments):
        environment = os.environ | {"STEADYFIT_URL": embedded_service.url}
        words = [programs / "steadyfit", *arguments]
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def succeeded(api, path):
    shown = api.finished(path)
    assert shown["status"] == "succeeded", shown["error"]
    return shown


def downloaded(api, path, **params):
    response = api.http.get(path, params=params, timeout=600)
    assert response.status_code == 200, response.text
    return response.content


def first_privatization(api, experiment):
    return f"/v1/privatizations/{api.results(experiment)['privatizations'][0]['id']}"


def test_a_table_in_each_format_is_published_and_predicts_as_with_the_tested_versions(
    command, embedded_service, tmp_path
):
    frame, labels = visits(2000)
    table = frame.drop(columns="ward").assign(y=labels["two"])
    table.to_csv(tmp_path / "visits.csv", index=False)
    table.to_parquet(tmp_path / "columns.parquet")
    table.to_excel(tmp_path / "sheet.xlsx", index=False)
    command("upload", "visits.csv", "--label", "y")
    api = embedded_service.api
    for name, ending in {"columns": "parquet", "sheet": "xlsx"}.items():
        response = api.upload(name, (tmp_path / f"{name}.{ending}").read_bytes(), label="y")
        assert response.is_success, response.text
        assert succeeded(api, f"/v1/datasets/{name}")["shape"] == api.get("/v1/datasets/visits")["shape"]

    command("publish", "visits", "--epsilon", "4", "-o", "model.safetensors")
    command("predict", "model.safetensors", "visits.csv", "-o", "predictions.csv")
    model, predicted = steadyfit.load_release(tmp_path / "model.safetensors"), pd.read_csv(tmp_path / "predictions.csv")
    assert predicted["prediction"].tolist() == list(model.predict(table))
    assert (predicted["prediction"] == table["y"]).mean() > 0.7
    release = api.get("/v1/releases")["items"][0]  # the newest
    assert_predicts_as(
        run_onnx(downloaded(api, f"/v1/releases/{release['id']}/model", format="onnx"), table), model, table
    )
    assert b"smokes" in downloaded(api, f"/v1/releases/{release['id']}/card")


def test_an_experiment_is_audited_compared_and_drawn(command, embedded_service, tmp_path):
    api, spec = embedded_service.api, digits(data={"dataset": "digits", "pool_size": 200})
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    command("submit", "spec.yaml", "--wait")
    newest = api.get("/v1/experiments")["items"][0]
    experiment = f"/v1/experiments/{newest['id']}"
    expected = steadyfit.run(spec).summary
    assert newest["environment"]["versions"]["torch"].startswith(str(lower_bounds()["torch"]))
    assert newest["summary"]["accuracy"] == pytest.approx(expected.accuracy, abs=0.005)
    assert newest["summary"]["deviation"] == pytest.approx(expected.deviation, rel=1e-3)

    audit = api.post(f"{first_privatization(api, experiment)}/audits", {"targets": 4})
    baseline = api.post(f"{experiment}/dp-baselines", {"budget": 0.25})
    assert succeeded(api, f"/v1/audits/{audit['id']}")["verdict"]
    assert succeeded(api, f"/v1/dp-baselines/{baseline['id']}")["comparisons"]
    chart = downloaded(api, "/v1/charts/accuracy", experiment=newest["id"], format="png")
    assert len(np.unique(Image.open(io.BytesIO(chart)))) > 10
    for page in ("/ui", f"/ui/experiments/{newest['id']}", "/docs", "/openapi.json", "/metrics"):
        assert b"steadyfit" in downloaded(api, page)
    assert "computes on" in command("doctor")


@pytest.mark.parametrize(
    "model", [{"kind": "resnet8"}, {"kind": "timm", "name": "test_vit", "image_size": 32}], ids=["resnet", "timm"]
)
def test_a_network_is_trained_released_and_exported(embedded_service, model, tmp_path):
    api = embedded_service.api
    spec = tiny(model, privacy=[{"protects": "replica", "budget": 1e6}])
    release = api.post(f"{first_privatization(api, api.submit(spec))}/releases")
    path = f"/v1/releases/{release['id']}"
    succeeded(api, path)
    (tmp_path / "model").write_bytes(downloaded(api, f"{path}/model"))
    x = np.random.default_rng(0).integers(0, 17, (5, 1, 8, 8), dtype=np.uint8)
    exported = downloaded(api, f"{path}/model", format="onnx")
    assert_predicts_as(run_onnx(exported, x), steadyfit.load_release(tmp_path / "model"), x)


def test_a_lab_runs_on_postgres_redis_and_a_bucket(programs, postgres, redis, s3, tmp_path):
    urls = {"database_url": postgres.new_database(), "broker_url": redis.url, "artifacts_url": s3.new_url()}
    with closing(Deployment(tmp_path, [programs / "steadyfit"], **urls)) as lab:
        assert lab.start("migrate").wait(120) == 0
        lab.start("worker")
        lab.serve()
        release = lab.api.post(f"{first_privatization(lab.api, lab.api.submit(digits()))}/releases")
        succeeded(lab.api, f"/v1/releases/{release['id']}")
    assert any(key.endswith("model.safetensors") for key in s3.keys(urls["artifacts_url"]))
