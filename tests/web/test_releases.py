import pytest
from playwright.sync_api import expect

from tests.support.data import digits
from tests.support.service import release_from

pytestmark = pytest.mark.servers


def test_a_release_is_withdrawn_on_its_page_and_the_ledger_shows_it(page, api, work, store):
    path = api.submit(digits())
    work()
    release_from(api, store, path)
    page.goto("/ui/releases")
    page.get_by_text("Withdraw this release").click()
    page.get_by_label("Reason").fill("Wrong <b>labels</b>")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator(".withdrawal")).to_contain_text("Wrong <b>labels</b>")
    expect(page.locator("a[download]")).to_have_count(0)
    page.get_by_role("link", name="Its ledger").click()
    expect(page.locator("#releases")).to_contain_text("Wrong <b>labels</b>")
