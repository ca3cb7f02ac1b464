"""Uploads with `task=regression` or with declared classes, and the ledger that all readings of a file share."""

import json
import operator

import pytest

from steadyfit_app.datasets import reader
from tests.core.test_rare_classes import PIXEL
from tests.core.test_targets import HOMES, X, Y
from tests.support.data import digits, npz
from tests.support.deployment import problem
from tests.support.tables import as_csv, as_zip, pictures

pytestmark = pytest.mark.parametrize("empty_settings", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def _read_here(monkeypatch):
    monkeypatch.setattr(reader, "read_in_subprocess", operator.call)


def test_a_data_set_shows_its_task_and_its_target(api):
    columns = '{"price": {"mean": 400000, "std": 100000}}'
    shown = api.upload("homes", as_csv(HOMES), label="price", task="regression", columns=columns).json()
    assert (shown["task"], shown["classes"], shown["labels"]) == ("regression", 0, None)
    assert shown["target"] == {"mean": 4e5, "std": 1e5, "is_from_private_rows": False}
    blank = api.upload("rooms", as_csv(HOMES), label="rooms", task="").json()
    assert (blank["task"], blank["target"]) == ("classification", None)
    assert "'regression'" in problem(api.upload("a", as_csv(HOMES), label="price", task="regress"), 422)["detail"]
    assert "cannot be regression" in problem(api.upload("b", as_zip(pictures(3)), task="regression"), 422)["detail"]


@pytest.mark.parametrize(
    ("content", "fields"), [(as_csv(HOMES), {"label": "rooms"}), (npz({"x": X, "y": Y}), {})], ids=["table", "npz"]
)
def test_rows_that_one_task_made_public_are_not_protected_under_the_other(api, privatized, content, fields):
    def release(task):
        assert api.upload(task, content, task=task, **fields).status_code == 201
        spec = digits(data={"dataset": task, "public_size": 10}, privacy=[{"budget": 1}])
        return api.http.post(f"{privatized(spec)[0]}/releases")

    assert release("classification").status_code == 202
    assert "in another order or split" in problem(release("regression"), 409)["detail"]
    assert api.get("/v1/datasets/regression/ledger")["spent"] == 1


def test_an_archive_is_decoded_with_the_classes_that_its_upload_declared(api, work_here):
    classes = [f"kind {number}" for number in range(25, -1, -1)]
    content = as_zip({f"{name}/{row}.png": PIXEL for name in classes for row in range(3)})
    assert "26 of them with fewer than 10 images" in problem(api.upload("kinds", content), 422)["detail"]
    assert api.upload("kinds", content, columns=json.dumps({"y": {"categories": classes}})).status_code == 202
    work_here()
    assert api.get("/v1/datasets/kinds")["labels"] == classes
