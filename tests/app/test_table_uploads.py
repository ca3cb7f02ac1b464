import json
import operator
import signal
from functools import partial

import pytest

import steadyfit
from steadyfit_app import limits
from steadyfit_app.datasets import reader
from steadyfit_app.datasets.reader import read_in_subprocess
from steadyfit_app.subprocesses import call_in_subprocess
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import assert_same_results, problem
from tests.support.service import release_from
from tests.support.tables import as_csv, as_xlsx, edited, patients, read

TABLE = patients(200)
DECLARED = {
    "income": {"mean": 45_000, "std": 25_000},
    "dose": {"mean": 0.05, "std": 0.03},
    "weight": "ignored",
    "town": {"categories": ["Zürich", "Genève", "Le Locle"]},
    "outcome": {"categories": ["rückfällig", "Geheilt"]},
}


@pytest.fixture(autouse=True)
def _read_here(monkeypatch):
    """A reader's own process takes a second to start, so only its own test has one."""
    monkeypatch.setattr(reader, "read_in_subprocess", operator.call)


def spec(name, **data):
    return digits(data={"dataset": name, **data}, training={"epochs": 30}, privacy=[{"budget": 1}])


def privatization_of(api, privatized, name, content, data=None, **fields):
    assert api.upload(name, content, **{"label": "outcome", **fields}).status_code == 201
    return privatized(spec(name, **data or {}))[0]


def test_a_table_is_trained_on_and_its_release_predicts_from_raw_rows(api, store, work_here, tmp_path):
    response = api.upload("patients", as_csv(TABLE), label="outcome")
    dataset = response.json()
    assert (response.status_code, dataset) == (201, api.get(response.headers["location"]))
    assert (dataset["kind"], dataset["shape"], dataset["labels"]) == ("table", [6], ["Geheilt", "rückfällig"])
    assert [column["kind"] for column in dataset["columns"]] == ["number", "category", "number", "number", "label"]

    experiment = api.submit(spec("patients"))
    work_here()
    (file := tmp_path / "patients.csv").write_bytes(as_csv(TABLE))
    assert_same_results(api.results(experiment), steadyfit.run(spec(str(file), read={"label": "outcome"})))
    assert api.get(experiment)["summary"]["accuracy"] > 0.85

    release = release_from(api, store, experiment)
    (tmp_path / "model").write_bytes(api.http.get(f"{release}/model").content)
    test = TABLE.drop(read(as_csv(TABLE), label="outcome").source_rows)
    right = steadyfit.load_release(tmp_path / "model").predict(test) == test["outcome"]
    assert right.mean() == pytest.approx(api.get(release)["accuracy"])


@on_sqlite
def test_the_certificate_lists_what_came_from_private_rows_unless_it_is_declared_or_public(api, privatized):
    def listed(name, **fields):
        privatization = privatization_of(api, privatized, name, as_csv(TABLE), **fields)
        points = [point for point in api.post(f"{privatization}/releases")["not_protected"] if "private rows" in point]
        assert all(point in api.get(privatization)["guarantee"] for point in points)
        return points

    vocabulary, scale, kinds = listed("plain")
    assert vocabulary.endswith(": 'town', 'outcome'.")
    assert scale.endswith(": 'income', 'dose', 'weight'.")
    assert "numbers, categories or left out" in kinds
    [scale] = listed("partly", columns=json.dumps(DECLARED | {"dose": "number"}))
    assert scale.endswith(": 'dose'.")
    assert listed("declared", columns=json.dumps(DECLARED)) == []
    assert listed("public", public_file=as_csv(patients(seed=1))) == []


def test_no_other_saving_or_reading_of_a_table_escapes_its_cap(api, privatized):
    first = privatization_of(api, privatized, "first", as_csv(TABLE))
    api.http.put("/v1/datasets/first/ledger", json={"cap": 1.5})
    api.post(f"{first}/releases")
    ledger = api.get("/v1/datasets/first/ledger")
    again = privatization_of(api, privatized, "again", as_xlsx(TABLE.iloc[::-1, ::-1]), label="town")
    assert problem(api.http.post(f"{again}/releases"), 409)["code"] == "cap_exceeded"
    assert api.upload("other", as_csv(patients(200, seed=1)), label="outcome").status_code == 201
    assert (api.get("/v1/datasets/other/ledger")["cap"], ledger["cap"], ledger["spent"]) == (None, 1.5, 1)

    as_public = privatization_of(api, privatized, "turned", as_csv(patients(seed=2)), public_file=as_csv(TABLE))
    assert problem(api.http.post(f"{as_public}/releases"), 409)["code"] == "cap_exceeded"
    api.http.put("/v1/datasets/first/ledger", json={"cap": None})
    assert problem(api.http.post(f"{as_public}/releases"), 409)["code"] == "public_rows_overlap"


@pytest.mark.parametrize("sizes", [(20, 20), (20, 0), (0, 20)])
@on_sqlite
def test_public_rows_of_one_order_cannot_be_told_from_the_pool_of_another(api, privatized, sizes):
    earlier, later = ({"public_size": size} for size in sizes)
    api.post(f"{privatization_of(api, privatized, 'first', as_csv(TABLE), earlier)}/releases")
    shuffled = privatization_of(api, privatized, "shuffled", as_csv(TABLE[::-1]), later)
    assert "another order" in problem(api.http.post(f"{shuffled}/releases"), 409)["detail"]
    rescaled = json.dumps({"dose": DECLARED["dose"]})
    api.post(f"{privatization_of(api, privatized, 'rescaled', as_csv(TABLE), earlier, columns=rescaled)}/releases")


@on_sqlite
def test_a_release_by_person_counts_persons_and_says_so(api, store, work_here):
    content = as_csv(TABLE.assign(patient=TABLE.index % 50))
    assert api.upload("visits", content, label="outcome", person="patient").json()["persons"] == 40
    assert (
        "only 40 persons" in problem(api.http.post("/v1/experiments", json=spec("visits", pool_size=41)), 422)["detail"]
    )
    experiment = api.submit(spec("visits", public_size=10))
    work_here()
    release = api.get(release_from(api, store, experiment))
    assert (release["status"], release["unit"], release["pool_size"]) == ("succeeded", "person", 30)
    assert "pool's 30 persons" in release["guarantee"]
    assert not any("several records" in point for point in release["not_protected"])


@on_sqlite
def test_a_refused_table_names_the_field_or_the_cell_and_leaves_nothing(api, store):
    for fields, loc in [
        ({"columns": "{"}, ["columns"]),
        ({"columns": "[]"}, ["columns"]),
        ({"columns": '{"dose": {"mean": 1}}'}, ["columns", "dose"]),
        ({"columns": '{"dose": "numbre"}'}, ["columns", "dose", "kind"]),
        ({"header": "perhaps"}, ["header"]),
        ({"label": "a\0"}, ["label"]),
    ]:
        assert (
            problem(api.upload("mine", as_csv(TABLE), **{"label": "outcome", **fields}), 422)["errors"][0]["loc"] == loc
        )
    refusal = problem(api.upload("mine", edited(TABLE, 7, "dose", "high"), label="outcome"), 422)
    assert (refusal["code"], refusal["detail"][:28]) == ("invalid_dataset", "Row 7, column 'dose': 'high'")
    assert "only for tables" in problem(api.upload("mine", npz(blobs()), label="y"), 422)["detail"]
    assert list(store.artifacts.root.rglob("*")) == []


@on_sqlite
def test_fields_that_a_browser_sends_empty_count_as_left_out(api):
    files = {"file": as_csv(TABLE), "test_file": ("", b"")}
    form = {"name": "mine", "label": "outcome", "person": "", "header": "", "columns": "", "public_file": ""}
    assert api.http.post("/v1/datasets", data=form, files=files).json()["test_rows"] == 40


@on_sqlite
def test_the_unpacked_limit_holds_for_each_format(api, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 5000)
    for content in (as_csv(TABLE), as_xlsx(TABLE), TABLE.to_parquet()):
        assert "limit of 5,000" in problem(api.upload("mine", content, label="outcome"), 422)["detail"]


@on_sqlite
def test_a_spec_cannot_make_the_service_read_a_file(api):
    response = api.http.post("/v1/experiments", json=spec("digits", read={"test_file": "test.csv"}))
    assert problem(response, 422)["errors"][0]["loc"] == ["data", "read"]


@on_sqlite
@pytest.mark.slow
def test_a_table_is_read_in_a_process_whose_end_the_service_survives(api, monkeypatch):
    fields = {"label": "outcome", "columns": json.dumps(DECLARED), "test_file": as_xlsx(patients(seed=1))}
    here = api.upload("here", as_csv(TABLE), **fields).json()
    monkeypatch.setattr(reader, "read_in_subprocess", read_in_subprocess)
    joined = [{"dataset": "here", "is_deleted": False, "reason": "same_content", "share": None}]
    assert api.upload("apart", as_csv(TABLE), **fields).json() == here | {"name": "apart", "joined": joined}
    assert "Did you mean 'outcome'" in problem(api.upload("mine", as_csv(TABLE), label="outcom"), 422)["detail"]
    monkeypatch.setattr(reader, "call_in_subprocess", lambda _: call_in_subprocess(partial(signal.raise_signal, 9)))
    assert "want of memory" in problem(api.upload("mine", as_csv(TABLE), **fields), 422)["detail"]


@on_sqlite
def test_a_table_that_runs_out_of_memory_after_it_was_read_is_refused(api, monkeypatch):
    def refusal():
        return problem(api.upload("mine", as_csv(TABLE), label="outcome"), 422)["detail"]

    monkeypatch.setattr("steadyfit.data.dataset._SPARE_BYTES", 2**60)  # in writing its arrays
    assert "does not fit in memory" in refusal()
    monkeypatch.setattr(reader, "read_in_subprocess", read_in_subprocess)
    monkeypatch.setattr(reader, "call_in_subprocess", lambda _: bytes(2**60))  # in receiving them
    assert "does not fit in memory" in refusal()
