"""A sweep's winner at each budget, and the page of a large sweep."""

import pytest
from playwright.sync_api import expect

from steadyfit_app.charts import render_pool
from tests.support.sweeps import LOOSE, TIGHT, reversing_sweep
from tests.web.reading import plotted

pytestmark = pytest.mark.servers


def order(api, sweep, **query):
    return [str(row["training.epochs"]) for row in api.get(f"/v1/sweeps/{sweep}/ranking", **query)["items"]]


def test_the_keyboard_chooses_budget_and_metric_on_a_phone_and_the_choice_follows_to_a_comparison(page, api, work):
    sweep = api.post("/v1/sweeps", reversing_sweep())["id"]
    work()
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"/ui/sweeps/{sweep}")
    epochs, tight = page.locator("#table tbody .name + td"), order(api, sweep, budget=TIGHT)
    expect(epochs).to_have_text(order(api, sweep, budget=LOOSE))
    expect(page.locator("#winner .headline")).to_have_text(f"Winner: epochs = {tight[-1]}")

    page.locator("#level").get_by_role("link", name="1/1024").press("Enter")
    expect(epochs).to_have_text(tight)
    expect(page.locator("#winner .headline")).to_have_text(f"Winner: epochs = {tight[0]}")
    page.locator("#metric").get_by_role("link", name="log loss").press("Enter")
    expect(page.locator("#table th[aria-sort=ascending]")).to_have_text("Privatized validation log loss")
    expect(epochs).to_have_text(order(api, sweep, budget=TIGHT, metric="log_loss"))
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.get_by_role("link", name="Filter and sort its experiments").press("Enter")
    page.locator("#metric").get_by_role("link", name="accuracy", exact=True).press("Enter")
    expect(page.locator("tbody .name a.detail")).to_have_text([f"sweep: epochs = {each}" for each in tight])
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_label("Choose all on this page").press("Space")
    page.get_by_role("button", name="Compare 3").press("Enter")
    expect(epochs).to_have_text(tight)


def test_a_large_sweeps_table_comes_and_keeps_up_before_its_charts(page, api, work, monkeypatch):
    monkeypatch.setattr(render_pool, "MOST_READ_HERE", 2)
    held = []
    page.route("**/parts/sweeps/*/details*", lambda route: held.append(route), times=1)
    sweep = api.post("/v1/sweeps", reversing_sweep())["id"]
    page.goto(f"/ui/sweeps/{sweep}?budget={TIGHT}")
    expect(page.locator("#winner")).to_contain_text("No winner yet")
    work()
    expect(page.locator("#table tbody .name + td")).to_have_text(order(api, sweep, budget=TIGHT))
    expect(page.locator("#details")).to_contain_text("Loading the charts")

    [route] = held
    route.continue_()
    ranked = api.get(f"/v1/sweeps/{sweep}/ranking", budget=TIGHT)["items"]
    assert len(plotted(page, "deviation")["lines"]) == len(ranked)
    expect(page.locator("#chart-sweep figcaption")).to_contain_text("at 1/1024 nats")


def test_the_rows_that_the_first_frame_leaves_out_follow_it(page, api):
    sweep = api.post("/v1/sweeps", reversing_sweep() | {"grid": {"training.epochs": [*range(1, 61)]}})["id"]
    page.goto(f"/ui/sweeps/{sweep}")
    expect(page.locator("#table tbody tr:visible")).to_have_count(60)
