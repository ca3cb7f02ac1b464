import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.browser import excuse
from tests.support.data import blobs, npz
from tests.support.tables import as_csv, as_zip, patients, pictures
from tests.web.test_tokens import new_token

pytestmark = pytest.mark.servers


def try_out(page, name):
    operation = page.locator(f".opblock[id$='-{name}']")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    return operation


def execute(page, operation):
    with page.expect_response(lambda response: "/v1/" in response.url) as answer:
        operation.get_by_role("button", name="Execute").click()
    return answer.value


def choose(operation, field, content):
    file = {"name": field, "mimeType": "application/octet-stream", "buffer": content}
    operation.locator(f"[data-property-name={field}] input[type=file]").set_input_files(file)


def test_swagger_ui_keeps_a_token_and_runs_its_prefilled_example_with_no_outside_request(page, api, work, store):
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
    page.reload()
    answer = execute(page, try_out(page, "submit_experiment")).json()

    work()
    assert len(api.results(f"/v1/experiments/{answer['id']}")["privatizations"]) == 2
    assert page.locator(".errors-wrapper").count() == 0
    assert page.evaluate(
        "token => Object.keys(localStorage).filter(key => localStorage[key].includes(token))", token
    ) == ["authorized"]


def test_the_upload_form_sends_only_what_was_filled_in(page, api):
    page.goto("/docs")
    operation = try_out(page, "upload_dataset")
    name, label = (operation.locator(f"[data-property-name={field}] input[type=text]") for field in ("name", "label"))

    def upload(called, content):
        name.fill(called)
        choose(operation, "file", content)
        page.wait_for_timeout(500)  # Swagger UI takes in typed text after 350 ms
        answer = execute(page, operation)
        assert answer.ok, answer.text()
        return answer.json()

    assert upload("arrays", npz(blobs()))["train_rows"] == 120
    sent = dict(re.findall(r"-F '(\w+)=(.*)'", operation.locator(".curl-command pre").inner_text()))
    assert {field for field, value in sent.items() if value} == {"name", "file", "task"}
    assert upload("images", as_zip(pictures()))["status"] == "queued"

    label.fill("-1")
    choose(operation, "test_file", as_csv(patients(30, seed=1), header=False))
    choose(operation, "public_file", as_csv(patients(40, seed=2), header=False))
    table = upload("table", as_csv(patients(), header=False))
    assert [column["name"] for column in table["columns"]] == ["1", "2", "3", "4", "5"]
    assert (table["train_rows"], table["test_rows"], table["public_rows"]) == (120, 30, 40)


def test_execute_sends_defaults_and_the_first_example_and_nothing_made_up(page, api):
    page.route("**/v1/**", lambda route: route.fulfill(json={}))
    page.goto("/docs")
    operations = [each for methods in api.get("/openapi.json")["paths"].values() for each in methods.values()]
    tried = []
    for described in operations:
        parameters = described.get("parameters", [])
        optional = [each for each in parameters if not each["required"]]
        content = described.get("requestBody", {}).get("content", {})
        is_new = any((each["name"], each["schema"]) not in tried for each in optional)
        if "multipart/form-data" in content or not (content or is_new):
            continue
        tried += [(each["name"], each["schema"]) for each in optional]
        operation = try_out(page, described["operationId"])
        if any(each["name"] == "id" for each in parameters):
            operation.locator("[data-param-name=id] input").fill("1")
            page.wait_for_timeout(500)
        request = execute(page, operation).request

        defaults = {each["name"]: each["schema"].get("default", []) for each in optional}
        query = {name: json.dumps(value).strip('"') for name, value in defaults.items() if value != []}
        assert dict(parse_qsl(urlsplit(request.url).query, keep_blank_values=True)) == query, request.url
        assert "idempotency-key" not in request.headers
        if content:
            first = next(iter(content["application/json"]["examples"].values()))
            assert json.loads(request.post_data) == first["value"], request.url
        operation.locator(".opblock-summary-control").click()
        expect(operation.locator(".opblock-body")).to_have_count(0)
    assert {"metric", "protects", "dry_run", "epoch", "filter"} <= {name for name, _ in tried}
