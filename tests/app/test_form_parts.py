"""What the pages' forms are told before they act: it must be what the API then does."""

import html
import json
import re

import pytest
from sqlalchemy import select

from steadyfit.presets.catalog import PRESETS
from steadyfit_app.access import PAGES
from steadyfit_app.sweeps.examples import SWEEP_EXAMPLES
from steadyfit_store.tables import ReleaseRow
from tests.app.test_metric_pages import words
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.ledgers import ledger, privatization, put_caps, release
from tests.support.tables import as_csv, as_xlsx, patients

pytestmark = on_sqlite


def draft(api, **query):
    page = api.http.get("/ui/parts/new", params=query).raise_for_status().text
    return html.unescape(re.search(r"<textarea.*?>(.*)</textarea>", page, re.DOTALL)[1]), 'id="caveat"' in page


def checked(api, text):
    return api.http.post("/ui/parts/new", content=text.encode()).raise_for_status().text


def start(api, text):
    """Press the editor's button."""
    page = checked(api, text)
    found = re.search(r'action="(.*?)".*data-body="(.*?)"', page, re.DOTALL)
    assert found, page
    return api.post(found[1], json.loads(html.unescape(found[2])))


def specs(api, sweep):
    return [api.get(f"/v1/experiments/{each['id']}")["spec"] for each in sweep["experiments"]]


@pytest.mark.parametrize(
    "sweep",
    [
        *(example["value"] for example in SWEEP_EXAMPLES.values()),
        {"base": digits(model={"kind": "auto"}, training={}), "grid": {"privacy.0.epsilon": [1, 2], "seed": [1, 0]}},
        {"base": digits(), "grid": {"replicas.sampling": [{"kind": "halves"}, {"kind": "random", "size": 100}]}},
        {"base": digits(name="null"), "grid": {"model.kind": ["linear", "cnn"]}, "metric": "auc", "name": "1e3: #é"},
    ],
)
def test_a_copy_of_a_sweep_has_its_specs(api, sweep):
    first = api.post("/v1/sweeps", sweep)
    text, has_caveat = draft(api, sweep=first["id"])
    copy = start(api, text)
    assert (specs(api, copy), has_caveat) == (specs(api, first), False)
    assert (copy["name"], copy["metric"]) == (first["name"], first["metric"])


def test_a_sweep_that_no_grid_gives_says_so(api):
    sweep = api.post("/v1/sweeps", {"base": digits(), "grid": {"seed": [0, 1], "training.epochs": [1, 2]}})
    api.http.delete(f"/v1/experiments/{sweep['experiments'][0]['id']}").raise_for_status()
    preset = api.post("/v1/presets/group-clipping/sweeps", {"scale": "tiny", "dataset": "digits"})
    assert [draft(api, sweep=each["id"])[1] for each in (sweep, preset)] == [True, True]


@pytest.mark.slow
def test_the_last_case_of_every_preset_starts_from_the_editor_unchanged(api):
    for preset in PRESETS:
        cases = api.get(f"/v1/presets/{preset.name}", scale="tiny")["cases"]
        text, _ = draft(api, preset=preset.name, scale="tiny", case=len(cases))
        assert start(api, text)["spec"] == cases[-1]["spec"]
        assert cases[-1]["label"] in words(api, f"/ui/parts/presets/{preset.name}", scale="tiny")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "mapping of fields"),
        ("data: {dataset: digits", "line 1 is not valid YAML"),
        ("data: {dataset: digts}", "Did you mean"),
        ("data: {dataset: digits}\nseed: .nan", "whole number"),
        ("data: &a {dataset: digits, read: *a}", "cannot be sent as JSON"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
            "longer than the limit",
        ),
        ("base: {data: {dataset: digits}}", "grid: This field is required"),
        ("base: {data: {dataset: digits}}\ngrid: {seed: [1]}\nmetric: r2", "no such metric"),
    ],
)
def test_the_editor_names_the_cause_and_offers_no_button(api, text, cause):
    page = checked(api, text)
    assert (cause in re.sub("<.*?>", "", page), "<form" in page) == (True, False)


def test_every_page_answers_404_for_what_is_not_there(api):
    paths = [page.replace("/ui", "/ui/parts", 1).format(id="%00", name="%00") for page in PAGES if "{" in page]
    for path in [*paths, *(f"/ui/parts/new?{source}=%00" for source in ("dataset", "experiment", "sweep", "preset"))]:
        assert problem(api.http.get(path), 404)["code"] == "not_found"


@pytest.mark.slow
def test_the_columns_on_offer_are_those_that_an_upload_finds(api):
    numbered = patients().set_axis(range(5), axis=1).to_csv().encode()  # its first column has no name, and one is "1"
    for content, header in ((numbered, "true"), (as_csv(patients(), header=False), ""), (as_xlsx(patients()), "")):
        form = {"name": "ward", "header": header}
        page = api.http.post("/ui/parts/upload", data=form, files={"file": content}).text
        references = re.findall(r'data-column="(.*?)"', page)
        columns = json.dumps({references[0]: "ignored"})
        stored = api.upload("ward", content, label=references[-1], header=header, columns=columns).json()["columns"]
        assert [each["kind"] == "ignored" for each in stored] == [True] + [False] * (len(references) - 1)
        api.http.delete("/v1/datasets/ward").raise_for_status()


@pytest.mark.slow
def test_a_preview_gives_the_refusal_that_a_release_would_get(api, store):
    path = privatization(api, store, "digits", {"protects": "replica"})
    page = f"{path.replace('/v1', '/ui/parts')}/release"
    assert "Spend it" in words(api, page)
    for caps in ({"cap": 1}, {"cap": None, "epsilon_cap": 1}):
        put_caps(api, "digits", **caps)
        refusal = problem(api.http.post(f"{path}/releases"), 409)["detail"]
        assert (refusal.replace("`", "")[:60] in words(api, page), "Spend it" in words(api, page)) == (True, False)


@pytest.mark.slow
def test_a_preview_says_what_the_total_will_leave_out_once_the_release_is_made(api, store):
    frame = patients().assign(who=lambda rows: rows.index // 2)
    api.upload("persons", as_csv(frame), label="outcome", person="who").raise_for_status()
    api.upload("rows", as_csv(frame), label="outcome", continues="persons").raise_for_status()
    proved = {"protects": "everyone", "epsilon": 1}
    for count, (name, entry) in enumerate([("persons", proved), ("rows", proved), ("rows", {"budget": 1})]):
        path = privatization(api, store, name, entry)
        page = words(api, f"{path.replace('/v1', '/ui/parts')}/release")
        api.post(f"{path}/releases")
        left_out = ledger(api, name)["not_covered"]
        assert (len(left_out), "total ε leaves out" in page) == (count, bool(count))
        assert " ".join(left_out) in page


@pytest.mark.slow
def test_a_releases_card_outlives_its_experiment_its_data_set_and_its_file(api, store):
    api.upload("ward", as_csv(patients()), label="outcome").raise_for_status()
    made = release(api, store, "ward", {"budget": 1})
    page = f"/ui/parts/releases/{made['id']}"
    with store.database.reading() as session:
        key = session.scalars(select(ReleaseRow.artifact)).one()
    content = store.artifacts.read(key)
    for damage in (b"", content[:20], b"\xff" * 99):
        store.artifacts.discard(key)
        store.artifacts.put(key, damage)
        assert ("What it promises" in words(api, page), "Predicts" in words(api, page)) == (True, False)
    store.artifacts.discard(key)
    store.artifacts.put(key, content)
    api.http.delete(f"/v1/experiments/{made['experiment_id']}").raise_for_status()
    assert "in the ledger of ward" in words(api, page)
    api.http.delete("/v1/datasets/ward").raise_for_status()
    assert "Predicts outcome from a row of a table" in words(api, page)
    assert ("has since been deleted" in words(api, page), "Its experiment" in words(api, page)) == (True, False)
