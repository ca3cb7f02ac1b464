import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import safetensors.numpy

import steadyfit
from steadyfit.stability.deviation import measure_stability
from tests.support.data import blobs, digits, npz
from tests.support.databases import on_sqlite
from tests.support.deployment import assert_has_fields, assert_same_results, problem
from tests.support.reference import predict, train_linear
from tests.support.runs import tiny


def test_an_experiment_goes_from_queued_to_the_librarys_results(api, work):
    spec = digits(data={"dataset": "digits", "validation_size": 100}, privacy=[{}, {"protects": "replica"}])
    response = api.http.post("/v1/experiments", json=spec)
    path, queued = response.headers["location"], response.json()
    assert (response.status_code, queued["status"], queued["summary"], queued["error"]) == (202, "queued", None, None)
    assert queued["progress"] == {"stage": "waiting", "done": 0, "total": 4}
    assert api.get(path) == queued
    assert api.get(f"{path}/curves") == {"items": [], "next": None}
    assert [(p["status"], p["accuracy"]) for p in api.get(f"{path}/privatizations")["items"]] == [("queued", None)] * 2
    assert problem(api.http.get(f"{path}/eigenvalues"), 409)["code"] == "not_measured"
    assert problem(api.http.get(f"{path}/replicas"), 409)["code"] == "not_trained"

    work()
    expected, done = steadyfit.run(spec), api.get(path)
    assert_same_results(api.results(path), expected)
    assert done["spec"] == expected.spec.model_dump(mode="json")
    assert done["progress"] == {"stage": "finished", "done": 4, "total": 4}
    assert done["environment"]["versions"]["steadyfit"] == steadyfit.__version__
    times = [datetime.fromisoformat(done[f"{event}_at"]) for event in ("created", "started", "finished")]
    assert times == sorted(times)
    assert abs(times[0] - datetime.now(UTC)) < timedelta(hours=1)


@on_sqlite
def test_the_downloaded_replicas_are_what_a_plain_loop_trains_on_their_membership(api, work_here):
    arrays = blobs()
    api.upload("blobs", npz(arrays))
    data = {"dataset": "blobs", "public_size": 15, "validation_size": 25}
    paths = [api.submit(digits(data=data, seed=seed)) for seed in (0, 1)]
    work_here()
    files = [safetensors.numpy.load(api.http.get(f"{path}/replicas").content) for path in paths]
    theta, membership = files[0]["parameters"], files[0]["membership"]
    assert (theta.shape, membership.shape, files[0]["initial"].tolist()) == ((8, 21), (8, 120), [0] * 21)
    assert sorted(membership.sum(axis=0)) == [0] * 40 + [4] * 80
    assert (membership.any(axis=0) == files[1]["membership"].any(axis=0)).all()  # the pool ignores the seed

    experiment = api.get(paths[0])
    training = steadyfit.Spec(**experiment["spec"]).training
    for vector, members in zip(theta, membership, strict=True):
        plain = train_linear(
            arrays["x_train"],
            arrays["y_train"],
            3,
            training,
            {epoch: [[[np.flatnonzero(members)]]] for epoch in range(4)},
        )
        np.testing.assert_allclose(vector, plain, atol=1e-6)
    accuracies = [(predict(vector, arrays["x_test"], 3).argmax(axis=1) == arrays["y_test"]).mean() for vector in theta]
    assert experiment["summary"]["accuracy"] == pytest.approx(np.mean(accuracies))
    assert experiment["summary"]["accuracy_std"] == pytest.approx(np.std(accuracies))
    assert experiment["summary"]["deviation"] == pytest.approx(measure_stability(theta).deviation)


def test_curves_as_csv_and_eigenvalues_by_epoch(api, work_here):
    path = api.submit(digits(training={"epochs": 4, "measure_every": 2}))
    work_here()
    points = api.get(f"{path}/curves")["items"]
    numbers = [{name: value for name, value in point.items() if "metrics" not in name} for point in points]
    table = csv.DictReader(io.StringIO(api.http.get(f"{path}/curves?format=csv").text))
    assert [{name: float(cell) if cell else None for name, cell in row.items()} for row in table] == numbers

    assert api.get(f"{path}/eigenvalues")["epoch"] == 4
    middle = api.get(f"{path}/eigenvalues", epoch=2)["eigenvalues"]
    assert np.sqrt(middle).sum() == pytest.approx(points[1]["sqrt_eigenvalue_sum"])
    assert "Epoch 3" in problem(api.http.get(f"{path}/eigenvalues?epoch=3"), 404)["detail"]


def test_a_diverged_experiment_keeps_its_curve_and_every_route_answers_strict_json(api, work):
    path = api.submit(digits(training={"learning_rate": 100, "weight_decay": 10}))
    work()
    experiment, points = api.get(path), api.get(f"{path}/curves")["items"]
    assert (experiment["status"], experiment["error"]["code"]) == ("failed", "diverged")
    assert experiment["summary"] == points[-1]
    assert points[-1]["mean_norm"] > 1e30
    assert api.get("/v1/experiments")["items"] == [experiment]
    assert len(api.get(f"{path}/eigenvalues")["eigenvalues"]) == 7
    [privatization] = api.get(f"{path}/privatizations")["items"]
    assert (privatization["status"], privatization["error"]["code"]) == ("failed", "dependency_failed")
    assert problem(api.http.post(f"{path}/privatizations", json={}), 409)["code"] == "not_trained"
    assert problem(api.http.post(f"{path}/cancel"), 409)["code"] == "already_finished"

    api.post(f"{path}/retry")
    work()
    assert api.get(f"{path}/curves")["items"] == points


@on_sqlite
def test_unstable_training_succeeds_with_a_warning(api, work_here):
    spec = digits(training={"learning_rate": 100, "epochs": 4})
    path = api.submit(spec)
    work_here()
    assert api.get(path)["status"] == "succeeded"
    assert api.get(path)["warnings"] == steadyfit.run(spec).warnings != []


@on_sqlite
def test_a_cancelled_experiment_never_runs_until_it_is_retried(api, work_here):
    path = api.submit(digits())
    assert problem(api.http.post(f"{path}/retry"), 409)["code"] == "not_retryable"
    cancelled = api.post(f"{path}/cancel", status=200)
    assert (cancelled["status"], cancelled["error"]["code"]) == ("cancelled", "cancelled")
    work_here()
    assert api.post(f"{path}/cancel", status=200) == cancelled | {"stopped": []}
    assert api.get(f"{path}/privatizations")["items"][0]["status"] == "cancelled"

    assert api.post(f"{path}/retry")["error"] is None
    work_here()
    assert_same_results(api.results(path), steadyfit.run(digits()))


@on_sqlite
def test_a_check_that_needs_the_model_fails_the_job_as_a_bad_spec(api, work_here):
    paths = {
        "data.transforms.0.model": api.submit(tiny("linear", {"transforms": [{"kind": "backbone", "model": "no"}]})),
        "training.trainable.0": api.submit(tiny("resnet8", training={"trainable": ["layer3"]})),
    }
    work_here()
    for field, path in paths.items():
        assert api.get(path)["error"]["code"] == "invalid_spec"
        assert field in api.get(path)["error"]["detail"]


def test_restarts_report_their_rounds_and_take_no_later_privatization(api, work_here):
    noised, clear = (digits(training={"epochs": 4, "restarts": {"every": 2, "noise": n}}) for n in ({}, None))
    paths = [api.submit(noised), api.submit(clear)]
    assert api.get(f"{paths[0]}/privatizations")["items"][0]["budget"] == 2 / 128
    assert problem(api.http.get(f"{paths[0]}/input-stability"), 409)["code"] == "not_measured"
    work_here()
    for path, expected in zip(paths, map(steadyfit.run, (noised, clear)), strict=True):
        assert_same_results(api.results(path), expected)
        assert api.get(path)["round_deviations"] == pytest.approx(expected.round_deviations)
        assert_has_fields(api.get(f"{path}/input-stability"), expected.input_stability)
        assert "restarts.noise" in problem(api.http.post(f"{path}/privatizations", json={}), 422)["detail"]


@on_sqlite
def test_private_batch_norm_statistics_keep_a_later_privatization_from_being_queued(api):
    path = api.submit(tiny({"kind": "resnet8", "norm": "batch"}, {"public_size": 0}))
    refused = api.http.post(f"{path}/privatizations", json={"protects": "replica"})
    assert "needs public rows" in problem(refused, 422)["detail"]


@on_sqlite
def test_the_event_stream_of_a_finished_experiment_is_its_one_state(api, work_here):
    path = api.submit(digits())
    work_here()
    response = api.http.get(f"{path}/events")
    assert response.headers["content-type"].startswith("text/event-stream")
    assert json.loads(response.text.removeprefix("data:")) == api.get(path)


def test_pages_neither_skip_nor_repeat_while_experiments_arrive(api):
    for number in range(4):
        api.submit(digits(name=str(number)))
    first = api.get("/v1/experiments", limit=2)
    api.submit(digits(name="later"))
    second = api.get("/v1/experiments", limit=2, cursor=first["next"])
    assert [item["name"] for item in first["items"] + second["items"]] == ["3", "2", "1", "0"]
    assert second["next"] is None


def test_text_and_extreme_numbers_come_back_as_they_went(api):
    spec = digits(name="=1+1'; -- <b>é🙂 %s", seed=2**64 - 1, training={"learning_rate": 1e300, "momentum": 1e-300})
    stored = api.get(api.submit(spec))
    assert (stored["name"], stored["spec"]["seed"]) == (spec["name"], spec["seed"])
    assert spec["training"].items() <= stored["spec"]["training"].items()
    assert api.get(api.submit(stored["spec"]))["spec"] == stored["spec"]


def test_an_idempotency_key_queues_once_even_in_a_race(api):
    def send(spec):
        return api.http.post("/v1/experiments", json=spec, headers={"Idempotency-Key": "one"})

    assert send(digits(data={"dataset": "none"})).status_code == 422  # a refusal does not use the key up
    with ThreadPoolExecutor(6) as senders:
        answers = {(answer.status_code, answer.json()["id"]) for answer in senders.map(send, [digits()] * 6)}
    [experiment] = api.get("/v1/experiments")["items"]
    assert answers == {(202, experiment["id"])}
    assert problem(send(digits(seed=1)), 422)["code"] == "idempotency_key_reused"


@on_sqlite
def test_a_repeated_retry_with_one_key_does_not_undo_a_later_cancel(api):
    path = api.submit(digits())
    statuses = []
    for _ in range(2):
        api.post(f"{path}/cancel", status=200)
        statuses.append(api.http.post(f"{path}/retry", headers={"Idempotency-Key": "again"}).json()["status"])
    assert statuses == ["queued", "cancelled"]
