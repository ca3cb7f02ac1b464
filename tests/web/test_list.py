import pytest
from playwright.sync_api import expect

from steadyfit_app.ui import experiment_parts
from tests.support.data import digits
from tests.web.reading import MARKUP, curve, id_of, plotted

pytestmark = pytest.mark.servers


def names(page):
    return page.locator("tbody .name a:first-child")


def add_filter(page, field, operator, value):
    page.get_by_label("Field").fill(field)
    page.get_by_label("Operator").select_option(operator)
    page.get_by_label("Value").fill(value)
    page.get_by_label("Value").press("Enter")


def test_the_list_fills_by_itself_and_is_filtered_sorted_and_paged(page, api, monkeypatch):
    monkeypatch.setattr(experiment_parts, "ROWS", 2)
    page.goto("/")
    expect(page.locator("#nothing")).to_contain_text("No experiments yet")
    for epochs in (5000, 20000, 3, 900):
        api.submit(digits(name=f"{epochs} epochs", training={"epochs": epochs}))
    expect(names(page)).to_have_text(["900 epochs", "3 epochs"])

    add_filter(page, "training.epochs", ">", "10")
    expect(names(page)).to_have_text(["900 epochs", "20000 epochs"])
    page.locator("thead").get_by_text("training.epochs").press("Enter")
    expect(page.locator("tbody td:nth-child(6)")).to_have_text(["900", "5000"])
    page.get_by_role("link", name="Next page").click()
    expect(names(page)).to_have_text(["20000 epochs"])
    page.locator("thead").get_by_text("training.epochs").click()
    expect(names(page)).to_have_text(["20000 epochs", "5000 epochs"])

    add_filter(page, "training.epocs", "=", "1")
    expect(page.locator("#error")).to_contain_text("Did you mean 'training.epochs'?")
    page.get_by_label("Remove the filter training.epocs").click()
    expect(names(page)).to_have_count(2)
    page.get_by_role("link", name="failed").click()
    expect(page.locator("#nothing")).to_have_text("No experiment passes these filters.")


def test_experiments_that_are_chosen_on_two_pages_are_compared(page, api, work, monkeypatch):
    monkeypatch.setattr(experiment_parts, "ROWS", 2)
    paths = [
        api.submit(digits(name=name, training={"epochs": 4, "learning_rate": rate}))
        for name, rate in {"slow": 0.02, "other": 0.05, MARKUP[:30]: 0.2}.items()
    ]
    work()
    page.goto("/ui")
    page.get_by_label(f"Choose {MARKUP[:30]}").press("Space")
    page.get_by_role("link", name="Next page").click()
    page.get_by_label("Choose slow").check()
    page.get_by_role("button", name="Compare 2").click()

    assert plotted(page, "deviation")["lines"] == [curve(api, path, "deviation") for path in (paths[2], paths[0])]
    labels = [f"{MARKUP[:30]}: learning_rate = 0.2", "slow: learning_rate = 0.02"]
    expect(page.locator("#chart-deviation .role-legend-label")).to_have_text(labels)
    page.locator("#chart-deviation .role-mark path[opacity='0']").nth(3).hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text(labels[0])
    expect(page.locator("#vg-tooltip-element")).to_contain_text(
        f"{api.get(f'{paths[2]}/curves')['items'][3]['deviation']:.5g}"
    )


def test_a_sweep_shows_its_progress_then_its_results_and_a_divergence_squashes_none(page, api, work):
    page.goto("/ui/sweeps")
    expect(page.locator("#nothing")).to_contain_text("No sweeps yet")
    base, grid = digits(training={"epochs": 9, "weight_decay": 1}), {"training.learning_rate": [0.1, 1e8, 0.01]}
    sweep = api.post("/v1/sweeps", {"name": MARKUP, "base": base, "grid": grid})["id"]
    page.reload()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#progress")).to_contain_text("0 of 3")
    work()
    page.reload()

    fast, diverged, slow = api.get(f"/v1/sweeps/{sweep}/table")["items"]
    ends = [(row["training.learning_rate"], row["percent_deviation"]) for row in (slow, fast)]
    assert plotted(page, "sweep", "x")["lines"][0] == ends
    paths = [f"/v1/experiments/{row['experiment_id']}" for row in (slow, fast, diverged)]
    assert plotted(page, "deviation")["lines"][:2] == [curve(api, path, "deviation") for path in paths[:2]]
    assert page.locator("#chart-deviation svg").bounding_box()["height"] < 500
    expect(page.locator("#troubles")).to_contain_text(api.get(paths[2])["error"]["detail"])
    expect(page.locator(f"#result-{id_of(paths[0])}")).to_contain_text(f"{slow['privatized_accuracy']:.2%}")
    page.get_by_role("link", name="Filter and sort its experiments").click()
    expect(page.locator("tbody .name a.detail").first).to_have_text("sweep: learning_rate = 0.01")


def test_a_chosen_experiment_that_a_filter_hides_is_named_and_can_be_left_out(page, api):
    for name in (MARKUP[:30], "kept 1", "kept 2"):
        api.submit(digits(name=name))
    page.goto("/ui")
    page.get_by_label("Choose all on this page").check()
    hidden = page.get_by_role("group", name="Chosen, but not in this list")
    expect(hidden).to_be_hidden()
    add_filter(page, "name", "~", "kept")
    expect(hidden.locator("label")).to_have_text([MARKUP[:30]])
    expect(page.get_by_role("button", name="Compare 3")).to_be_enabled()
    hidden.get_by_role("checkbox").press("Space")
    page.get_by_role("button", name="Compare 2").click()
    expect(page.locator("#table tbody .name")).to_have_text(["kept 2", "kept 1"])


def test_an_accuracy_above_one_is_explained_and_percent_and_fractions_are_taken(page, api, work):
    api.submit(digits(name="good", privacy=[{"budget": 1 / 128}]))
    work()
    page.goto("/ui")
    add_filter(page, "summary.accuracy", ">", "50")
    expect(page.locator("#beyond-one-1")).to_contain_text("summary.accuracy is never above 1")
    page.get_by_role("link", name="summary.accuracy>50%").click()
    expect(names(page)).to_have_text(["good"])
    add_filter(page, "privatized.budget", "=", "1/128")
    expect(page.get_by_label("Remove the filter privatized.budget=1/128")).to_be_visible()
    expect(names(page)).to_have_text(["good"])
