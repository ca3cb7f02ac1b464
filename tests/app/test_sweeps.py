import csv
import io
import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest
from sqlalchemy import event, func, select, update

import steadyfit
from steadyfit.stability.results import CURVE_FIELDS
from steadyfit_app.csv_files import csv_file
from steadyfit_app.sweeps.examples import SWEEP_EXAMPLES
from steadyfit_app.sweeps.results import TABLE_COLUMNS
from steadyfit_store import jobs, scheduling
from steadyfit_store.clock import utc_now
from steadyfit_store.tables import Base, JobRow, Status
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import assert_has_fields, problem
from tests.support.workers import WORKER

JSON = {"Content-Type": "application/json"}


def submit(api, grid, **sections):
    return "/v1/sweeps/" + api.post("/v1/sweeps", {"base": digits(**sections), "grid": grid})["id"]


def read_csv(api, path):
    response = api.http.get(path, params={"format": "csv"})
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(response.text)))


def assert_csv_holds(api, path, items):
    for line, item in zip(read_csv(api, path), items, strict=True):
        assert list(line) == list(item)
        assert {k: v if isinstance(item[k], str) else json.loads(v or "null") for k, v in line.items()} == item


def flat(result, fields):
    """These fields as pairs of a table's column and its value."""
    for name in fields:
        value = getattr(result, name)
        yield from ((f"{name}.{k}", v) for k, v in value.items()) if isinstance(value, dict) else [(name, value)]


def statuses(sweep):
    return [experiment["status"] for experiment in sweep["experiments"]]


def stored_rows(store):
    with store.database.reading() as session:
        return sum(session.scalar(select(func.count()).select_from(table)) for table in Base.metadata.sorted_tables)


def test_each_row_of_the_table_and_the_curves_is_the_librarys_result_for_that_spec(api, work_here):
    lists = [[], [{"budget": 0.5}, {"protects": "replica"}]]
    grid = {"training.weight_decay": [0.25], "privacy": lists, "seed": [3]}
    response = api.http.post("/v1/sweeps", json={"name": "two", "base": digits(), "grid": grid})
    path, queued = response.headers["location"], response.json()
    assert (response.status_code, queued["name"], queued["status"], queued["count"]) == (202, "two", "queued", 2)
    assert api.get(path) == queued
    waiting = api.get(f"{path}/table")["items"]
    assert [(row["budget"], row["accuracy"]) for row in waiting] == [(None, None), (0.5, None), (1 / 128, None)]
    assert api.get(f"{path}/curves") == {"items": [], "next": None}
    assert api.http.get(f"{path}/curves?format=csv").text.startswith("training.weight_decay,privacy,seed,experiment_id")

    work_here()
    training = {"epochs": 4, "weight_decay": 0.25}
    plain, noised = (steadyfit.run(digits(training=training, privacy=privacy, seed=3)) for privacy in lists)
    first, second = (experiment["id"] for experiment in queued["experiments"])
    table, curves = (api.get(f"{path}/{name}")["items"] for name in ("table", "curves"))
    assert [(row["experiment_id"], row["privacy"]) for row in table] == [(first, []), *[(second, lists[1])] * 2]
    assert {(row["status"], row["error_code"], row["seed"]) for row in table + curves} == {("succeeded", None, 3)}
    [columns] = {tuple(row) for row in table + waiting}
    assert (columns[: len(grid) + len(TABLE_COLUMNS)], columns[-1]) == ((*grid, *TABLE_COLUMNS), "warnings")
    for row, result in zip(table, [plain, noised, noised], strict=True):
        assert_has_fields(row, flat(result.summary, [*CURVE_FIELDS, "metrics"]))
        assert_has_fields(row, flat(result, ["baseline_metrics"]))
    assert table[0]["privatization_id"] is table[0]["privatized_accuracy"] is None
    for row, expected in zip(table[1:], noised.privatizations, strict=True):
        own = row | {k.removeprefix("privatized_"): row[k] for k in row if "privatized_" in k}
        not_in_a_table = {"metrics_std", "validation_metrics", "clean_metrics", "warnings"}
        assert_has_fields(own, flat(expected, type(expected).model_fields.keys() - not_in_a_table))
        assert api.get(f"/v1/privatizations/{row['privatization_id']}")["accuracy"] == row["privatized_accuracy"]
    assert [row["experiment_id"] for row in curves] == [first] * 5 + [second] * 5
    for row, point in zip(curves, plain.curves + noised.curves, strict=True):
        assert_has_fields(row, flat(point, CURVE_FIELDS))
    assert_csv_holds(api, f"{path}/table", table)
    assert_csv_holds(api, f"{path}/curves", curves)

    done = api.get(path)
    assert (done["status"], done["error"], done["counts"]["succeeded"]) == ("succeeded", None, 2)
    assert done["started_at"] == api.get(f"/v1/experiments/{first}")["started_at"]
    assert done["finished_at"] == api.get(f"/v1/experiments/{second}")["finished_at"]
    assert problem(api.http.post(f"{path}/cancel"), 409)["code"] == "already_finished"
    assert problem(api.http.post(f"{path}/retry"), 409)["code"] == "not_retryable"

    later = api.post(f"/v1/experiments/{first}/privatizations", {})
    assert api.post(f"{path}/cancel", status=200) == done | {"stopped": [{"kind": "privatization", "id": later["id"]}]}
    assert api.get(f"/v1/privatizations/{later['id']}")["status"] == "cancelled"
    assert api.get(f"{path}/table")["items"] == table


@on_sqlite
def test_one_failure_spares_the_rest_and_a_retry_queues_only_that_one(api, work_here):
    path = submit(api, {"training.learning_rate": [100, 0.01]}, training={"weight_decay": 10}, privacy=[])
    work_here()
    failed = api.get(path)
    assert (failed["status"], failed["error"]["code"]) == ("failed", "experiments_failed")
    assert "1 of its 2" in failed["error"]["detail"]
    assert failed["experiments"][0]["error"]["code"] == "diverged"
    table = api.get(f"{path}/table")["items"]
    assert [(row["status"], row["error_code"]) for row in table] == [("failed", "diverged"), ("succeeded", None)]

    retried = api.post(f"{path}/retry")
    assert (retried["status"], retried["error"], retried["finished_at"]) == ("running", None, None)
    assert statuses(retried) == ["queued", "succeeded"]


def test_a_sweep_is_cancelled_and_retried_whole_and_touches_no_other(api, store):
    path, other = submit(api, {"seed": [0, 1, 2]}), submit(api, {"seed": [0]})
    with store.database.writing() as session:
        claim = scheduling.claim_next(session, WORKER, 60)
    assert statuses(api.get(path)) == ["running", "queued", "queued"]
    cancelled = api.post(f"{path}/cancel", status=200)
    assert (cancelled["status"], cancelled["error"]["code"]) == ("cancelled", "cancelled")
    assert statuses(cancelled) == ["cancelled"] * 3
    assert api.post(f"{path}/cancel", status=200) == cancelled | {"stopped": []}
    assert api.get(other)["status"] == "queued"
    with pytest.raises(jobs.ClaimLost), store.database.writing() as session:
        jobs.renew(session, claim, 60)

    def retry_once():
        return statuses(api.http.post(f"{path}/retry", headers={"Idempotency-Key": "again"}).json())

    assert retry_once() == ["queued"] * 3
    api.post(f"/v1/experiments/{cancelled['experiments'][1]['id']}/cancel", status=200)
    assert retry_once() == ["queued", "cancelled", "queued"]
    assert statuses(api.post(f"{path}/retry")) == ["queued"] * 3


def test_the_counts_agree_with_each_experiments_own_status(api, store):
    pairs = list(itertools.product(get_args(Status), repeat=2))
    path = submit(api, {"seed": list(range(len(pairs)))})
    with store.database.writing() as session:
        for job_id, status in enumerate(itertools.chain(*pairs), start=1):
            session.execute(update(JobRow).filter_by(id=job_id).values(status=status, finished_at=utc_now()))
    sweep = api.get(path)
    assert sweep["counts"] == {status: statuses(sweep).count(status) for status in get_args(Status)}
    assert (sweep["status"], sweep["finished_at"]) == ("running", None)


def test_a_dry_run_shows_the_specs_that_would_be_queued_and_stores_nothing(api, store):
    body, key = SWEEP_EXAMPLES["digits"]["value"], {"Idempotency-Key": "one"}
    response = api.http.post("/v1/sweeps?dry_run=true", json=body, headers=key)
    assert (response.status_code, response.json()["count"], stored_rows(store)) == (200, 4, 0)
    queued = api.http.post("/v1/sweeps", json=body, headers=key).json()["experiments"]
    made = [{"values": each["values"], "spec": api.get(f"/v1/experiments/{each['id']}")["spec"]} for each in queued]
    assert made == response.json()["experiments"]


def test_an_idempotency_key_queues_one_sweep_even_in_a_race(api):
    def send(seeds):
        body = {"base": digits(), "grid": {"seed": seeds}}
        return api.http.post("/v1/sweeps", json=body, headers={"Idempotency-Key": "one"})

    with ThreadPoolExecutor(4) as senders:
        answers = {(answer.status_code, answer.json()["id"]) for answer in senders.map(send, [[0, 1]] * 4)}
    [sweep] = api.get("/v1/sweeps")["items"]
    assert answers == {(202, sweep["id"])}
    assert len(api.get("/v1/experiments")["items"]) == 2
    assert problem(send([1, 0]), 422)["code"] == "idempotency_key_reused"


def test_a_bad_sweep_is_a_422_that_names_the_place_and_queues_nothing(api, store):
    seeds = {"seed": [0, 1]}
    for body, loc, words in [
        ({"grid": {"replicas.count": [8, 10, 11]}}, ["grid", "replicas.count", 2], "Use 12"),
        ({"grid": {"seed": list(range(1001))}}, ["grid"], "at most 1,000"),
        ({"grid": {"training": {"epochs": [1]}}}, ["grid", "training"], "as a list"),
        ({"grid": {"seed": [0, float("nan")]}}, ["grid", "seed", 1], "finite"),
        ({"grid": {"seed": [10**400]}}, ["grid", "seed", 0], "less than"),
        ({"grid": {"training.momentum": [10**400]}}, ["grid", "training.momentum", 0], "number"),
        ({"grid": {"seed": [json.loads("[" * 20 + "]" * 20)]}}, ["grid", "seed", *[0] * 15], "nested"),
        ({"grid": {"name": ["a\0"]}}, ["grid", "name", 0], "NUL"),
        ({"grid": {"name": ["\ud800"]}}, ["grid", "name", 0], "surrogate"),
        ({"grid": {"a\0\ud800": [1]}}, ["grid", "a\\x00\\ud800"], "dots"),
        ({"grid": {"privacy." + "9" * 5000: [1]}}, ["grid", "privacy." + "9" * 5000], "dots"),
        ({"grid": seeds, "base": digits(seed=float("inf"))}, ["base", "seed"], "finite"),
        ({"grid": seeds, "base": digits(seed={"\ud800": 1})}, ["base", "seed", "\\ud800"], "surrogate"),
        ({"grid": seeds, "base": {}}, ["base", "data"], "required"),
        ({"grid": seeds, "base": []}, ["base"], "dictionary"),
        ({"grid": seeds, "name": "a\0"}, ["name"], "control characters"),
        ({"grid": seeds, "name": "\ud800"}, ["name"], "unicode"),
        ({"grid": seeds, "bse": {}}, ["bse"], "Did you mean 'base'?"),
        ({}, ["grid"], "required"),
    ]:
        for path in ("/v1/sweeps", "/v1/sweeps?dry_run=true"):
            content = json.dumps({"base": digits()} | body)
            refusal = problem(api.http.post(path, content=content, headers=JSON | {"Idempotency-Key": "one"}), 422)
            [error] = refusal["errors"]
            assert (refusal["code"], error["loc"]) == ("invalid_spec", loc)
            assert words in error["msg"]
    assert stored_rows(store) == 0


def test_varied_values_keep_their_type_and_their_order(api):
    grid = {
        "training.learning_rate": [1e30, 1.0],
        "training.nesterov": [False],
        "training.clipping": [{"max_norm": 1e-30, "kind": "batch"}],
        "training.batch_size": [None],
        "seed": [2**64 - 1],
        "name": ['=1+1\'; -- "é🙂", %s'],
    }
    path = submit(api, grid)
    written = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    assert repr([experiment["values"] for experiment in api.get(path)["experiments"]]) == repr(written)
    assert repr([dict(list(row.items())[:6]) for row in api.get(f"{path}/table")["items"]]) == repr(written)
    cells = ["1e+30", "false", '{"max_norm":1e-30,"kind":"batch"}', "", str(2**64 - 1), "'" + grid["name"][0]]
    assert list(read_csv(api, f"{path}/table")[0].items())[:6] == list(zip(grid, cells, strict=True))


def test_text_that_a_spreadsheet_would_run_is_quoted_and_numbers_are_not():
    formulas, harmless = ["=A1", "+1", "-1", "@x", "\tx", "\rx", " =A1"], ["a=b", -1, -0.5]
    file = csv_file("x.csv", ["=x"], [{"=x": value} for value in formulas + harmless]).body.decode()
    cells = [cell for [cell] in csv.reader(io.StringIO(file, newline=""))]
    assert cells == [f"'{text}" for text in ["=x", *formulas]] + ["a=b", "-1", "-0.5"]


def test_no_column_can_be_a_grid_key_or_another_column():
    assert len(set(TABLE_COLUMNS)) == len(TABLE_COLUMNS)
    assert set(TABLE_COLUMNS).isdisjoint(steadyfit.Spec.model_fields)
    assert set(TABLE_COLUMNS) >= {*CURVE_FIELDS, "budget", "privatized_accuracy"}


def test_sweeps_are_listed_newest_first_without_their_experiments(api):
    oldest, *_ = [submit(api, {"seed": list(range(count))}) for count in (1, 2, 3)]
    first = api.get("/v1/sweeps", limit=2)
    second = api.get("/v1/sweeps", limit=2, cursor=first["next"])
    assert [sweep["count"] for sweep in first["items"]] == [3, 2]
    assert second == {"items": [{k: v for k, v in api.get(oldest).items() if k != "experiments"}], "next": None}


@on_sqlite
def test_reading_a_larger_sweep_takes_no_more_queries(api, store):
    queries = []
    event.listen(store.database.engine, "before_cursor_execute", lambda *call: queries.append(call))

    def queries_to_read(path):
        queries.clear()
        for route in ("/v1/sweeps", path, f"{path}/table", f"{path}/curves"):
            api.get(route)
        return len(queries)

    assert 0 < queries_to_read(submit(api, {"seed": [0]})) == queries_to_read(submit(api, {"seed": list(range(9))}))
