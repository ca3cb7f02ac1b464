import pytest

import steadyfit
from tests.support.data import digits
from tests.support.databases import on_sqlite
from tests.support.deployment import assert_has_fields, problem

ENTRY = {"protects": "replica", "budget": 0.5, "shape": "diagonal", "draws": 45}


@pytest.fixture
def trained(api, work_here):
    path = api.submit(digits())
    work_here()
    return path


def test_a_new_budget_uses_the_stored_replicas_and_equals_one_in_the_spec(api, work_here, trained):
    before = api.get(trained)
    response = api.http.post(f"{trained}/privatizations", json=ENTRY)
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    assert api.get(trained) == before
    work_here()
    assert api.get(trained) == before

    later = api.get(response.headers["location"])
    assert_has_fields(later, steadyfit.run(digits(privacy=[ENTRY])).privatizations[0])
    first = api.get(f"{trained}/privatizations", limit=1)
    assert first["items"][0]["protects"] == "record"
    assert api.get(f"{trained}/privatizations", cursor=first["next"]) == {"items": [later], "next": None}


def test_cancelling_the_experiment_stops_a_later_privatization_and_keeps_the_rest(api, work_here, trained):
    before = api.get(trained)
    later = {"kind": "privatization", "id": api.post(f"{trained}/privatizations", ENTRY)["id"]}
    assert api.post(f"{trained}/cancel", status=200) == before | {"stopped": [later]}
    work_here()
    assert [item["status"] for item in api.get(f"{trained}/privatizations")["items"]] == ["succeeded", "cancelled"]
    assert problem(api.http.post(f"{trained}/cancel"), 409)["code"] == "already_finished"


@on_sqlite
def test_what_the_replicas_cannot_support_is_refused(api, trained):
    for entry, field in [({"shape": "diagonal"}, "shape"), ({"budget": -1}, "budget"), ({"budjet": 1}, "budjet")]:
        refusal = problem(api.http.post(f"{trained}/privatizations", json=entry), 422)
        assert [error["loc"] for error in refusal["errors"]] == [[field]]
    assert len(api.get(f"{trained}/privatizations")["items"]) == 1


@on_sqlite
def test_an_idempotency_key_privatizes_once(api, trained):
    answers = [api.http.post(f"{trained}/privatizations", json=ENTRY, headers={"Idempotency-Key": "k"}) for _ in "ab"]
    assert answers[0].json() == answers[1].json()
    assert len(api.get(f"{trained}/privatizations")["items"]) == 2


@on_sqlite
def test_a_missing_replica_file_is_named_and_harms_nothing_else(api, work_here, store, trained):
    [file] = store.artifacts.root.rglob("*.safetensors")
    later = api.post(f"{trained}/privatizations", ENTRY)
    file.unlink()
    for refused in (api.http.get(f"{trained}/replicas"), api.http.post(f"{trained}/privatizations", json=ENTRY)):
        assert problem(refused, 404)["code"] == "artifact_missing"
    work_here()
    assert api.get(f"/v1/privatizations/{later['id']}")["error"]["code"] == "artifact_missing"
    assert api.get(trained)["status"] == "succeeded"
