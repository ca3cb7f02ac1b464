import hashlib

import pytest
from playwright.sync_api import expect

from steadyfit_store import tokens
from tests.support.browser import excuse
from tests.support.data import digits
from tests.support.service import release_from
from tests.web.reading import curve, downloaded, id_of, plotted

pytestmark = pytest.mark.servers


def new_token(store, scope):
    with store.database.writing() as session:
        return tokens.create_token(session, "test", scope)[1]


def sign_in(page, token):
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.insert_text(token)
    page.keyboard.press("Enter")


def test_a_lab_token_shows_and_downloads_all_until_it_is_revoked(page, api, work, store):
    path = api.submit(digits())
    work()
    token = new_token(store, "lab")
    api.http.headers["Authorization"] = f"Bearer {token}"
    page.goto(f"/ui/experiments/{id_of(path)}")
    sign_in(page, "wrong")
    expect(page.locator("#sign-in")).to_contain_text("unknown or revoked")
    sign_in(page, f" {token} ")

    assert plotted(page, "accuracy")["lines"] == [curve(api, path, "accuracy")]
    assert downloaded(page, page.get_by_label("Spectrum as PNG")).startswith(b"\x89PNG")
    assert b"Rank of the eigenvalue" in downloaded(page, page.get_by_label("Spectrum as SVG"))
    assert downloaded(page, page.get_by_text("Curves as CSV")) == api.http.get(f"{path}/curves?format=csv").content
    assert ([asked for asked in page.asked if token in asked], page.context.cookies()) == ([], [])

    with store.database.writing() as session:
        tokens.revoke_token(session, tokens.all_tokens(session)[0].id)
    expect(page.locator("#sign-in")).to_contain_text("unknown or revoked")
    expect(page.locator("#summary")).to_have_count(0)
    excuse(page, 401)


def test_a_release_token_sees_the_releases_alone_and_signs_out(page, api, work, store):
    path = api.submit(digits(name="a secret name"))
    work()
    release = api.get(release_from(api, store, path))
    token = new_token(store, "release")
    page.goto("/")
    sign_in(page, token)

    expect(page.locator(".left-out li")).to_have_text([text.replace("`", "") for text in release["not_protected"]])
    model = downloaded(page, page.get_by_role("link", name="Model", exact=True))
    assert hashlib.sha256(model).hexdigest() == release["model_sha256"]
    expect(page.locator("a[download]")).to_have_text(["Model", "ONNX", "Model card"])
    assert b"A grey image" in downloaded(page, page.get_by_role("link", name="Model card"))
    expect(page.locator("#menu a")).to_have_text(["Releases"])
    expect(page.locator(".about")).to_contain_text("An image 8 pixels wide and 8 high")
    for link in page.locator("a[href^='/ui/']").evaluate_all("links => links.map(link => link.pathname)"):
        page.goto(link)
        expect(page.locator(".about")).to_be_visible()
        assert "digits" not in page.content()
    page.goto(f"/ui/experiments/{id_of(path)}")
    expect(page.locator("#refusal")).to_contain_text("This takes a `lab` token")
    assert "a secret name" not in page.content()

    page.evaluate("token => localStorage.setItem('authorized', token)", token)  # as Swagger UI does
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#sign-in")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0
    excuse(page, 401)
    excuse(page, 403)
