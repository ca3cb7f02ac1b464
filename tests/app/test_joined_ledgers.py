"""Uploads that join a ledger: by their rows, or because they say `continues`."""

import dataclasses
import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from steadyfit_app.datasets import reader
from steadyfit_store import joining
from steadyfit_store.tables import DatasetRow, JoinedContentRow, LedgerRow, PublicCopyRow, SketchRow
from tests.support.data import blobs, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import problem
from tests.support.ledgers import ledger, privatization, put_caps, refusal, release
from tests.support.tables import as_csv, as_zip, patients, pictures, read, signs

pytestmark = pytest.mark.slow
ALL = patients(600)


@pytest.fixture(autouse=True)
def _read_here(monkeypatch):
    monkeypatch.setattr(reader, "read_in_subprocess", operator.call)


def upload(api, name, table, **fields):
    """Gives the name and the reason of each ledger that it joined."""
    response = api.upload(name, as_csv(table), label="outcome", **fields)
    assert response.status_code == 201, response.text
    return [(each["dataset"], each["reason"]) for each in response.json()["joined"]]


def store_as_earlier_versions_did(store, name, table, **fields):
    dataset, key = read(as_csv(table), label="outcome", **fields), f"datasets/{name}.safetensors"
    store.artifacts.put(key, dataclasses.replace(dataset, cell_hashes={}).to_bytes())
    info = dataset.info.model_copy(update={"lineage": dataset.info.lineage.former})
    with store.database.writing() as session:
        session.add(DatasetRow(name=name, info=info.model_dump(mode="json"), artifact=key))


def delete(api, name):
    for experiment in api.get("/v1/experiments")["items"]:
        if experiment["spec"]["data"]["dataset"] == name:
            api.http.delete(f"/v1/experiments/{experiment['id']}").raise_for_status()
    api.http.delete(f"/v1/datasets/{name}").raise_for_status()


def test_next_months_file_has_this_months_spending_and_cap(api, store):
    assert upload(api, "january", ALL[:200]) == upload(api, "other", ALL[400:]) == []
    put_caps(api, "january", cap=1.5)
    first = release(api, store, "january", {"budget": 1})
    answer = api.upload("february", as_csv(ALL[50:260].drop(columns="weight")), label="outcome").json()
    assert answer["joined"] == [{"dataset": "january", "is_deleted": False, "reason": "shared_rows", "share": 0.75}]
    assert ledger(api, "february") == ledger(api, "january")
    assert refusal(api, store, "february", {"budget": 1})["code"] == "cap_exceeded"
    assert release(api, store, "february", {"budget": 0.5})["data_id"] == first["data_id"]
    assert [ledger(api, "january")[name] for name in ("datasets", "spent")] == [["january", "february"], 1.5]
    assert (ledger(api, "other")["cap"], ledger(api, "other")["spent"]) == (None, 0)


def test_an_upload_that_joins_several_ledgers_has_all_their_releases_and_the_lowest_caps(api, store):
    for name, rows, caps in [("north", ALL[:200], {"cap": 5}), ("south", ALL[200:400], {"cap": 3, "epsilon_cap": 9})]:
        upload(api, name, rows)
        release(api, store, name, {"budget": 1})
        put_caps(api, name, **caps)
    joined = upload(api, "both", ALL[:420], continues="digits")
    assert joined == [("digits", "continues"), ("south", "shared_rows"), ("north", "shared_rows")]
    for name in ("north", "south", "both", "digits"):
        assert [ledger(api, name)[field] for field in ("spent", "cap", "epsilon_cap")] == [2, 3, 9]
    assert [put_caps(api, "north", cap=None)[field] for field in ("cap", "epsilon_cap")] == [None, 9]


def test_uploads_that_race_join_each_other(api, monkeypatch):
    all_have_compared, join = threading.Barrier(4, timeout=60), joining.LedgerSearch.__init__

    def compare_and_wait(*arguments):
        join(*arguments)
        all_have_compared.wait()

    monkeypatch.setattr(joining.LedgerSearch, "__init__", compare_and_wait)
    with ThreadPoolExecutor(4) as senders:  # each shares most rows only with the next
        list(senders.map(lambda at: upload(api, f"week{at}", ALL[40 * at : 40 * at + 100]), range(4)))
    assert sorted(ledger(api, "week0")["datasets"]) == ["week0", "week1", "week2", "week3"]


@pytest.mark.parametrize("is_earlier", [False, True])
def test_a_deleted_table_with_a_cap_hands_its_ledger_on(api, store, is_earlier):
    store_as_earlier_versions_did(store, "ward", ALL[:200]) if is_earlier else upload(api, "ward", ALL[:200])
    put_caps(api, "ward", cap=0.25)
    delete(api, "ward")
    [joined] = api.upload("ward", as_csv(ALL[:210]), label="outcome").json()["joined"]
    assert joined == {"dataset": "ward", "is_deleted": True, "reason": "shared_rows", "share": 1}
    assert ledger(api, "ward")["cap"] == 0.25


@on_sqlite
def test_nothing_is_kept_of_a_deleted_table_with_no_release_and_no_cap(api, store):
    upload(api, "whole", ALL[:300])
    upload(api, "cut", ALL[:200], public_file=as_csv(ALL[200:300]))
    delete(api, "whole")
    delete(api, "cut")
    with store.database.reading() as session:
        assert not any(session.scalar(select(each)) for each in (SketchRow, JoinedContentRow, PublicCopyRow, LedgerRow))
    assert problem(api.upload("next", npz(blobs()), continues="cut"), 422)["errors"][0]["loc"] == ["continues"]


def test_any_kind_of_data_set_continues_another_even_a_deleted_one(api, store, work_here):
    api.upload("arrays", npz(blobs()))
    release(api, store, "arrays", {"budget": 1})
    delete(api, "arrays")
    assert api.upload("images", as_zip(pictures()), continues="arrays").status_code == 202
    assert "not decoded" in problem(api.upload("early", npz(blobs()), continues="images"), 422)["detail"]
    work_here()
    joined = [{"dataset": "arrays", "is_deleted": True, "reason": "continues", "share": None}]
    assert api.get("/v1/datasets/images")["joined"] == joined
    assert upload(api, "table", signs(), continues="images") == [("images", "continues")]
    assert (ledger(api, "table")["spent"], ledger(api, "table")["datasets"]) == (1, ["images", "table"])
    for name, words in [("image", "Did you mean 'images'"), ("a\0b", "no data set")]:
        assert words in problem(api.upload("next", npz(blobs()), continues=name), 422)["detail"]


def test_an_earlier_table_of_signs_keeps_its_ledger_and_an_unrelated_one_does_not_get_it(api, store):
    first, unrelated = (signs(seed=seed).assign(outcome=["no", "yes"] * 60) for seed in range(2))
    assert len({read(as_csv(each), label="outcome").info.lineage.former for each in (first, unrelated)}) == 1
    store_as_earlier_versions_did(store, "earlier", first)
    release(api, store, "earlier", {"budget": 1})
    assert upload(api, "unrelated", unrelated) == []
    assert upload(api, "again", first[::-1]) == [("earlier", "same_content")]
    assert (ledger(api, "unrelated")["spent"], ledger(api, "again")["spent"]) == (0, 1)


@on_sqlite
def test_an_earlier_table_is_matched_by_its_successor_and_keeps_its_public_rows(api, store):
    store_as_earlier_versions_did(store, "earlier", ALL[:200], columns={"weight": "ignored"})
    release(api, store, "earlier", {"budget": 1}, public_size=20)
    upload(api, "again", ALL[:200])
    release(api, store, "again", {"budget": 1}, public_size=20)
    assert len(upload(api, "next", ALL[:230])) == 1
    assert ledger(api, "next")["spent"] == 2


@on_sqlite
def test_a_table_that_an_earlier_version_deleted_is_known_by_its_former_hash(api, store):
    former = read(as_csv(ALL), label="outcome").info.lineage.former
    with store.database.writing() as session:
        session.add(LedgerRow(sha256=former.content, id="kept", cap=0.5))
    assert upload(api, "again", ALL[::-1]) == [(None, "same_content")]
    assert (ledger(api, "again")["data_id"], ledger(api, "again")["cap"]) == ("kept", 0.5)


@on_sqlite
@pytest.mark.parametrize("sizes", [(20, 20), (20, 0), (0, 20)])
def test_public_rows_of_one_month_may_lie_anywhere_in_the_next(api, store, sizes):
    upload(api, "january", ALL[:200])
    upload(api, "february", ALL[:210])
    release(api, store, "january", {}, public_size=sizes[0])
    refused = refusal(api, store, "february", {}, public_size=sizes[1])
    assert (refused["code"], "shares this one's ledger" in refused["detail"]) == ("public_rows_overlap", True)


@on_sqlite
def test_a_backbone_cannot_be_trained_on_a_data_set_of_the_same_ledger(api, store):
    images = {"x": (blobs()["x_train"][:, :1, None] * [[0] * 8] * 8).astype("uint8"), "y": blobs()["y_train"]}
    api.upload("images", npz(images), continues="digits").raise_for_status()
    backbone = {"kind": "backbone", "model": "cnn", "image_size": 8, "pretrain": {"dataset": "digits"}}
    assert "shares this one's ledger" in refusal(api, store, "images", {}, transforms=[backbone])["detail"]


@pytest.mark.parametrize("order", [("private", "other"), ("other", "private")])
def test_a_public_file_with_most_of_a_private_tables_rows_counts_as_that_table(api, store, order):
    files = {"private": (ALL[:200], {}), "other": (ALL[400:], {"public_file": as_csv(ALL[20:210])})}
    for name in order:
        assert upload(api, name, files[name][0], **files[name][1]) == []
    put_caps(api, "private", cap=9)
    assert refusal(api, store, "other", {})["code"] == "cap_exceeded"
    put_caps(api, "private", cap=None)
    release(api, store, order[0], {})
    assert refusal(api, store, order[1], {})["code"] == "public_rows_overlap"


@on_sqlite
def test_a_table_that_was_cut_into_a_private_and_a_public_part_can_be_released(api, store):
    upload(api, "whole", ALL[:300])
    assert upload(api, "cut", ALL[:200], public_file=as_csv(ALL[200:300])) == [("whole", "shared_rows")]
    put_caps(api, "cut", cap=9)
    for _ in range(2):
        release(api, store, "cut", {})
    assert refusal(api, store, "whole", {})["code"] == "public_rows_overlap"
    put_caps(api, "cut", epsilon_cap=9)
    everyone = privatization(api, store, "cut", {"protects": "everyone", "epsilon": 1})
    assert "public_file" in problem(api.http.post(f"{everyone}/releases"), 409)["detail"]
    delete(api, "whole")
    api.post(f"{everyone}/releases")
