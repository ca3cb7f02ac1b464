"""Bad requests get a problem document, on both databases, and store nothing."""

import json
import uuid

import pytest

from tests.support.bad_specs import BAD_SPECS
from tests.support.deployment import problem

JSON = {"Content-Type": "application/json"}


@pytest.mark.slow
def test_each_bad_spec_is_a_422_that_names_the_field_and_the_remedy(api):
    for case in BAD_SPECS:
        fields, loc, words = case.values
        refusal = problem(api.http.post("/v1/experiments", content=json.dumps(fields), headers=JSON), 422)
        [error] = refusal["errors"]
        assert (refusal["code"], ".".join(map(str, error["loc"]))) == ("invalid_spec", loc)
        assert words in error["msg"]
    assert api.get("/v1/experiments")["items"] == []


def test_a_body_that_is_not_plain_json_is_refused_with_its_cause(api):
    for content, headers, words in [
        ('{"data": {"dataset": "digits"}}', {}, "Content-Type: application/json"),
        ("data: {dataset: digits}", {"Content-Type": "application/yaml"}, "Content-Type: application/json"),
        ('{"data": ', JSON, "line 1 column 10"),
        ('{"seed": 1, "seed": 2}', JSON, "given twice"),
        ('{"data": {"dataset": "digits"}, "training": {"momentum": 1e999}}', JSON, "finite"),
        ('{"data": {"dataset": "digits"}, "\\ud800": 1}', JSON, "unicode"),
        ('{"data": {"dataset": "digits"}, "replicas": {"sampling": {"kind": "\\ud800"}}}', JSON, "sampling"),
        ('{"data": {"dataset": "digits"}, "replicas": {"sampling": {"kind": [1]}}}', JSON, "Unknown kind"),
        ('{"seed": ' + "9" * 5000 + "}", JSON, "not valid JSON"),
        (b"\xff\xfe\xfd", JSON, "not valid JSON"),
        ("[" * 100_000, JSON, "not valid JSON"),
        ("", JSON, "required"),
    ]:
        assert words in problem(api.http.post("/v1/experiments", content=content, headers=headers), 422)["detail"]


@pytest.mark.parametrize("unknown", [str(uuid.UUID(int=1)), "%00", "é'--"])
@pytest.mark.slow
def test_every_route_answers_404_for_an_unknown_resource(api, unknown):
    paths = {path: methods for path, methods in api.get("/openapi.json")["paths"].items() if "{" in path}
    assert len(paths) >= 10
    for path, methods in paths.items():
        for method in methods:
            body = {"cap": 1} if method == "put" else {"reason": "wrong"} if path.endswith("withdraw") else {}
            response = api.http.request(method, path.format(id=unknown, name=unknown, chart=unknown), json=body)
            assert problem(response, 404)["code"] == "not_found"


def test_bad_parameters_methods_and_paths_are_problems_too(api):
    for query in ["limit=0", "cursor=x", f"cursor={2**31}"]:
        refusal = problem(api.http.get(f"/v1/experiments?{query}"), 422)
        assert (refusal["code"], refusal["errors"][0]["loc"]) == ("invalid_request", ["query", query.split("=")[0]])
    assert problem(api.http.delete("/health"), 405)["code"] == "method_not_allowed"
    assert problem(api.http.get("/v2"), 404)["code"] == "not_found"
