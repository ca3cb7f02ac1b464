"""CIFAR-10 through HTTP, against the figures of an independent implementation."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import steadyfit
from tests.support.deployment import Deployment

pytestmark = [pytest.mark.servers, pytest.mark.real_data, pytest.mark.xdist_group("one service")]


@pytest.fixture(scope="module")
def api(tmp_path_factory, real_data):
    data_dir = real_data("cifar-10-batches-py").parent
    features = {name: real_data(f"cifar10-{name}-features.npz") for name in ("imagenet", "cifar100")}
    with closing(Deployment(tmp_path_factory.mktemp("real"), data_dir=data_dir)) as deployment:
        deployment.serve()
        for name, path in features.items():
            assert deployment.api.upload(f"{name}-features", path.read_bytes()).status_code == 201
        yield deployment.api


def test_images_through_a_pretrained_backbone(api):
    """The stored features are this backbone's, rounded to 8 bits, so the same rows must give much the same models."""
    spec = steadyfit.load_spec(Path(__file__).parents[2] / "examples/cifar10.yaml").model_dump()
    spec["data"] |= {"pool_size": 600, "test_size": 200}
    ours = api.results(api.submit(spec))
    spec["data"] |= {"dataset": "imagenet-features", "transforms": []}
    stored = api.results(api.submit(spec))
    # Rounding moves a feature by 0.2% of its range at most. That may tip a test row or two, and no more.
    assert ours["summary"]["accuracy"] == pytest.approx(stored["summary"]["accuracy"], abs=2 / 200)
    assert ours["summary"]["deviation"] == pytest.approx(stored["summary"]["deviation"], rel=0.02)
    [private] = ours["privatizations"]
    assert private["clean_accuracy"] > private["accuracy"] > 0.2  # chance, and nearly five of its standard errors


def test_imagenet_features_lose_under_a_point_to_record_noise(api):
    spec = {"data": {"dataset": "imagenet-features", "public_size": 5000}, "training": {"weight_decay": 0.01}}
    spec["training"]["measure_every"] = 50
    [private] = api.results(api.submit(spec))["privatizations"]
    assert private["clean_accuracy"] == pytest.approx(0.844, abs=0.005)
    assert 0 < private["clean_accuracy"] - private["accuracy"] < 0.01


def test_best_linear_reaches_its_floors_and_its_release_scores_the_same(api, real_data, tmp_path):
    case = api.get("/v1/presets/best-linear", scale="paper", dataset="imagenet-features")["cases"][1]
    spec = case["spec"] | {"training": case["spec"]["training"] | {"measure_every": 100}}
    usual, strict = api.results(api.submit(spec))["privatizations"]
    assert (usual["accuracy"] >= 0.845, strict["accuracy"] >= 0.82) == (True, True)

    path = api.http.post(f"/v1/privatizations/{strict['id']}/releases").headers["location"]
    assert api.finished(path)["status"] == "succeeded"
    (tmp_path / "model").write_bytes(api.http.get(f"{path}/model").content)
    with np.load(real_data("cifar10-imagenet-features.npz")) as arrays:
        guesses = steadyfit.load_release(tmp_path / "model")(arrays["x_test"]).argmax(dim=1).numpy()
        assert (guesses == arrays["y_test"]).mean() == pytest.approx(strict["accuracy"], abs=0.01)


@pytest.mark.parametrize(("removed", "deviation", "accuracy"), [(100, 0.174, 0.801), (1000, 0.591, 0.803)])
def test_removing_rows_moves_the_model_as_far_as_it_should(api, removed, deviation, accuracy):
    replicas = {"count": 8, "sampling": {"kind": "removal", "size": 10_000, "removed": removed}}
    spec = {
        "data": {"dataset": "cifar100-features"},
        "replicas": replicas,
        "training": {"epochs": 100, "measure_every": 100},
    }
    summary = api.results(api.submit(spec))["summary"]
    assert summary["deviation"] == pytest.approx(deviation, rel=0.15)
    assert summary["accuracy"] == pytest.approx(accuracy, abs=0.01)


def test_raw_pixels_learn_with_the_default_training(api):
    """Each replica trains on half of the rows however many there are, so two are as accurate as the usual sixteen."""
    spec = {"data": {"dataset": "cifar10"}, "replicas": {"count": 2}, "training": {"measure_every": 50}, "privacy": []}
    assert api.results(api.submit(spec))["summary"]["accuracy"] >= 0.38
