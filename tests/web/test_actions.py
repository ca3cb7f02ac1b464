"""The buttons and the spec editor."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import excuse
from tests.support.data import digits
from tests.support.ledgers import ledger, put_caps
from tests.web.reading import MARKUP, id_of

pytestmark = pytest.mark.servers


def experiments(api):
    return api.get("/v1/experiments")["items"]


def test_the_example_is_started_cancelled_retried_and_deleted_each_once_by_a_double_click(page, api):
    page.goto("/")
    page.get_by_role("button", name="Run the example").dblclick()
    expect(page.locator("#head .status")).to_have_text("queued")
    assert len(experiments(api)) == 1

    box = page.get_by_role("button", name="Cancel the run").bounding_box()
    page.mouse.click(box["x"] + box["width"] - 10, box["y"] + 10)
    expect(page.locator("#head .status")).to_have_text("cancelled")
    page.mouse.down(click_count=2)  # the second click, where Retry now is
    page.mouse.up(click_count=2)
    assert page.locator("#retry button:hover").count() == 1
    assert [asked for asked in page.asked if asked.endswith("/retry")] == []
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#head .status")).to_have_text("queued")

    page.get_by_text("Delete this experiment").click()
    page.get_by_role("button", name="Delete for good").dblclick()
    expect(page.locator("#nothing")).to_be_visible()
    assert experiments(api) == []


def test_another_budget_and_an_audit(page, api, work):
    path = api.submit(digits())
    work()
    page.goto(f"/ui/experiments/{id_of(path)}")
    page.get_by_text("Try another budget").click()
    budget = page.get_by_label("Budget in nats")
    for text, words in {"0,5": "written as 2, 0.5", "0": "greater than 0"}.items():
        budget.fill(text)
        budget.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(words)
    excuse(page, 422)
    budget.fill("1/32")
    page.get_by_label("Protects").select_option("subset")
    page.get_by_role("button", name="Privatize").dblclick()
    expect(page.get_by_text("Try another budget")).to_be_focused()
    made = api.get(f"{path}/privatizations")["items"]
    assert [(each["protects"], each["budget"]) for each in made] == [("record", 1 / 128), ("subset", 1 / 32)]

    page.get_by_role("button", name="Audit").dblclick()
    expect(page.get_by_role("link", name="Its audit")).to_be_visible()
    assert sorted(work()) == ["audit", "privatize"]
    expect(page.locator("#audits .verdict")).to_be_visible()


def test_a_cap_is_lifted_by_an_empty_field_and_the_other_stays(page, api):
    put_caps(api, "digits", cap=0.5, epsilon_cap=2)
    page.goto("/ui/datasets/digits")
    page.get_by_text("Set the cap on ε").click()
    page.get_by_label("Cap on ε", exact=True).fill("")
    page.keyboard.press("Enter")
    expect(page.locator("#cap-changes tbody tr")).to_have_count(3)
    assert [ledger(api, "digits")[name] for name in ("cap", "epsilon_cap")] == [0.5, None]


def test_the_editor_checks_as_it_is_typed_keeps_its_text_and_starts_what_it_shows(page, api):
    page.goto("/ui/new")
    text, verdict = page.get_by_label("Spec, as YAML"), page.locator("#verdict")
    expect(verdict).to_contain_text("Ready: one experiment on digits")
    text.fill("data: {dataset: digits}\ntraining: {epocs: 3}")
    expect(verdict).to_contain_text("training.epocs: Unknown field. Did you mean 'epochs'?")
    expect(page.locator("#start")).to_have_count(0)
    page.reload()
    expect(verdict).to_contain_text("training.epocs")

    text.fill("data: {dataset: digits}")
    expect(verdict).to_contain_text("Ready")
    text.fill(f"name: >-\n  {MARKUP}\nseed: {2**53 + 1}\ndata: {{dataset: digits}}")
    page.get_by_role("button", name="Start the experiment").dblclick()
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert [each["spec"]["seed"] for each in experiments(api)] == [2**53 + 1]

    page.get_by_role("link", name="Edit a copy").click()
    page.get_by_role("button", name="Start the experiment").click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    copy, first = experiments(api)
    assert copy["spec"] == first["spec"]


def test_a_sweep_is_started_cancelled_retried_and_deleted_and_a_preset_is_run(page, api):
    page.goto("/ui/sweeps")
    page.get_by_role("link", name="New sweep").click()
    page.get_by_role("button", name="Start the sweep").click()
    page.get_by_role("button", name="Cancel the sweep").click()
    page.get_by_role("button", name="Retry the 3 that did not finish").click()
    expect(page.get_by_role("button", name="Cancel the sweep")).to_be_visible()
    assert [each["status"] for each in experiments(api)] == ["queued"] * 3
    page.get_by_text("Delete this sweep").click()
    page.get_by_role("button", name="Delete for good").click()

    page.get_by_role("link", name="presets").click()
    page.get_by_role("link", name="group-clipping").click()
    page.get_by_label("Scale").select_option("tiny")
    page.get_by_label("Data set").select_option("digits")
    page.get_by_role("button", name="Show its cases").click()
    page.get_by_role("button", name="at the tiny scale").click()
    expect(page.locator("h1")).to_have_text("group-clipping (tiny)")
    cases = api.get("/v1/presets/group-clipping", scale="tiny", dataset="digits")["cases"]
    assert [each["spec"] for each in experiments(api)[::-1]] == [case["spec"] for case in cases]
