"""The ledger's record of releases, withdrawals and changes of its caps."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from steadyfit_store import tokens
from steadyfit_store.clock import utc_now
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.ledgers import ledger, put_caps

FILES = ("model", "model?format=onnx", "model?format=csv", "card")


@pytest.fixture
def sign_in(api, store):
    def with_new_token(name, scope="lab"):
        with store.database.writing() as session:
            api.http.headers["Authorization"] = f"Bearer {tokens.create_token(session, name, scope)[1]}"

    return with_new_token


def changes(api, name):
    fields = ("dataset", "field", "previous", "value", "changed_by")
    return [tuple(map(change.get, fields)) for change in ledger(api, name)["cap_changes"]]


def test_a_release_records_its_token_and_a_repeated_request_keeps_the_first(api, privatized, sign_in):
    [privatization] = privatized(digits())
    api.post(f"{privatization}/releases")
    for name in ("Zoë <b>", "bob"):
        sign_in(name)
        api.http.post(f"{privatization}/releases", headers={"Idempotency-Key": "once"}).raise_for_status()
    sign_in("")
    api.post(f"{privatization}/releases")
    assert [each["created_by"] for each in ledger(api, "digits")["releases"]] == [None, "Zoë <b>", "token 3"]
    for part in ("releases", "datasets/digits"):
        assert "Zoë &lt;b&gt;" in api.http.get(f"/ui/parts/{part}").text


def test_each_change_of_a_cap_is_recorded_and_joined_ledgers_show_those_of_all(api, sign_in):
    started = utc_now()
    for seed, name in enumerate(("march", "april")):
        api.upload(name, npz(blobs(seed=seed))).raise_for_status()
    put_caps(api, "march", cap=1)
    sign_in("alice")
    put_caps(api, "april", cap=2, epsilon_cap=3)
    put_caps(api, "april", cap=2)  # no change
    problem(api.http.put("/v1/datasets/april/ledger", json={"cap": -1}), 422)
    assert changes(api, "march") == [("march", "cap", None, 1, None)]

    api.upload("april-again", npz(blobs(seed=1)), continues="march").raise_for_status()
    sign_in("bob")
    put_caps(api, "march", cap=None, epsilon_cap=None)
    expected = [
        ("march", "cap", None, 1, None),
        ("april", "cap", None, 2, "alice"),
        ("april", "epsilon_cap", None, 3, "alice"),
        ("march", "cap", 1, None, "bob"),
        ("march", "epsilon_cap", 3, None, "bob"),
    ]
    assert changes(api, "march") == changes(api, "april") == expected
    times = [datetime.fromisoformat(each["changed_at"]) for each in ledger(api, "april")["cap_changes"]]
    assert started <= times[0] <= times[1] <= times[3] <= utc_now()
    api.http.delete("/v1/datasets/march").raise_for_status()
    assert changes(api, "april") == expected, "deleting a data set must not hide who lifted a cap"


def test_racing_changes_of_a_cap_are_recorded_in_the_order_in_which_they_took_effect(api):
    with ThreadPoolExecutor(6) as senders:
        list(senders.map(lambda cap: put_caps(api, "digits", cap=cap), range(6)))
    _, _, previous, values, _ = zip(*changes(api, "digits"), strict=True)
    assert ([None, *values], sorted(values)) == ([*previous, ledger(api, "digits")["cap"]], [*range(6)])


def test_a_withdrawn_release_is_served_no_more_and_its_budget_stays_spent(api, privatized, work_here, sign_in):
    [privatization] = privatized(digits())
    path, other = (api.http.post(f"{privatization}/releases").headers["location"] for _ in range(2))
    work_here()
    before, reason = put_caps(api, "digits", cap=2 / 128), "Mrs <i>Ott</i> took back her consent."
    sign_in("alice")
    withdrawn = api.post(f"{path}/withdraw", {"reason": f" {reason}\n"}, status=200)
    assert (withdrawn["withdrawn_by"], withdrawn["withdrawal_reason"]) == ("alice", reason)
    assert datetime.fromisoformat(withdrawn["created_at"]) < datetime.fromisoformat(withdrawn["withdrawn_at"])
    assert ledger(api, "digits") == before | {"releases": [withdrawn, api.get(other)]}
    assert problem(api.http.post(f"{privatization}/releases"), 409)["code"] == "cap_exceeded"
    assert reason in problem(api.http.get(f"{path}/model", headers={"Range": "bytes=9-"}), 410)["detail"]
    for part in ("releases", "datasets/digits"):
        assert "Mrs &lt;i&gt;Ott" in api.http.get(f"/ui/parts/{part}").text

    sign_in("bob")
    assert api.post(f"{path}/withdraw", {"reason": reason}, status=200) == withdrawn
    assert problem(api.http.post(f"{path}/withdraw", json={"reason": "Another."}), 409)["code"] == "already_withdrawn"
    api.http.delete(f"/v1/experiments/{withdrawn['experiment_id']}").raise_for_status()
    assert api.get(path) == withdrawn

    sign_in("partner", "release")
    refusals = [problem(api.http.get(f"{path}/{file}"), 410) for file in FILES]
    assert {each["code"] for each in refusals} == {"withdrawn"}
    assert api.get("/v1/releases")["items"][1] == api.get(path) == withdrawn | {"withdrawal_reason": None}
    page = api.http.get("/ui/parts/releases").text
    assert ("Ott" in f"{refusals}{page}", f"{path}/" in page, f"{other}/model" in page) == (False, False, True)
    assert api.http.get(f"{other}/model").status_code == 200


def test_of_racing_withdrawals_one_is_kept_and_a_release_under_way_is_never_served(api, privatized, work_here):
    [privatization] = privatized(digits())
    path = api.http.post(f"{privatization}/releases").headers["location"]
    with ThreadPoolExecutor(6) as senders:
        answers = list(senders.map(lambda reason: api.http.post(f"{path}/withdraw", json={"reason": reason}), "abcdef"))
    work_here()
    kept = api.get(path)["withdrawal_reason"]
    assert [answer.status_code for answer in answers] == [200 if reason == kept else 409 for reason in "abcdef"]
    assert problem(api.http.get(f"{path}/model"), 410)["code"] == "withdrawn"


@on_sqlite
def test_a_withdrawal_needs_a_reason_and_a_release_that_can_have_a_model(api, privatized):
    [privatization] = privatized(digits())
    release = api.post(f"{privatization}/releases")
    path, as_json = f"/v1/releases/{release['id']}", {"Content-Type": "application/json"}
    for body in ("{}", *(f'{{"reason": {each}}}' for each in ('""', '" "', r'"\u0000"', r'"\ud800"', "1", "null"))):
        refused = problem(api.http.post(f"{path}/withdraw", content=body, headers=as_json), 422)
        assert refused["errors"][0]["loc"] == ["reason"]
    problem(api.http.post("/v1/releases/0/withdraw", json={"reason": "None such."}), 404)
    api.post(f"/v1/experiments/{release['experiment_id']}/cancel", status=200)
    assert problem(api.http.post(f"{path}/withdraw", json={"reason": "Too late."}), 409)["code"] == "not_released"
    assert api.get(path)["withdrawn_at"] is None
