"""An edit that says what it last saw."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.data import digits
from tests.support.deployment import problem


@pytest.mark.parametrize(
    ("field", "first", "theirs", "mine"),
    [("name", None, "theirs", "mine"), ("tags", [], ["theirs"], ["mine"]), ("notes", "", "their\r\nnotes", "mine")],
)
def test_a_change_made_meanwhile_is_replaced_only_by_one_who_has_seen_it(api, field, first, theirs, mine):
    path = api.submit(digits())
    before = api.http.patch(path, json={field: theirs}).json()
    everything = {"name": "new", "tags": ["new"], "notes": "new", field: mine}
    refusal = problem(api.http.patch(path, json=everything | {"expected": {field: first}}), 409)
    assert (refusal["code"], [error["loc"] for error in refusal["errors"]]) == ("edit_conflict", [["expected", field]])
    assert api.get(path) == before

    for _ in range(2):  # the second is the same request, sent again
        assert api.http.patch(path, json={field: mine, "expected": {field: theirs}}).json()[field] == mine


def test_only_what_is_expected_is_checked(api):
    path = api.submit(digits(name="theirs"))
    assert api.http.patch(path, json={"notes": "a", "expected": {"notes": ""}}).json()["name"] == "theirs"
    assert api.http.patch(path, json={"notes": "b", "expected": None}).json()["notes"] == "b"
    assert (
        problem(api.http.patch(path, json={"notes": "c", "expected": {"name": None}}), 409)["code"] == "edit_conflict"
    )


def test_of_edits_at_the_same_time_one_is_saved(api):
    path = api.submit(digits())
    with ThreadPoolExecutor(6) as pool:
        answers = [
            *pool.map(lambda text: api.http.patch(path, json={"notes": text, "expected": {"notes": ""}}), "abcdef")
        ]
    assert sorted(answer.status_code for answer in answers) == [200, *[409] * 5]
    assert [answer.json()["notes"] for answer in answers if answer.is_success] == [api.get(path)["notes"]]
