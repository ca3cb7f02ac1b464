"""Charts and reports as files. The pages' tests read the values off the drawn lines."""

import base64
import html
import io
import json
import re
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image
from sqlalchemy import delete

from steadyfit_app.charts import drawing, render_pool, runs
from steadyfit_store.tables import CurvePointRow
from tests.stored.record import upload_visits
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import problem

MARKUP = "</title><script>alert(1)</script> {{7*7}} \"a\" & 'b'"


def id_of(path):
    return path.rpartition("/")[2]


def chart(api, name, **subject):
    return api.get(f"/v1/charts/{name}", format="json", **subject)


def legend(spec):
    return next(parameter["value"] for parameter in spec["params"] if parameter["name"] == "legend")


def texts(svg):
    return [" ".join(text.itertext()) for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_each_chart_holds_the_apis_values(api, work_here):
    path = api.submit(digits())
    work_here()
    api.post(f"{path}/privacy-curves", {"budgets": [0.01, 0.25]})
    baseline = api.post(f"{path}/dp-baselines", {"runs": 1, "epochs": 1, "budget": 0.25})["id"]
    work_here()
    results = api.results(path)
    rows = {n: chart(api, n, experiment=id_of(path))["data"]["values"] for n in ("curves", "spectrum", "budget")}

    for measure, factor in {"epoch": 1, "deviation": 1, "percent_deviation": 1, "accuracy": 100}.items():
        assert rows["curves"][0][measure] == [factor * point[measure] for point in results["curves"]]
    assert rows["spectrum"][0]["eigenvalue"] == results["eigenvalues"]
    ours = [("record, isotropic", each["budget"], 100 * each["accuracy"]) for each in results["privatizations"]]
    comparisons = api.get(f"/v1/dp-baselines/{baseline}")["comparisons"]
    theirs = [(f"DP-SGD, {each['matched']} match", 0.25, 100 * each["accuracy"]) for each in comparisons]
    assert [(row["kind"], row["budget"], row["accuracy"]) for row in rows["budget"]] == ours + theirs
    assert (len(ours), len(theirs)) == (3, 2)


@on_sqlite
def test_a_grid_has_a_row_of_curves_for_each_first_value_and_ends_as_its_table_says(api, work_here):
    grid = {"training.weight_decay": [0.1, 0], "training.clipping": [None, {"kind": "batch", "max_norm": 0.5}]}
    sweep = api.post("/v1/sweeps", {"base": digits(), "grid": grid})["id"]
    work_here()
    words = texts(api.http.get("/v1/charts/curves", params={"sweep": sweep}).text)
    assert [word for word in words if "weight_decay" in word] == [f"training.weight_decay = {v}" for v in (0, 0.1)]
    assert words.count("batch {max_norm: 0.5}") == words.count("Test accuracy (%)") == 2

    points = chart(api, "sweep", sweep=sweep)["vconcat"][0]["data"]["values"]
    assert sorted((p["value"], p["percent_deviation"], p["accuracy"], p["privatized"]) for p in points) == sorted(
        (r["training.weight_decay"], r["percent_deviation"], 100 * r["accuracy"], 100 * r["privatized_accuracy"])
        for r in api.get(f"/v1/sweeps/{sweep}/table")["items"]
    )


@on_sqlite
def test_a_legend_names_what_differs(api, work_here):
    steady = {"epochs": 4, "weight_decay": 0.1}
    specs = [digits(), digits(training=steady), digits(name="a"), digits(name="b", training=steady), digits()]
    specs.append(digits(seed=1, training={"epochs": 2, "momentum": 0.5, "learning_rate": 0.2}))
    ids = [id_of(api.submit(spec)) for spec in specs]
    work_here()
    for chosen, labels in {
        (0, 1): ["weight_decay = 0", "weight_decay = 0.1"],
        (2, 3): ["a: weight_decay = 0", "b: weight_decay = 0.1"],
        (0, 4): [f"Experiment {ids[0][:8]}", f"Experiment {ids[4][:8]}"],
        (0, 5): ["seed = 0, …", "seed = 1, …"],
    }.items():
        assert legend(chart(api, "accuracy", experiment=[ids[place] for place in chosen])) == labels


@on_sqlite
def test_a_long_curve_is_thinned_to_measured_points_and_says_so(api, work_here, monkeypatch):
    monkeypatch.setattr(runs, "POINTS_IN_A_LINE", 3)
    path = api.submit(digits(training={"epochs": 17, "measure_every": 2}))
    work_here()
    spec, measured = chart(api, "deviation", experiment=id_of(path)), api.results(path)["curves"]
    [row] = spec["data"]["values"]
    assert row["epoch"] == [0, 6, 12, 17]
    assert row["deviation"] == [point["deviation"] for point in measured if point["epoch"] in row["epoch"]]
    assert "Only evenly spaced epochs" in spec["title"]["subtitle"][0]


@on_sqlite
def test_pictures_open_and_keep_a_name_as_text_and_the_renderer_stays_out_of_the_api(api, work_here):
    path = api.submit(digits(name=f"{MARKUP}\uffff\u202e"))
    work_here()
    svg, png = (api.http.get(f"/v1/charts/budget?experiment={id_of(path)}&format={kind}") for kind in ("svg", "png"))
    assert (svg.headers["content-type"], png.headers["content-type"]) == ("image/svg+xml", "image/png")
    assert {MARKUP, "1/128", "record, isotropic"} <= {*texts(svg.text)}
    assert "depends on private data" in " ".join(texts(svg.text))
    picture = Image.open(io.BytesIO(png.content))
    assert picture.width == 3 * int(ElementTree.fromstring(svg.text).get("width"))
    assert (0x00, 0x72, 0xB2) in {colour for _, colour in picture.convert("RGB").getcolors(2**24)}
    assert "vl_convert" not in sys.modules


@on_sqlite
def test_a_report_has_every_chart_and_guarantee_in_one_file_and_says_that_it_is_private(api, work_here):
    grid = {"training.learning_rate": [0.1, 1e30]}
    base = digits(training={"epochs": 4, "weight_decay": 1})
    sweep = api.post("/v1/sweeps", {"name": MARKUP, "base": base, "grid": grid})["id"]
    assert "Nothing has been measured yet." in api.http.get("/v1/report", params={"sweep": sweep}).text
    work_here()
    report = api.http.get("/v1/report", params={"sweep": sweep}).text
    pictures = [base64.b64decode(text) for text in re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', report)]
    assert len(pictures) == 6
    assert "learning_rate = 1e+30 (diverged)" in texts(pictures[1])
    assert "depends on private data and carries no noise" in report
    assert "<script" not in report
    assert re.findall(r'(?:src|href)="(?!data:|#)|url\(|@import', report) == []
    shown = " ".join(re.findall(r'<p class="promise">(.*?)</p>', report) + re.findall("<li>(.*?)</li>", report))
    shown = html.unescape(re.sub("</?code>", "`", shown))
    assert shown == api.get(f"/v1/sweeps/{sweep}/table")["items"][0]["guarantee"]


def test_many_experiments_are_read_by_another_process_to_the_same_page(api, work_here, monkeypatch):
    grid = {"training.weight_decay": [0, 0.1], "seed": [1, 2]}
    sweep = api.post("/v1/sweeps", {"base": digits(), "grid": grid})["id"]
    work_here()
    page = api.http.get(f"/ui/parts/sweeps/{sweep}/details").text
    [row] = chart(api, "sweep", sweep=sweep)["vconcat"]
    assert [(point["colour"], point["line"]) for point in row["data"]["values"]] == [(0, "[1]"), (0, "[2]")] * 2
    monkeypatch.setattr(render_pool, "MOST_READ_HERE", 1)
    monkeypatch.setattr(render_pool, "read_selection", None)
    assert api.http.get(f"/ui/parts/sweeps/{sweep}/details").text == page
    assert problem(api.http.get("/v1/report?experiment=1&experiment=2"), 404)["code"] == "not_found"


@pytest.mark.parametrize("route", ["/v1/charts/curves", "/v1/report"])
def test_a_request_must_name_experiments_or_one_sweep_that_exist(api, route):
    known = id_of(api.submit(digits()))
    for query in ("", f"experiment={known}&sweep={known}"):
        assert "either experiments" in problem(api.http.get(f"{route}?{query}"), 422)["detail"]
    for query in (f"experiment={known}&experiment=%00", "experiment=", f"sweep={known}"):
        assert problem(api.http.get(f"{route}?{query}"), 404)["code"] == "not_found"


@on_sqlite
@pytest.mark.slow
def test_a_renderer_that_dies_is_a_503_and_its_words_are_logged(api, monkeypatch, caplog):
    monkeypatch.setattr(drawing, "without_hover", lambda _: {"mark": "no such mark"})
    response = api.http.get("/v1/charts/curves", params={"experiment": id_of(api.submit(digits()))})
    assert problem(response, 503)["code"] == "drawing_failed"
    assert "Vega-Lite to SVG conversion failed" in caplog.text


@on_sqlite
def test_dp_sgd_is_not_called_the_stronger_where_it_protects_rows_and_we_persons(api, work_here):
    upload_visits(api, "visits")
    path = api.submit(digits(data={"dataset": "visits"}))
    work_here()
    api.post(f"{path}/dp-baselines", {"runs": 1, "epochs": 1})
    work_here()
    words = " ".join(texts(api.http.get("/v1/charts/budget", params={"experiment": id_of(path)}).text))
    assert ("for one row" in words, "stronger" in words) == (True, False)


@on_sqlite
def test_a_long_run_that_stopped_does_not_stretch_the_axis_of_the_others(api, store, work_here):
    short, longer = (id_of(api.submit(digits(training={"epochs": epochs}, privacy=[]))) for epochs in (4, 30))
    work_here()
    planned = api.submit(digits(training={"epochs": 100_000}, privacy=[]))
    api.post(f"{planned}/cancel", status=200)

    def drawn(reached, *others):
        """The end of the axis, the last epoch of the cancelled run's line, and whether a note says that it is cut."""
        with store.database.writing() as session:
            session.execute(delete(CurvePointRow).filter_by(experiment_id=id_of(planned)))
            points = api.get(f"/v1/experiments/{longer}/curves")["items"][: reached + 1]
            session.add_all(CurvePointRow(experiment_id=id_of(planned), eigenvalues=[1], **point) for point in points)
        spec = chart(api, "deviation", experiment=[id_of(planned), *others])
        [end] = set(re.findall(r'"domain": \[0, (\d+)\], "nice": false', json.dumps(spec)))
        return int(end), spec["data"]["values"][0]["epoch"][-1], "Drawn only to epoch" in json.dumps(spec)

    assert drawn(2, short) == (4, 2, False)
    assert drawn(8, short) == (8, 8, False)
    assert drawn(30, short) == (4, 4, True)
    assert drawn(30) == (30, 30, False)
