"""Names, tags and notes; and filters, sorting and paging, held against plain Python on what the API shows."""

import json
import operator
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import delete, event, select

from steadyfit_store.fields import search_fields
from steadyfit_store.filters import parse_filter
from steadyfit_store.indexing import reindex
from steadyfit_store.schema import migrate
from steadyfit_store.search import search
from steadyfit_store.tables import ExperimentSummaryRow, FieldValueRow
from steadyfit_worker.job_process import run_attempt
from tests.support.data import digits
from tests.support.deployment import problem
from tests.support.workers import attempt, claim

LIST = "/v1/experiments"
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def edit(api, path, **changes):
    response = api.http.patch(path, json=changes)
    assert response.status_code == 200, response.text
    return response.json()


def found(api, *filters, field="name", **params):
    items, cursor = [], {}
    while True:
        page = api.get(LIST, filter=filters, **params, **cursor)
        items += [item[field] for item in page["items"]]
        if page["next"] is None:
            return items
        cursor = {"cursor": page["next"]}


def values(shown, path):
    """Every value at a dotted path, through lists."""
    level = [shown["spec"] | shown | {"notes": shown["notes"] or None}]
    for name in path.split("."):
        level = [each.get(name) for each in level]
        level = [one for each in level for one in (each if isinstance(each, list) else [each]) if one is not None]
    return level


@pytest.fixture
def lab(api, store, work_here):
    """Experiments of every status."""
    steps = [{"kind": "standardize"}, {"kind": "pca", "components": 5, "whiten": True}]
    data = {"dataset": "digits", "public_size": 100, "validation_size": 50, "transforms": steps}
    base = digits(name="grid", data=data, privacy=[{"budget": 1}, {"budget": 0.01}])
    api.post("/v1/sweeps", {"base": base, "grid": {"training.weight_decay": [0.01, 0.1], "training.epochs": [2, 10]}})
    api.submit(digits(name="Straße", training={"epochs": 3, "learning_rate": 1e30, "weight_decay": 1e30}))
    tagged = api.submit(digits(privacy=[], training={"epochs": 1, "clipping": {"kind": "sample", "max_norm": 1}}))
    work_here()
    edit(api, tagged, name="100% of _all", tags=["b", "Émile"], notes="One\nTwo")
    api.post(f"{api.submit(digits(seed=2**64 - 1))}/cancel", status=200)
    api.submit(digits(name="null", seed=2**64 - 2))
    run_attempt(attempt(store, claim(store)))
    api.submit(digits(name="waits", model={"kind": "cnn"}))
    shown = api.get(LIST)["items"]
    assert {each["status"] for each in shown} == {"queued", "running", "succeeded", "failed", "cancelled"}
    for each in shown:
        assert json.dumps(each) == json.dumps(api.get(f"{LIST}/{each['id']}"))
        measured = api.http.get(f"{LIST}/{each['id']}/input-stability")
        each["input_stability"] = measured.json() if measured.is_success else None
    return shown


def test_every_field_filters_and_sorts_as_the_experiments_show_it(api, store, lab):
    def ids(*filters, sort=None, limit=100):
        with store.database.reading() as session:
            numbers, cursor = search(session, filters, sort, limit, None)
            while cursor:
                more, cursor = search(session, filters, sort, limit, cursor)
                numbers += more
        matches = [lab[len(lab) - number]["id"] for number in numbers]
        for filter in map(parse_filter, filters):  # the list at a budget applies these itself
            if filter.field.name.startswith("privatized."):
                assert passing(filter.field.name, filter.passes) == matches, filter
        return matches

    def passing(name, test):
        return [each["id"] for each in lab if test(values(each, name))]

    for field in api.get("/v1/fields")["items"]:
        name, kind = field["name"], field["type"]
        assert ids(f"{name}=null") == passing(name, lambda own: not own), name
        if not (known := [value for each in lab for value in values(each, name)]):
            continue
        value = sorted(known)[len(known) // 2]
        word = json.dumps(value)
        if kind != "time":
            assert ids(f"{name} = {word}") == passing(name, lambda own: value in own), name  # noqa: B023
            assert ids(f"{name}!={word}") == passing(name, lambda own: value not in own), name  # noqa: B023
        for sign, holds in ORDERINGS.items() if kind in ("number", "time") else ():
            assert ids(f"{name}{sign}{word}") == passing(name, lambda own: any(holds(x, value) for x in own)), name  # noqa: B023
        firsts = {each["id"]: own[0] for each in lab if (own := values(each, name))}
        key = {id: first.casefold() if isinstance(first, str) else float(first) for id, first in firsts.items()}
        for sort in (name, f"-{name}"):
            expected = sorted(key, key=key.get, reverse=sort != name) + passing(name, lambda own: not own)
            assert ids(sort=sort, limit=4) == expected, sort

    with store.database.writing() as session:
        columns = FieldValueRow.__table__.columns
        kept = set(session.execute(select(*columns)))
        session.execute(delete(FieldValueRow))
        session.execute(delete(ExperimentSummaryRow))
        reindex(session, [each["id"] for each in lab])
        assert set(session.execute(select(*columns))) == kept
    assert {row.field for row in kept if not row.field.startswith("environment.versions")} <= search_fields().keys()

    assert found(api, "name~STRASSE") == ["Straße"]
    assert found(api, "name~%") == found(api, "name~ _A") == found(api, "tags~émi", "notes~two") == ["100% of _all"]
    assert (found(api, 'name="null"'), found(api, "name=null")) == (["null"], [None])
    assert found(api, f"spec.seed={2**64 - 2}") == ["null"]
    assert found(api, "name='; DROP TABLE experiments; --") == []
    assert [each["privatized"]["budget"] for each in lab if each["sweep_id"]] == [1] * 4


def test_migrate_makes_a_missing_copy_again(api, store):
    path = api.submit(digits())
    with store.database.writing() as session:
        session.execute(delete(ExperimentSummaryRow))
    migrate(store.settings.database())
    assert api.get(LIST)["items"] == [api.get(path)]


def test_long_text_is_matched_whole_and_listed_as_it_was_written(api):
    wide = map(chr, random.Random(0).sample(range(0x20000, 0x2A000), 900))  # more than an entry of an index can hold
    start = '"\\%}\n' + "".join(wide)
    notes = [start + "End", start + "end", start[:200], "ß" * 150 + "Tail"]
    for number, text in enumerate(notes):
        edit(api, api.submit(digits(name=str(number))), notes=text)
    for text in notes:
        assert found(api, f"notes={json.dumps(text, ensure_ascii=False)}", field="notes") == [text]
    assert (found(api, "notes~END"), found(api, "notes~sstail")) == (["1", "0"], ["3"])
    assert sorted(found(api, sort="notes", limit=1)) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("empty_settings", [pytest.param("postgres", marks=pytest.mark.servers)], indirect=True)
def test_postgres_hashes_each_filter_and_joins_none(store):
    statements = []
    event.listen(store.database.engine, "before_cursor_execute", lambda *call: statements.append(call[2:4]))
    with store.database.reading() as session:
        search(session, ["model.kind!=linear", "seed>3", "name~a"], "name", 10, None)
        [_settings, query, lacking] = statements
        for (text, parameters), filters in ((query, 3), (lacking, 4)):
            plan = "\n".join(session.connection().exec_driver_sql(f"EXPLAIN {text}", parameters).scalars())
            assert plan.count("hashed SubPlan") == filters, plan


def test_pages_neither_skip_nor_repeat_while_experiments_come_and_go(api):
    paths = [api.submit(digits(name=str(size), training={"epochs": size})) for size in (20_000, 5_000, 300, 5_000, 40)]
    assert found(api, sort="training.epochs", limit=2) == ["40", "300", "5000", "5000", "20000"]
    first = api.get(LIST, sort="-training.epochs", limit=2)
    api.submit(digits(name="new", training={"epochs": 30_000}))
    api.http.delete(paths[3])
    rest = api.get(LIST, sort="-training.epochs", cursor=first["next"])
    assert [f"{LIST}/{each['id']}" for each in first["items"] + rest["items"]] == [paths[n] for n in (0, 3, 1, 2, 4)]
    refusal = problem(api.http.get(LIST, params={"sort": "name", "cursor": first["next"]}), 422)
    assert refusal["errors"][0]["loc"] == ["query", "cursor"]


@pytest.mark.parametrize("empty_settings", ["sqlite"], indirect=True)
def test_a_search_that_cannot_be_meant_is_refused_with_the_remedy(api):
    for params, words in [
        ({"filter": "weight_decay>0"}, "'training.weight_decay'"),
        ({"filter": "summary.acuracy>0"}, "'summary.accuracy'"),
        ({"sort": "-nonsense"}, "no field 'nonsense'"),
        ({"filter": "summary.accuracy"}, "is not a filter"),
        *(
            ({"filter": f"summary.accuracy>{bad}"}, "85% or 1/128")
            for bad in ("%", "nan%", "1/0", "1/inf", "1/2/3", "1/2%")
        ),
        ({"filter": "seed=nan"}, "a finite number"),
        ({"filter": "seed=" + "9" * 400}, "a finite number"),
        ({"filter": "name>a"}, "Use = != ~"),
        ({"filter": "name=\0"}, "without NUL"),
        ({"filter": "status=done"}, "queued, running"),
        ({"filter": "training.nesterov=yes"}, "true or false"),
        ({"filter": "created_at>yesterday"}, "2026-01-31"),
        ({"status": "failed"}, "filter=FIELD=VALUE"),
        ({"cursor": "²"}, "Start again"),
    ]:
        assert words in problem(api.http.get(LIST, params=params), 422)["detail"], params


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("summary.accuracy>90%", 0.9),
        ("summary.accuracy=57.7 %", 0.577),
        ("summary.percent_deviation<5%", 5),
        ("privacy.budget=1/128", 0.0078125),
        ("summary.metrics.r2>-1 / 2", -0.5),
    ],
)
def test_a_number_may_be_a_percentage_or_a_fraction(text, number):
    assert parse_filter(text).value == number


def test_an_edit_changes_only_what_it_names_and_never_the_spec(api):
    path = api.submit(digits(name="first"))
    before = api.get(path)
    assert edit(api, path, tags=[" a ", "b", "a"], notes="<b>") == before | {"tags": ["a", "b"], "notes": "<b>"}
    assert edit(api, path, name="second") == edit(api, path) == api.get(path)
    assert (found(api, "tags=a", "name=second"), api.get(path)["spec"]["name"]) == (["second"], "first")
    assert (edit(api, path, name=None, tags=[])["name"], found(api, "tags=a")) == (None, [])
    for bad in ({"tags": ["a,b"]}, {"tags": "a"}, {"notes": "\0"}, {"notes": None}, {"name": "a\nb"}, {"seed": 1}):
        assert problem(api.http.patch(path, json=bad), 422)["errors"][0]["loc"][0] in bad
    problem(api.http.patch(f"{LIST}/abc", json={"name": "x"}), 404)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: edit(api, path, notes=str(number)), range(8)))
    assert found(api, f"notes={api.get(path)['notes']}") == [None]
