import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import select

import steadyfit
from steadyfit.stability.deviation import deviations
from steadyfit_store import jobs
from steadyfit_store.jobs import ClaimLost
from steadyfit_store.tables import ExperimentRow
from steadyfit_worker.attempt import Attempt
from steadyfit_worker.handlers import handle
from tests.support.data import blobs, digits, npz
from tests.support.deployment import problem
from tests.support.workers import attempt, claim

LEDGER = "/v1/datasets/digits/ledger"


def refusal(api, privatization, status=409):
    before = api.get(LEDGER)
    document = problem(api.http.post(f"{privatization}/releases"), status)
    assert api.get(LEDGER) == before
    return document["code"], document["detail"]


def test_a_release_is_made_once_and_comes_with_its_certificate(api, work, privatized, tmp_path):
    [privatization] = privatized(digits(training={"epochs": 15}, privacy=[{"budget": 0.25}]))
    paths = [api.http.post(f"{privatization}/releases").headers["location"] for _ in range(2)]
    assert problem(api.http.get(f"{paths[0]}/model"), 409)["code"] == "not_released"
    work()
    first, again, other = (api.http.get(f"{path}/model").content for path in (paths[0], paths[0], paths[1]))
    (tmp_path / "first").write_bytes(first)
    (tmp_path / "other").write_bytes(other)
    model, second = steadyfit.load_release(tmp_path / "first"), steadyfit.load_release(tmp_path / "other")
    assert first == again
    assert (model(np.ones((1, 64))) != second(np.ones((1, 64)))).all()

    release = api.get(paths[0])
    assert model.certificate.model_dump().items() <= release.items()
    assert release["model_sha256"] == hashlib.sha256(first).hexdigest()
    assert release["accuracy"] == pytest.approx(api.get(privatization)["accuracy"], abs=0.08)
    assert (release["standing"], release["replicas"], release["pool_size"]) == ("estimated", 8, 1438)
    assert "This is not differential privacy." in release["not_protected"]
    assert release["data_id"] == api.get(LEDGER)["data_id"]
    assert api.get("/v1/datasets/digits")["sha256"] not in str(release)
    assert (
        api.get("/v1/releases")["items"]
        == api.get(f"{privatization}/releases")["items"]
        == [api.get(paths[1]), release]
    )


def test_a_release_that_crashes_and_is_run_again_has_only_ever_one_download(api, store, privatized, monkeypatch):
    [privatization] = privatized(digits())
    path = api.http.post(f"{privatization}/releases").headers["location"]
    frozen, unfinished = attempt(store, claim(store)), []
    monkeypatch.setattr(frozen, "finish", unfinished.append)  # its file is written, and then its worker is lost
    handle(frozen)
    [lost] = [file.read_bytes() for file in store.artifacts.root.rglob("*model.safetensors")]
    assert problem(api.http.get(f"{path}/model"), 409)["code"] == "not_released"

    with store.database.writing() as session:
        jobs.crash(session, frozen.claim, "it was killed")
    handle(attempt(store, claim(store)))
    served = api.http.get(f"{path}/model").content
    with pytest.raises(ClaimLost):
        Attempt.finish(frozen, *unfinished)
    assert api.http.get(f"{path}/model").content == served != lost
    assert [file.read_bytes() for file in store.artifacts.root.rglob("*model.safetensors")] == [served]
    assert api.get(LEDGER)["spent"] == 1 / 128


def test_the_ledger_totals_by_secret_and_pool_and_a_cancelled_release_spends_nothing(api, privatized, work_here):
    record, subset = privatized(digits(privacy=[{"budget": 0.25}, {"protects": "subset", "budget": 2}]))
    [smaller] = privatized(digits(data={"dataset": "digits", "pool_size": 100}))
    for privatization in (record, record, subset, smaller):
        api.post(f"{privatization}/releases")
    work_here()
    cancelled = api.post(f"{record}/releases")
    assert api.get(LEDGER)["spent"] == 2.75 + 1 / 128
    api.post(f"/v1/experiments/{cancelled['experiment_id']}/cancel", status=200)
    ledger = api.get(LEDGER)
    assert [(t["protects"], t["pool_size"], t["releases"], t["budget"]) for t in ledger["totals"]] == [
        ("record", 1438, 2, 0.5),
        ("subset", 1438, 1, 2),
        ("record", 100, 1, 1 / 128),
    ]
    assert "make a new request" in ledger["releases"][-1]["error"]["detail"]
    assert (ledger["spent"], ledger["releases"][-1]["status"]) == (2.5 + 1 / 128, "cancelled")


def test_the_cap_holds_in_a_race_and_under_a_second_name(api, privatized):
    for name in ("mine", "copy"):
        api.upload(name, npz(blobs()))
    both = [privatized(digits(data={"dataset": name}, privacy=[{"budget": 0.1}]))[0] for name in ("mine", "copy")]
    assert api.http.put("/v1/datasets/mine/ledger", json={"cap": 0.3}).json()["cap"] == 0.3
    with ThreadPoolExecutor(10) as senders:
        answers = list(senders.map(lambda privatization: api.http.post(f"{privatization}/releases"), both * 5))
    assert sorted(answer.status_code for answer in answers) == [202] * 3 + [409] * 7
    assert {answer.json().get("code") for answer in answers} == {None, "cap_exceeded"}
    assert len(api.get("/v1/datasets/copy/ledger")["releases"]) == 3
    api.http.put("/v1/datasets/copy/ledger", json={"cap": None})
    api.post(f"{both[0]}/releases")


def test_a_repeated_request_with_one_key_spends_once(api, privatized):
    [privatization] = privatized(digits())
    api.http.put(LEDGER, json={"cap": 1 / 128})
    answers = [api.http.post(f"{privatization}/releases", headers={"Idempotency-Key": "k"}) for _ in range(2)]
    assert [answer.json() for answer in answers] == api.get(LEDGER)["releases"] * 2


def test_public_rows_of_one_release_are_never_in_the_pool_of_another(api, privatized):
    def with_public(size):
        return privatized(digits(data={"dataset": "digits", "public_size": size}))[0]

    api.post(f"{with_public(100)}/releases")
    for size in (99, 101):
        code, detail = refusal(api, with_public(size))
        assert (code, "data.public_size of 100" in detail) == ("public_rows_overlap", True)
    api.post(f"{with_public(100)}/releases")

    images = np.random.default_rng(0).integers(0, 256, (40, 8, 8), dtype=np.uint8)
    api.upload("other", npz({"x": images, "y": np.arange(40) % 2}))

    def with_backbone(size):
        backbone = {"kind": "backbone", "model": "cnn", "image_size": 8}
        backbone["pretrain"] = {"dataset": "digits", "size": size, "epochs": 1}
        return privatized(digits(data={"dataset": "other", "transforms": [backbone]}))[0]

    assert "another backbone" in refusal(api, with_backbone(101))[1]
    harmless = with_backbone(100)
    release = api.post(f"{harmless}/releases")
    assert api.get(LEDGER)["public_uses"][-1] == {"release_id": release["id"], "rows": 100}
    api.http.put(LEDGER, json={"cap": 5})
    assert "trained on a data set that has a cap" in refusal(api, harmless)[1]


def test_noise_whose_bound_an_audit_has_refuted_is_not_released(api, privatized, work_here, monkeypatch):
    entries = [{"budget": 1e-6}, {"budget": 1.0001e-6}, {"budget": 2e-7}, {"protects": "replica", "budget": 1e-6}]
    spec = digits(data={"dataset": "digits", "pool_size": 200}, training={"epochs": 30}, privacy=entries)
    audited, twin, other, replica = privatized(spec)
    earlier = api.http.post(f"{audited}/releases", headers={"Idempotency-Key": "once"}).json()
    audits = [api.post(f"{path}/audits", {"canaries": 0})["id"] for path in (audited, replica)]
    with monkeypatch.context() as patch:  # too little noise
        patch.setattr("steadyfit.mechanisms.calibration.deviations", lambda theta: 1e-6 * deviations(theta))
        work_here()
    assert [api.get(f"/v1/audits/{each}")["outcome"] for each in audits] == ["bound_exceeded"] * 2
    assert [refusal(api, path)[0] for path in (audited, twin)] == ["bound_refuted"] * 2
    assert api.http.post(f"{audited}/releases", headers={"Idempotency-Key": "once"}).json()["id"] == earlier["id"]
    for path in (other, replica):
        api.post(f"{path}/releases")

    assert api.http.delete(f"/v1/experiments/{api.get(audited)['experiment_id']}").status_code == 204
    again, _, more_noise, _ = privatized(spec | {"seed": 1})
    assert audits[0] in refusal(api, again)[1]
    api.post(f"{more_noise}/releases")


def test_what_cannot_be_released_is_refused_and_spends_nothing(api, store, privatized):
    def sampled(**sampling):
        return privatized(digits(replicas={"count": 2, "sampling": sampling}))[0]

    assert refusal(api, sampled(kind="removal", removed=1))[0] == "measurement_only"
    assert (
        refusal(api, privatized(digits(training={"epochs": 2, "restarts": {"every": 1, "noise": {}}}))[0])[0]
        == "measurement_only"
    )
    assert refusal(api, sampled(kind="random", size=1438))[0] == "no_noise"
    record, replica = privatized(digits(privacy=[{}, {"protects": "replica"}]))
    api.http.put(LEDGER, json={"cap": 1})
    assert "`replica` release's budget" in refusal(api, replica)[1]
    waiting = api.post(f"/v1/experiments/{api.get(record)['experiment_id']}/privatizations", {})
    assert refusal(api, f"/v1/privatizations/{waiting['id']}")[0] == "not_privatized"
    with store.database.reading() as session:
        for experiment_id in session.scalars(select(ExperimentRow.id)):
            shutil.rmtree(store.artifacts.root / experiment_id)
    assert refusal(api, record, 404)[0] == "artifact_missing"
    for body in ({"cap": -1}, {"cap": "1"}, {}):
        assert problem(api.http.put(LEDGER, json=body), 422)["errors"][0]["loc"] == ["cap"]
