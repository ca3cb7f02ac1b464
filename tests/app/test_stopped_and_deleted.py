"""A cancellation says what it stopped, and a repeated request says that its resource was deleted."""

import pytest

from tests.support.data import digits
from tests.support.deployment import problem
from tests.support.tables import as_zip, pictures

SPEC = digits(replicas={"count": 16}, privacy=[{"budget": 0.0625}])
SWEEP = {"base": SPEC, "grid": {"seed": [1]}}
KEY = {"Idempotency-Key": "once"}


@pytest.fixture
def trained(api, work_here):
    """The paths of a finished sweep and of its experiment, and what can be asked of that later, by kind."""
    sweep = api.post("/v1/sweeps", SWEEP)
    work_here()
    experiment = f"/v1/experiments/{sweep['experiments'][0]['id']}"
    privatization = f"/v1/privatizations/{api.get(experiment)['privatized']['id']}"
    later = {
        "privatization": (f"{experiment}/privatizations", {"budget": 0.25}),
        "privacy_curve": (f"{experiment}/privacy-curves", None),
        "audit": (f"{privatization}/audits", None),
        "dp_baseline": (f"{experiment}/dp-baselines", None),
        "release": (f"{privatization}/releases", None),
    }
    return f"/v1/sweeps/{sweep['id']}", experiment, later


def test_cancelling_finished_work_lists_what_was_asked_of_it_later(api, trained):
    *paths, later = trained
    for path in paths:
        asked = [{"kind": kind, "id": api.post(*request)["id"]} for kind, request in later.items()]
        answer = api.post(f"{path}/cancel", status=200)
        assert answer == api.get(path) | {"status": "succeeded", "stopped": asked}
        assert api.post(f"{path}/cancel", status=409)["code"] == "already_finished"


def test_cancelling_lists_an_experiment_once(api):
    path = api.submit(SPEC)
    assert api.post(f"{path}/cancel", status=200)["stopped"] == [{"kind": "experiment", "id": api.get(path)["id"]}]
    assert api.post(f"{path}/cancel", status=200)["stopped"] == []


def test_every_route_with_keys_says_that_the_resource_was_deleted(api, trained):
    *_, later = trained
    cancelled = [api.submit(SPEC), f"/v1/sweeps/{api.post('/v1/sweeps', SWEEP)['id']}"]
    for path in cancelled:
        api.post(f"{path}/cancel", status=200)
    nouns = {
        "/v1/experiments": ("experiment", {"json": SPEC}),
        "/v1/sweeps": ("sweep", {"json": SWEEP}),
        "/v1/presets/group-clipping/sweeps": ("sweep", {"json": {"scale": "tiny", "dataset": "digits"}}),
        "/v1/datasets": ("data set", {"data": {"name": "images"}, "files": {"file": as_zip(pictures())}}),
        f"{cancelled[0]}/retry": ("experiment", {}),
        f"{cancelled[1]}/retry": ("sweep", {}),
    } | {path: ("experiment", {"json": body}) for path, body in later.values()}
    operations = [each for methods in api.get("/openapi.json")["paths"].values() for each in methods.values()]
    assert len(nouns) == sum(
        one["name"] == "idempotency-key" for each in operations for one in each.get("parameters", [])
    )
    first = {path: api.http.post(path, headers=KEY, **request) for path, (_, request) in nouns.items()}
    assert {answer.status_code for answer in first.values()} == {202}
    for kind in ("sweeps", "experiments"):
        for each in api.get(f"/v1/{kind}")["items"]:
            api.http.delete(f"/v1/{kind}/{each['id']}")
    api.http.delete("/v1/datasets/images")

    details = {}
    for path, (noun, request) in nouns.items():
        refusal = problem(api.http.post(path, headers=KEY, **request), 404)
        assert (refusal["code"], f"{noun} has since been deleted" in refusal["detail"]) == ("not_found", True), path
        details[path] = refusal["detail"]
    assert api.get("/v1/experiments")["items"] == []
    releases = later["release"][0]
    assert first[releases].headers["location"] in details[releases]
    for path in (releases, "/v1/experiments/a%00/retry"):
        assert "deleted" not in problem(api.http.post(path, headers={"Idempotency-Key": "new"}), 404)["detail"]
