import json

import pytest

from tests.support.browser import excuse
from tests.web.test_tokens import new_token

pytestmark = pytest.mark.servers


def test_swagger_ui_takes_a_token_and_runs_its_prefilled_example_with_no_outside_request(page, api, work, store):
    token = new_token(store, "lab")
    assert api.http.get("/v1/experiments").status_code == 401
    api.http.headers["Authorization"] = f"Bearer {token}"
    page.goto("/")
    page.get_by_role("heading", name="Sign in").wait_for()
    excuse(page, 401)
    page.get_by_role("link", name="API").click()
    page.locator(".auth-wrapper .authorize").click()
    page.locator(".modal-ux input").fill(token)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    operation = page.locator("#operations-experiments-submit_experiment")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    answer = json.loads(operation.locator(".live-responses-table .highlight-code code").inner_text())

    work()
    assert len(api.results(f"/v1/experiments/{answer['id']}")["privatizations"]) == 2
    assert page.locator(".errors-wrapper").count() == 0
