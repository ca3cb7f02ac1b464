"""From a file to a model that may leave the lab, with nothing but the pages."""

import json

import numpy as np
import onnxruntime
import pytest
from playwright.sync_api import expect

import steadyfit
from tests.support.browser import excuse
from tests.support.data import blobs, npz
from tests.support.ledgers import ledger, privatization, put_caps
from tests.support.tables import as_csv, as_zip, patients, pictures
from tests.web.reading import MARKUP, downloaded, id_of
from tests.web.test_tokens import new_token, sign_in

pytestmark = pytest.mark.servers


def choose(page, name, content):
    page.get_by_label("File", exact=True).set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def press(page, role, name):
    """By keyboard."""
    page.get_by_role(role, name=name, exact=True).press("Enter")


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_a_table_becomes_a_downloaded_model_and_card_on_a_phone_with_a_token(page, api, work, store, tmp_path):
    frame = patients(2000).assign(ward=np.arange(2000) % 3)
    token = new_token(store, "lab")
    api.http.headers["Authorization"] = f"Bearer {token}"
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/")
    sign_in(page, token)
    excuse(page, 401)
    press(page, "link", "Upload a data set")

    choose(page, "Clinique Genève 2024.csv", as_csv(frame, sep=";", decimal=","))
    expect(page.get_by_label("Label").locator("option")).to_have_text(["choose one", *frame.columns])
    page.get_by_label("Label").select_option("outcome")
    kinds = ["number*", "category*", "number*", "number*", "label*"]
    expect(page.locator(".kind")).to_have_text([*kinds, "number*"])
    page.get_by_label("Read ward as").select_option(label="category")
    page.get_by_label("Read weight as").select_option(label="ignored")
    expect(page.locator(".kind")).to_have_text([*kinds[:3], "ignored", "label*", "category*"])
    assert_fits(page)
    page.get_by_label("What also means missing in ward").focus()
    expect(page.locator("#column-6 th")).to_be_in_viewport(ratio=0.9)
    assert len(api.get("/v1/datasets")["items"]) == 3  # the built-in ones
    press(page, "button", "Upload")

    expect(page.locator("h1")).to_have_text("Clinique-Geneve-2024")
    page.get_by_text("Set the cap on ε").press("Enter")
    page.get_by_label("Cap on ε", exact=True).fill("3")
    page.keyboard.press("Enter")
    expect(page.locator("#cap-changes")).to_contain_text("test")
    assert_fits(page)
    page.get_by_label("ε", exact=True).fill("2")
    page.keyboard.press("Enter")

    expect(page.locator("#progress")).to_be_visible()
    work()
    expect(page.locator("#to-release")).to_be_visible()
    assert_fits(page)
    press(page, "link", "Release this model…")
    before, own, after, left = [float(text.removeprefix("ε = ")) for text in read_tiles(page)]
    assert_fits(page)
    assert ledger(api, "Clinique-Geneve-2024")["releases"] == []
    page.get_by_role("button", name="Spend it").dblclick()

    expect(page.get_by_text("The model is being made")).to_be_visible()
    assert work() == ["release"]
    spent = ledger(api, "Clinique-Geneve-2024")["epsilon"]
    assert (before, own) == (0, 2)
    assert (spent <= after < spent + 0.002, 3 - spent - 0.002 < left <= 3 - spent) == (True, True)
    expect(page.locator("h2")).to_have_text("Predicts outcome from a row of a table")
    expect(page.locator(".about dd")).to_contain_text(
        ["Clinique-Geneve-2024", "4 columns: income, dose, town, ward", "Geheilt, rückfällig", "A scorecard"]
    )
    assert_fits(page)
    (tmp_path / "model").write_bytes(downloaded(page, page.get_by_role("link", name="Model", exact=True)))
    new = patients(300, seed=1).assign(ward=0)
    assert np.mean(np.array(steadyfit.load_release(tmp_path / "model").predict(new)) == new["outcome"]) > 0.8
    session = onnxruntime.InferenceSession(downloaded(page, page.get_by_role("link", name="ONNX")))
    assert {each.name for each in session.get_inputs()} == {"income", "town", "dose", "ward"}
    assert "a proved limit" in downloaded(page, page.get_by_role("link", name="Model card")).decode()


def read_tiles(page):
    expect(page.locator("#spending")).to_be_visible()
    return page.locator("#spending .value").all_inner_texts()


def test_a_refused_reading_is_mended_in_place_and_a_files_text_stays_text(page, api):
    rows = [f"{1 + row % 9}.{100 + row},{row % 7 or -1},{'ab'[row % 2]}" for row in range(60)]
    name = json.dumps(MARKUP).replace('\\"', '""')
    page.goto("/ui/upload")
    choose(page, "ward.csv", "\n".join([f"{name},visits,y", *rows]).encode())
    page.get_by_label("Label").select_option("y")
    page.get_by_label("Task").select_option("regression")
    expect(page.locator("#error")).to_contain_text("'a'")
    page.get_by_label("Task").select_option("classification")
    page.get_by_label(f"Read {MARKUP} as").select_option(label="number, as 1.234,5")
    page.get_by_label("What also means missing in visits").fill("-1; 99")
    page.keyboard.press("Enter")
    expect(page.locator("#column-2")).to_contain_text("Missing in 9 rows")
    page.get_by_label("Name", exact=True).fill("digits")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("digits")
    excuse(page, 409)
    page.get_by_label("Name", exact=True).fill("ward")
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_role("button", name="Upload").dblclick()

    expect(page.locator("#columns tbody th")).to_have_text([MARKUP, "visits", "y"])
    first, second, _ = api.get("/v1/datasets/ward")["columns"]
    assert (first["mean"] > 1000, second["missing"]) == (True, ["-1", "99"])


def test_a_preview_that_answers_late_leaves_a_refusal_in_view(page):
    held = []
    page.goto("/ui/upload")
    page.route(
        "**/ui/parts/upload", lambda route: held.append(route) if route.request.method == "POST" else route.fallback()
    )
    table = "\n".join(["visits,y", *(f"{row % 7},{'ab'[row % 2]}" for row in range(60))])
    choose(page, "digits.csv", table.encode())
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_be_visible()
    refusal = page.get_by_role("alert").inner_text()
    held[0].fallback()
    expect(page.get_by_label("Label")).to_be_visible()
    assert page.get_by_role("alert").all_inner_texts() == [refusal]
    excuse(page, 422)


def test_arrays_and_images_are_sent_once_and_an_upload_is_deleted(page, api, work):
    for name, content in {"arrays.npz": npz(blobs()), "images.zip": as_zip(pictures())}.items():
        page.goto("/ui/upload")
        choose(page, name, content)
        with page.expect_request(lambda asked: asked.method == "POST") as first:
            page.get_by_role("button", name="Upload").click()
        assert first.value.url.endswith("/v1/datasets")
        expect(page.locator("h1")).to_have_text(name.partition(".")[0])
    expect(page.locator("#progress")).to_contain_text("Decoding")
    work()
    expect(page.locator("#train")).to_be_visible()
    page.get_by_text("Delete this data set").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.locator("tbody a")).to_have_text(["arrays", "cifar10", "cifar100", "digits"])


def test_a_release_whose_answer_was_lost_is_not_made_twice_and_the_cap_takes_the_button_away(page, api, store):
    path = privatization(api, store, "digits", {"budget": 0.1})
    put_caps(api, "digits", cap=0.3)
    address = f"/ui/privatizations/{id_of(path)}/release"
    page.goto(address)
    assert read_tiles(page) == ["0 nats", "0.1 nats", "0.1 nats", "0.2"]

    page.route("**/releases", lambda route: (route.fetch(), route.fulfill(status=502, body="lost")), times=1)
    page.get_by_role("button", name="Spend it").click()
    expect(page.get_by_role("alert")).to_contain_text("HTTP 502")
    excuse(page, 502)
    page.get_by_role("button", name="Spend it").click()
    expect(page.get_by_text("The model is being made")).to_be_visible()
    assert len(ledger(api, "digits")["releases"]) == 1

    put_caps(api, "digits", cap=0.15)
    page.go_back()
    expect(page.locator("#error")).to_contain_text("would pass the data set's cap of 0.15")
    expect(page.locator("#earlier")).to_contain_text("released before")
    assert read_tiles(page) == ["0.1 nats", "0.1 nats", "0.2 nats", "nothing"]
    expect(page.get_by_role("button", name="Spend it")).to_have_count(0)
