"""Curves are streamed in batches, and limited at submission. The reference reads a whole curve at once."""

import itertools

import pytest
from sqlalchemy import insert

from steadyfit.base.csv_text import csv_text
from steadyfit.presets.catalog import PRESETS
from steadyfit.spec.experiment import Spec
from steadyfit.spec.training import Training
from steadyfit.stability.results import CURVE_FIELDS, CurvePoint
from steadyfit_app import limits, streamed
from steadyfit_app.charts.runs import POINTS_IN_A_LINE
from steadyfit_app.charts.selection import SelectionRequest, read_selection
from steadyfit_app.metric_columns import OF_A_CURVE, metric_cells, metric_columns, metrics_in
from steadyfit_app.pagination import Page
from steadyfit_app.sweeps.results import CURVE_COLUMNS, SweepRows
from steadyfit_store import curves
from steadyfit_store.experiments import curve, drop_points
from steadyfit_store.jobs import ExperimentGone
from steadyfit_store.tables import CurvePointRow
from tests.app.test_sweeps import stored_rows
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import problem

# About a batch of 4: none, several in one batch, exactly one, exactly two, and more.
LENGTHS = [0, 1, 2, 1, 4, 8, 3, 11, 2]


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(curves, "BATCH_SIZE", 4)
    monkeypatch.setattr(streamed, "_CHUNK_BYTES", 500)


def measure(store, experiment_id, epochs, with_metrics=()):
    def row(epoch):
        numbers = dict.fromkeys(CURVE_FIELDS, 1e-7 * epoch) | {"epoch": epoch, "round": 0, "accuracy_std": None}
        metrics = {"r2": -epoch / 3, "rmse": None} if epoch in with_metrics else None
        return numbers | {"experiment_id": experiment_id, "eigenvalues": [1.0], "metrics": metrics}

    if epochs:
        with store.database.writing() as session:
            session.connection().execute(insert(CurvePointRow), [row(epoch) for epoch in epochs])


@pytest.mark.parametrize("scored", [slice(-1, None), slice(None)], ids=["classification", "regression"])
def test_streamed_curves_are_byte_for_byte_those_that_are_read_whole(api, store, scored):
    sweep = api.post("/v1/sweeps", {"base": digits(), "grid": {"name": [f"=é{n}" for n in range(len(LENGTHS))]}})
    whole = {}
    for member, length in zip(sweep["experiments"], LENGTHS, strict=True):
        epochs = range(0, 3 * length, 3)
        measure(store, member["id"], epochs, epochs[scored])
        with store.database.reading() as session:
            points = whole[member["id"]] = curve(session, member["id"])
        path, metrics = f"/v1/experiments/{member['id']}/curves", metrics_in(points[:-1])
        assert api.http.get(path).text == Page[CurvePoint](items=points).model_dump_json()
        rows = [dict(point) | metric_cells(point, OF_A_CURVE, metrics) for point in points]
        file = api.http.get(path, params={"format": "csv"})
        assert file.text == csv_text([*CURVE_FIELDS, *metric_columns(OF_A_CURVE, metrics)], rows)
        assert file.headers["content-disposition"] == f'attachment; filename="curves-{member["id"]}.csv"'

    path, metrics = f"/v1/sweeps/{sweep['id']}/curves", metrics_in(p for each in whole.values() for p in each[:-1])
    rows = [
        member["values"]
        | {"experiment_id": member["id"], "status": "queued", "error_code": None}
        | point.model_dump(include=set(CURVE_FIELDS))
        | metric_cells(point, OF_A_CURVE, metrics)
        for member in sweep["experiments"]
        for point in whole[member["id"]]
    ]
    assert len(rows) == sum(LENGTHS)
    assert api.http.get(path).text == SweepRows(items=rows).model_dump_json()
    columns = ["name", *CURVE_COLUMNS, *metric_columns(OF_A_CURVE, metrics)]
    assert api.http.get(path, params={"format": "csv"}).text == csv_text(columns, rows)


@pytest.fixture
def begun(api, store):
    """An experiment's id, and the epochs of its curve of 10 points, of which the first batch has been read."""
    own = api.post("/v1/experiments", digits())["id"]
    measure(store, own, range(10))
    with store.database.reading() as session:
        return own, (point.epoch for _, point in curves.read_curves(store.database, session, [own]))


@on_sqlite
def test_a_reader_holds_no_connection_and_ends_where_the_curve_did_when_it_began(store, begun):
    own, epochs = begun
    assert list(itertools.islice(epochs, 6)) == list(range(6))
    assert store.database.engine.pool.checkedout() == 0
    measure(store, own, range(10, 20))
    assert list(epochs) == [6, 7, 8, 9]


@on_sqlite
def test_a_curve_that_goes_back_to_a_checkpoint_is_read_without_a_gap(store, begun):
    own, epochs = begun
    with store.database.writing() as session:
        drop_points(session, own, 6)
    assert list(epochs) == list(range(6))


def test_a_curve_that_is_deleted_partway_does_not_pass_for_whole(api, begun):
    own, epochs = begun
    assert api.http.delete(f"/v1/experiments/{own}").status_code == 204
    with pytest.raises(ExperimentGone):
        list(epochs)


@on_sqlite
def test_a_chart_thins_the_points_that_restarts_add(api, store):
    epochs = 2 * POINTS_IN_A_LINE
    training = {"epochs": epochs, "measure_every": epochs, "restarts": {"every": 1}}
    own = api.post("/v1/experiments", digits(training=training))["id"]
    measure(store, own, range(epochs + 1))
    [run] = read_selection(store.database, SelectionRequest((own,))).runs
    assert [point.epoch for point in run.curve] == list(range(0, epochs + 1, 2))


def test_the_points_are_counted_as_training_measures_them():
    for epochs, every, restart in itertools.product([1, 2, 11, 12, 13], [1, 2, 4, 20], [None, 1, 3, 6]):
        training = Training(epochs=epochs, measure_every=every, restarts=restart and {"every": restart})
        measured = [e for e in range(epochs + 1) if e == training.end_of_round(e) or e % every == 0]
        assert limits.count_points(training) == len(measured)


@on_sqlite
def test_curves_past_a_limit_are_refused_with_the_remedy(api, store):
    def wide(epochs, **training):
        return digits(replicas={"count": 4096}, training={"epochs": epochs, **training})

    def refusal(path, body):
        [error] = problem(api.http.post(path, json=body), 422)["errors"]
        assert error["loc"][-2:] == ["training", "measure_every"]
        assert "Raise training.measure_every" in error["msg"]
        return error["msg"]

    assert "100,003,995 eigenvalues, and the limit is 100,000,000" in refusal("/v1/experiments", wide(24_420))
    long = {"base": digits(training={"epochs": 1_000_000}), "grid": {"seed": list(range(5))}}
    for path in ("/v1/sweeps", "/v1/sweeps?dry_run=true"):
        assert "5,000,005 curve points, and the limit is 5,000,000" in refusal(path, long)
        assert "split the sweep" in refusal(path, {"base": wide(20_000), "grid": {"seed": [0, 1]}})
    assert "the limit is 5,000,000" in api.http.post("/ui/parts/new", json=long).text
    assert stored_rows(store) == 0
    api.submit(wide(24_419))
    api.submit(wide(200_000, measure_every=10))


@on_sqlite
@pytest.mark.slow
def test_every_preset_is_within_the_limits_at_the_papers_scale(api):
    for preset in PRESETS:
        cases = api.get(f"/v1/presets/{preset.name}", scale="paper")["cases"]
        specs = [Spec.model_validate(case["spec"]) for case in cases]
        assert specs
        limits.check_curves(specs)
