"""Schemathesis makes requests, valid and not, from the OpenAPI document. None may get a 5xx."""

import pickle
from collections import defaultdict
from functools import cache

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from steadyfit_app.charts import drawing
from steadyfit_app.limits import JSON_BYTES
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite

# For each route and each mode. Raise it for a deeper search.
EXAMPLES = 4


@pytest.fixture
def known(api, privatized, work_here):
    """One finished resource of each kind, by its path's template."""
    [privatization] = privatized(digits(data={"dataset": "digits", "public_size": 100, "validation_size": 100}))
    experiment = f"/v1/experiments/{api.get(privatization)['experiment_id']}"
    requests = {
        f"{experiment}/privacy-curves": {"budgets": [0.1]},
        f"{experiment}/dp-baselines": {"runs": 1, "epochs": 1},
        f"{privatization}/audits": None,
        f"{privatization}/releases": None,
        "/v1/sweeps": {"base": api.get(experiment)["spec"], "grid": {"seed": [1, 2]}},
    }
    made = [api.http.post(path, json=body).headers["location"] for path, body in requests.items()]
    made.append(api.upload("blobs", npz(blobs())).headers["location"])
    work_here()
    preset = f"/v1/presets/{api.get('/v1/presets')['items'][0]['name']}"
    return dict(path.rsplit("/", 1) for path in (experiment, privatization, preset, "/v1/charts/curves", *made))


@pytest.fixture
def _drawing_each_image_once(monkeypatch):
    """Many requests ask for the same images, and a renderer takes a second to start."""
    call = drawing.call_in_subprocess
    once = cache(lambda pickled, seconds: call(pickle.loads(pickled), seconds))
    monkeypatch.setattr(drawing, "call_in_subprocess", lambda draw, seconds: once(pickle.dumps(draw), seconds))


def method_order(operation):
    """Reading comes while all has finished, so that an event stream ends; deleting comes last."""
    return ["get", "post", "put", "patch", "delete"].index(operation.method.lower())


def with_a_real_dataset(body):
    """A made-up name would stop every spec at its first check."""
    if isinstance(body, dict):
        return {key: "digits" if key == "dataset" else with_a_real_dataset(value) for key, value in body.items()}
    return body


@pytest.mark.usefixtures("_drawing_each_image_once")
def test_no_request_gets_a_server_error(api, known):
    schema = schemathesis.openapi.from_asgi("/openapi.json", api.http.app)
    operations = sorted((result.ok() for result in schema.get_all_operations()), key=method_order)
    statuses = defaultdict(set)

    def fuzz(operation, mode):
        @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(operation.as_strategy(mode), st.sampled_from([True, True, True, False]))
        def send(case, is_aimed):
            if is_aimed:
                real = known.get(operation.path.partition("/{")[0])
                case.path_parameters = dict.fromkeys(case.path_parameters or {}, real)
                if "experiment" in {parameter.name for parameter in operation.query}:
                    case.query = (case.query or {}) | {"experiment": known["/v1/experiments"]}
                    case.query.pop("sweep", None)
                case.body = with_a_real_dataset(case.body)
            response = case.call(base_url="http://127.0.0.1", timeout=120)
            assert response.status_code < 500, case.as_curl_command()
            statuses[operation.label].add(response.status_code)
            for made in response.headers.get("location", []):
                api.get(made)

        send()

    for operation in operations:
        fuzz(operation, GenerationMode.POSITIVE)
        if operation.query or operation.headers or operation.body:
            fuzz(operation, GenerationMode.NEGATIVE)

    assert len(statuses) > 40
    assert [label for label, seen in statuses.items() if seen <= {401, 403, 404}] == []


@on_sqlite
def test_a_content_length_that_is_no_number_is_ignored_and_the_limit_still_holds(api):
    for length in ("", "many", "9" * 5000):
        headers = {"Content-Length": length}
        assert api.http.post("/v1/experiments", json=digits(), headers=headers).status_code == 202
        assert api.http.post("/v1/experiments", json=" " * JSON_BYTES, headers=headers).status_code == 413
