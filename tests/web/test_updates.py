"""What a page keeps, and what it changes, when it updates itself."""

import pytest
from playwright.sync_api import expect

from tests.support.data import digits
from tests.web.reading import id_of

pytestmark = pytest.mark.servers


def test_typed_fields_stay_the_others_follow_and_cancel_shows_what_is_stored(page, api):
    path = api.submit(digits(name="before"))
    page.goto(f"/ui/experiments/{id_of(path)}")
    page.get_by_text("Edit name, tags and notes").click()
    name, tags, notes = (page.locator(f"#edit [name={field}]") for field in ("name", "tags", "notes"))
    notes.fill("my notes")
    tags.fill("mine")
    tags.press("ArrowLeft")
    api.http.patch(path, json={"name": "after", "tags": ["theirs"], "notes": "their notes"})

    expect(page.locator("h1")).to_have_text("after")
    page.keyboard.type("!")
    assert [field.input_value() for field in (name, tags, notes)] == ["after", "min!e", "my notes"]
    page.get_by_role("button", name="Cancel").click()
    assert [field.input_value() for field in (name, tags, notes)] == ["after", "theirs", "their notes"]


def test_a_chart_that_has_not_changed_is_not_drawn_again(page, api, work):
    path = api.submit(digits())
    work()
    page.goto(f"/ui/experiments/{id_of(path)}")
    drawn = page.locator("#chart-budget svg").element_handle()
    api.http.patch(path, json={"notes": "new"})
    expect(page.locator("#notes")).to_have_text("new")
    assert drawn.evaluate("svg => svg.isConnected")


def test_a_new_row_leaves_the_filter_the_choice_and_the_focus(page, api):
    api.submit(digits(name="first"))
    page.goto("/ui")
    page.get_by_label("Field").fill("status")
    page.get_by_label("Value").fill("que")
    page.get_by_label("Choose first").check()
    api.submit(digits(name="second"))

    expect(page.get_by_label("Choose second")).not_to_be_checked()
    expect(page.get_by_label("Choose first")).to_be_checked()
    expect(page.get_by_label("Choose first")).to_be_focused()
    assert [page.get_by_label(label).input_value() for label in ("Field", "Operator", "Value")] == [
        "status",
        "=",
        "que",
    ]
    expect(page.locator("#choices option").first).to_have_text("queued")
