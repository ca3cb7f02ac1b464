"""What a page keeps, and what it changes, when it updates itself."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import excuse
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
    page.get_by_role("button", name="Discard").click()
    assert [field.input_value() for field in (name, tags, notes)] == ["after", "theirs", "their notes"]


def test_a_colleagues_notes_are_shown_before_they_are_replaced(page, api):
    path = api.submit(digits())
    api.http.patch(path, json={"notes": "\nfirst\r\nlines"})
    page.goto(f"/ui/experiments/{id_of(path)}")
    editor, notes = page.get_by_text("Edit name, tags and notes"), page.locator("#edit [name=notes]")
    save = page.locator("#edit").get_by_role("button", name="Save")
    editor.click()
    notes.fill("my notes")
    api.http.patch(path, json={"tags": ["theirs"]})
    save.click()
    expect(notes).to_be_hidden()
    assert api.get(path).items() >= {"notes": "my notes", "tags": ["theirs"]}.items()

    editor.click()
    notes.fill("more of mine")
    api.http.patch(path, json={"notes": "their notes"})
    save.dblclick(delay=300)
    expect(page.locator("#alert")).to_contain_text("changed the notes to “their notes”")
    expect(page.locator("#notes")).to_have_text("their notes")
    assert (notes.input_value(), api.get(path)["notes"]) == ("more of mine", "their notes")

    def come_first(route):
        if route.request.method == "PATCH":
            api.http.patch(path, json={"notes": "their last word"})
        route.continue_()

    page.route(f"**{path}", come_first)
    save.click()
    expect(page.locator("#alert")).to_contain_text("their last word")
    excuse(page, 409)
    page.unroute(f"**{path}")
    save.click()
    expect(page.locator("#notes")).to_have_text("more of mine")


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


def test_charts_that_have_not_loaded_hold_up_no_update(page, api, work):
    path, held = api.submit(digits()), []
    work()
    page.route("**/vega.js", lambda route: held.append(route))
    with page.expect_request("**/vega.js"):
        page.goto(f"/ui/experiments/{id_of(path)}")
    api.http.patch(path, json={"notes": "new"})
    expect(page.locator("#notes")).to_have_text("new")
    expect(page.locator(".chart svg")).to_have_count(0)
    held[0].continue_()
    expect(page.locator("#chart-budget svg")).to_be_visible()
