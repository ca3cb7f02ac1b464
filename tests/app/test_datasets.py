import numpy as np
import safetensors.numpy

import steadyfit
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import assert_same_results, problem


def test_an_upload_is_described_listed_and_usable(api, work_here, tmp_path):
    arrays = blobs()
    content = npz({"x": arrays["x_train"], "y": np.array(["a", "b", "c\0d"])[arrays["y_train"]]})
    response = api.upload("Blobs-1.0", content)
    dataset = response.json()
    assert response.status_code == 201
    assert dataset == api.get(response.headers["location"])
    facts = {"status": "succeeded", "train_rows": 96, "test_rows": 24, "shape": [6], "classes": 3, "kind": "features"}
    assert facts.items() <= dataset.items()

    first = api.get("/v1/datasets", limit=2)
    items = first["items"] + api.get("/v1/datasets", cursor=first["next"])["items"]
    assert [item["name"] for item in items] == ["Blobs-1.0", "cifar10", "cifar100", "digits"]

    path = api.submit(digits(data={"dataset": "Blobs-1.0"}))
    work_here()
    (tmp_path / "blobs.npz").write_bytes(content)
    assert_same_results(api.results(path), steadyfit.run(digits(data={"dataset": str(tmp_path / "blobs.npz")})))
    assert api.get(path)["spec"]["data"]["sha256"] == dataset["sha256"]
    assert safetensors.numpy.load(api.http.get(f"{path}/replicas").content)["source_rows"].shape == (96,)


@on_sqlite
def test_a_refused_upload_leaves_nothing_behind(api, store):
    good = blobs()
    for content, words in [
        (npz(good | {"y_test": good["y_test"].astype(object)}), "object array"),
        (npz(good | {"x_test": good["x_test"] * np.nan}), "NaN"),
        (npz(good | {"y_test": good["y_test"][1:]}), "59"),
        (npz(good)[:-100], "cut off"),
    ]:
        refusal = problem(api.upload("mine", content), 422)
        assert refusal["code"] == "invalid_dataset"
        assert words in refusal["detail"]
    problem(api.http.get("/v1/datasets/mine"), 404)
    assert list(store.artifacts.root.rglob("*")) == []
    assert api.upload("mine", npz(good)).status_code == 201


def test_a_name_is_never_given_to_other_data(api, store):
    first = api.upload("mine", npz(blobs())).json()
    for name in ("mine", "digits"):
        assert problem(api.upload(name, npz(blobs(seed=1))), 409)["code"] == "name_taken"
    assert api.get("/v1/datasets/mine") == first
    assert len(list(store.artifacts.root.rglob("*.*"))) == 1


def test_a_name_that_is_no_plain_word_is_refused(api):
    for name in ["", "../up", "a b", "a\n", "a\0", ".hidden", "x" * 101]:
        assert problem(api.upload(name, npz(blobs())), 422)["errors"][0]["loc"] == ["name"]


@on_sqlite
def test_an_upload_that_is_no_multipart_file_is_told_how(api):
    for body in [{"json": {"name": "mine"}}, {"data": {"name": "mine", "file": "mine.npz"}}]:
        refusal = problem(api.http.post("/v1/datasets", **body), 422)
        assert refusal["code"] == "invalid_request"
        assert "file=@" in refusal["detail"]


@on_sqlite
def test_the_service_reads_no_path_that_a_spec_names(api, tmp_path):
    (tmp_path / "mine.npz").write_bytes(npz(blobs()))
    response = api.http.post("/v1/experiments", json=digits(data={"dataset": str(tmp_path / "mine.npz")}))
    assert "POST /v1/datasets" in problem(response, 422)["detail"]
