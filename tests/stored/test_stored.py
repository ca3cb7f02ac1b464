"""What earlier versions stored opens whole, and can be worked on."""

import json
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

from steadyfit_store.settings import Settings
from tests.stored.record import answer, opened, released_outputs, upload_visits
from tests.support.exports import run_onnx
from tests.support.workers import drain_here

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def as_known_then(now, then):
    """Later versions may add fields, but not drop or change any."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_known_then(now[name], value) for name, value in then.items() if name in now}
    if isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        return list(map(as_known_then, now, then))
    return now


def assert_releases_have_onnx_and_a_card(api, kept):
    releases = {f"/v1/experiments/{each['experiment_id']}": each for each in api.get("/v1/releases")["items"]}
    linear, table = (f"/v1/releases/{releases[kept['paths'][name]]['id']}" for name in ("trained", "table"))
    onnx = api.http.get(f"{linear}/model?format=onnx").raise_for_status().content
    probabilities = run_onnx(onnx, kept["inputs"][linear])["probabilities"]
    np.testing.assert_allclose(probabilities, softmax(kept["outputs"][linear], axis=1), atol=1e-4)
    card = api.http.get(f"{table}/card").raise_for_status().text
    assert ("No token's name was recorded" in card, "over the pool&#39;s persons" in card) == (True, True)


def test_each_database_has_an_archive():
    assert {archive.name.rpartition("-")[2] for archive in ARCHIVES} == {"sqlite.tar.xz", "postgres.tar.xz"}


@pytest.mark.parametrize(
    "archive",
    [pytest.param(each, id=each.name, marks=[pytest.mark.servers] * ("postgres" in each.name)) for each in ARCHIVES],
)
@pytest.mark.slow
def test_it_gives_the_same_answers_and_its_work_goes_on(archive, tmp_path, request):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path, filter="data")
    kept, url = json.loads((tmp_path / "kept.json").read_text()), None
    if (dump := tmp_path / "database.sql").exists():
        url = request.getfixturevalue("postgres").new_database()
        subprocess.run(["psql", "--quiet", "--set=ON_ERROR_STOP=1", "--file", dump, url], check=True)

    with opened(Settings(home=tmp_path, database_url=url), kept["token"]) as (store, api):
        for path, then in kept["answers"].items():
            assert as_known_then(answer(api.http.get(path)), then) == then, path
        for listed in api.get("/v1/experiments")["items"]:
            assert listed == api.get(f"/v1/experiments/{listed['id']}"), "the list's summary is out of date"
        paths = kept["paths"]
        for path, inputs in kept["inputs"].items():
            np.testing.assert_allclose(released_outputs(api, path, inputs, tmp_path), kept["outputs"][path], atol=1e-4)
        if "sqlite" in archive.name:  # each version once, since an export starts a process
            assert_releases_have_onnx_and_a_card(api, kept)
        upload_visits(api, "again")
        assert api.get("/v1/datasets/again/ledger")["spent"] == 1 / 128
        again = api.http.post("/v1/experiments", json=kept["spec"], headers={"Idempotency-Key": "kept"})
        assert again.headers["location"] == paths["trained"]

        api.post(f"{paths['cancelled']}/retry")
        repeats = []
        for path in (paths[name] for name in ("trained", "network", "table", "images")):
            first = api.get(f"{path}/privatizations")["items"][0]
            entry = {name: first[name] for name in ("protects", "shape", "budget", "draws")}
            repeats.append((first, api.post(f"{path}/privatizations", entry)["id"]))
        drain_here(store)
        for first, repeat in repeats:
            repeated = api.get(f"/v1/privatizations/{repeat}")
            assert repeated["noise_norm"] == pytest.approx(first["noise_norm"], rel=1e-4)
            assert repeated["clean_accuracy"] == pytest.approx(first["clean_accuracy"])
        expected = [point["deviation"] for point in kept["answers"][f"{paths['trained']}/curves"]["items"]]
        for name in ("cancelled", "queued"):
            deviations = [point["deviation"] for point in api.results(paths[name])["curves"]]
            assert deviations == pytest.approx(expected, rel=1e-4)
