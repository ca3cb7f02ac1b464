import json
import shutil
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from tests.support.deployment import STEADYFIT

pytestmark = pytest.mark.servers


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser.new_page()
        browser.close()


def test_swagger_ui_takes_a_token_and_runs_its_prefilled_example_with_no_outside_request(page, embedded):
    url, outside = embedded.deployment.url, []
    page.route(
        lambda asked: not asked.startswith(url), lambda route: outside.append(route.request.url) or route.abort()
    )
    deployment = embedded.deployment
    token = subprocess.check_output([*STEADYFIT, "token", "create"], env=deployment.environment, text=True).strip()
    assert embedded.api.http.get("/v1/experiments").status_code == 401
    embedded.api.http.headers["Authorization"] = f"Bearer {token}"
    page.goto(url)
    page.locator(".auth-wrapper .authorize").click()
    page.locator(".modal-ux input").fill(token)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    operation = page.locator("#operations-experiments-submit_experiment")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    answer = json.loads(operation.locator(".live-responses-table .highlight-code code").inner_text())

    assert len(embedded.api.results(f"/v1/experiments/{answer['id']}")["privatizations"]) == 2
    assert page.locator(".errors-wrapper").count() == 0
    assert outside == []
