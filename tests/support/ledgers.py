"""Releases of the smallest experiments, for tests of what a ledger allows."""

from tests.support.deployment import problem
from tests.support.workers import drain_here


def ledger(api, name):
    return api.get(f"/v1/datasets/{name}/ledger")


def put_caps(api, name, **caps):
    return api.http.put(f"/v1/datasets/{name}/ledger", json=caps).raise_for_status().json()


def privatization(api, store, name, entry, sections=None, **data):
    """The path of a privatization that has succeeded. Under `everyone` the model is `auto`, unless `sections` say."""
    is_auto = entry.get("protects") == "everyone"
    usual = {"model": {"kind": "auto"}} if is_auto else {"training": {"epochs": 1}}
    spec = {"data": {"dataset": name, **data}, "replicas": {"count": 8}, "privacy": [entry | {"draws": 1}]}
    experiment = api.submit(spec | (sections or usual))
    drain_here(store)
    [made] = api.results(experiment)["privatizations"]
    return f"/v1/privatizations/{made['id']}"


def release(api, store, name, entry, sections=None, **data):
    """A release that has succeeded."""
    queued = api.post(f"{privatization(api, store, name, entry, sections, **data)}/releases")
    drain_here(store)
    made = api.get(f"/v1/releases/{queued['id']}")
    assert made["status"] == "succeeded", made["error"]
    return made


def refusal(api, store, name, entry, sections=None, **data):
    """The problem with which a release is refused, leaving the ledger as it was."""
    path, before = privatization(api, store, name, entry, sections, **data), ledger(api, name)
    document = problem(api.http.post(f"{path}/releases"), 409)
    assert ledger(api, name) == before
    return document
