"""Sweeps, comparisons and the list at a chosen budget, held against the API's ranking and privatizations."""

import html
import re

import pytest

from steadyfit_app.charts import render_pool
from steadyfit_app.ui import experiment_parts
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.sweeps import LOOSE, TIGHT, reversing_sweep


def part(api, path, **query):
    response = api.http.get(f"/ui/parts{path}", params=query)
    assert response.status_code == 200, response.text
    return response.text


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def rows(page):
    """The text of each row of the results or of the list, by its experiment's id."""
    return {id: words(row) for id, row in re.findall(r'<tr id="(?:result|row)-([^"]+)"[^>]*>(.*?)</tr>', page, re.S)}


def winner(page):
    return words(re.search(r'<div id="winner".*?</div>', page, re.S)[0])


def ranking(api, sweep, **query):
    return api.get(f"/v1/sweeps/{sweep}/ranking", **query)["items"]


def ids(items):
    return [item["experiment_id"] for item in items]


def listed(api, **query):
    """The ids on all pages of the list."""
    pages = [part(api, "", **query)]
    while following := re.search(r'rel="next" href="/ui([^"]+)"', pages[-1]):
        pages.append(api.http.get(f"/ui/parts{html.unescape(following[1])}").text)
    return [id for page in pages for id in rows(page)]


def test_every_view_orders_a_sweep_as_its_ranking_does_at_each_budget_and_by_each_metric(api, work_here, monkeypatch):
    monkeypatch.setattr(experiment_parts, "ROWS", 2)
    sweep = api.post("/v1/sweeps", reversing_sweep())["id"]
    assert "No winner yet" in winner(part(api, f"/sweeps/{sweep}"))
    work_here()
    loose, tight = (ranking(api, sweep, budget=budget) for budget in (LOOSE, TIGHT))
    assert ids(loose)[0] == ids(tight)[-1]
    assert [*rows(part(api, f"/sweeps/{sweep}"))] == ids(loose)

    sorts = {"accuracy": "-privatized.validation_accuracy", "log_loss": "privatized.validation_metrics.log_loss"}
    for budget in (LOOSE, TIGHT):
        for metric, sort in sorts.items():
            ranked = ranking(api, sweep, budget=budget, metric=metric)
            page = part(api, f"/sweeps/{sweep}", budget=budget, metric=metric)
            compared = part(api, "/compare", experiment=sorted(ids(ranked)), budget=budget, metric=metric)
            assert [*rows(page)] == [*rows(compared)] == listed(api, budget=budget, sort=sort) == ids(ranked)
            assert winner(page).startswith(f"Winner: epochs = {ranked[0]['training.epochs']} At ")

    results = {row["experiment_id"]: api.get(f"/v1/privatizations/{row['privatization_id']}") for row in tight}
    best = results[ids(tight)[0]]
    report = api.http.get("/v1/report", params={"sweep": sweep, "budget": TIGHT}).text
    for page in (part(api, f"/sweeps/{sweep}", budget=TIGHT), report):
        assert all(f"{best[name]:.2%}" in winner(page) for name in ("validation_accuracy", "accuracy"))
        assert all(f"{results[id]['accuracy']:.2%}" in row for id, row in rows(page).items())
        guarantees = re.findall(r"at most ([\d.e/-]+) nats", words(page.partition('id="charts"')[2]))
        assert len(set(guarantees)) == 1
        assert guarantees[0] in best["guarantee"]
    [panels] = api.get("/v1/charts/sweep", sweep=sweep, budget=TIGHT, format="json")["vconcat"]
    drawn = sorted(point["privatized"] for point in panels["data"]["values"])
    assert drawn == pytest.approx(sorted(100 * each["accuracy"] for each in results.values()))

    above = f"privatized.validation_accuracy>{tight[-1]['privatized_validation_accuracy']}"
    assert listed(api, budget=TIGHT, filter=[above, "status=succeeded"], sort=sorts["accuracy"]) == ids(tight)[:-1]
    assert "only at each spec's first privacy entry" in part(api, "", filter=f"privatized.budget={TIGHT}")
    assert "Start again" in part(api, "", budget=TIGHT, cursor="x")


def test_a_large_sweeps_table_and_details_together_are_the_page_that_is_read_whole(api, work_here, monkeypatch):
    kinds = [{"kind": "linear"}, {"kind": "auto"}]
    base = digits(data={"dataset": "digits", "validation_size": 100}, privacy=[{"epsilon": 4}, {"epsilon": 1}])
    base["training"] |= {"clipping": {"kind": "sample", "max_norm": 1}}
    proved = api.post("/v1/sweeps", {"base": base, "grid": {"model": kinds}, "metric": "auc"})["id"]
    grid = {"training.learning_rate": [1e30, 0.1], "training.restarts": [None, {"every": 2, "noise": {"budget": 1}}]}
    base = digits(data=base["data"], training={"epochs": 4, "weight_decay": 1})
    mixed = api.post("/v1/sweeps", {"base": base, "grid": grid})["id"]

    def compare(sweep, **query):
        whole = part(api, f"/sweeps/{sweep}", **query)
        with monkeypatch.context() as patch:
            patch.setattr(render_pool, "MOST_READ_HERE", 1)
            table = part(api, f"/sweeps/{sweep}", **query)
        assert "data-spec" not in table
        head, details = table.partition('<div id="details"')[0], part(api, f"/sweeps/{sweep}/details", **query)
        assert f"{head} {details}".split() == whole.rstrip().removesuffix("</article>").split()
        return winner(whole)

    assert "No winner yet" in compare(proved, epsilon=1)
    work_here()
    assert "Winner" in compare(proved, epsilon=1)
    assert "Winner" in compare(proved, metric="log_loss")
    assert "No single winner" in compare(mixed)
    doubts = "Ranked: 1 of 4. Not ranked: 2 with restarts (a summed budget bounds nothing), 1 failed"
    assert re.match(f"The only one ranked: .*{re.escape(doubts)}", compare(mixed, protects="record"))
    assert listed(api, epsilon=1, filter="privatized.epsilon=1", sort="-privatized.validation_metrics.auc") == ids(
        ranking(api, proved, epsilon=1)
    )
    assert listed(api, budget=2, filter="privatized.id!=null") == []


@on_sqlite
def test_a_later_budget_is_ranked_by_each_ones_best_shape_and_says_who_is_missing(api, work_here):
    body = reversing_sweep()
    body["base"]["replicas"] = {"count": 16}  # diagonal noise needs as many
    sweep = api.post("/v1/sweeps", body)
    work_here()
    first, second, _ = (f"/v1/experiments/{each['id']}/privatizations" for each in sweep["experiments"])
    shapes = [api.post(first, {"budget": 0.5, "shape": shape})["id"] for shape in ("isotropic", "diagonal")]
    work_here()
    api.post(second, {"budget": 0.5})
    page = part(api, f"/sweeps/{sweep['id']}", budget=0.5)
    scores = [api.get(f"/v1/privatizations/{id}")["validation_accuracy"] for id in shapes]
    assert len(set(scores)) == 2
    assert re.match(f"Leading so far: .* of {max(scores):.2%}", winner(page))
    assert "Not ranked: 1 still queued or running, 1 not privatized at this budget." in winner(page)

    page = part(api, f"/sweeps/{sweep['id']}", budget=0.3)
    assert "No experiment has a privatization at budget=0.3. Choose one of: protects=record&budget=" in words(page)
    assert not any("nats" in row for row in rows(page).values())
    assert "No experiment has a result at budget=0.3" in part(api, "", budget=0.3)


@on_sqlite
def test_no_winner_is_named_on_test_rows_among_equals_or_across_budgets(api, work_here):
    unvalidated = api.post("/v1/sweeps", reversing_sweep() | {"base": digits()})["id"]
    base = reversing_sweep()["base"]
    equals = api.post("/v1/sweeps", {"base": base, "grid": {"name": ["<b>a</b>", "b"]}})["id"]
    unlike = api.post("/v1/sweeps", {"base": base, "grid": {"privacy.0.budget": [0.25, 0.5]}})["id"]
    work_here()
    page = part(api, f"/sweeps/{unvalidated}")
    assert "No winner: this sweep has no validation rows" in winner(page)
    table = sorted(api.get(f"/v1/sweeps/{unvalidated}/table")["items"], key=lambda row: -row["privatized_accuracy"])
    assert [*rows(page)] == ids(table)
    assert winner(part(api, f"/sweeps/{equals}")).startswith("2 tie for first place: name = <b>a</b>; name = b At")
    assert winner(part(api, f"/sweeps/{unlike}")).startswith("No single winner")
    assert "their order is no ranking" in part(api, "", sort="-privatized.accuracy")
    assert "their order is no ranking" not in part(api, "", sort="-privatized.accuracy", budget=TIGHT)
