import copy
import csv
import io
import json
import pickle

import numpy as np
import pytest

import steadyfit
from steadyfit.client import connection
from tests.client.support import DIVERGING, SWEEP, parked
from tests.support.data import digits
from tests.support.deployment import assert_same_results

pytestmark = pytest.mark.servers


def test_a_submitted_spec_gives_what_run_gives(client, sweep):
    experiment = client.get(sweep.experiments[1].id)
    results = {
        "summary": experiment.summary,
        "curves": client.curves(experiment),
        "eigenvalues": client.eigenvalues(experiment),
        "privatizations": client.privatizations(experiment),
    }
    assert_same_results(results, steadyfit.run(SWEEP["base"] | {"training": {"epochs": 4, "weight_decay": 0.5}}))


def test_specs_come_as_files_models_and_numpy_values(client, tmp_path):
    (tmp_path / "spec.yaml").write_text("name: 2024-01-31\ndata: {dataset: digits}\ntraining: {weight_decay: 1e-3}")
    from_file = parked(client, tmp_path / "spec.yaml")
    assert (from_file.name, from_file.spec.training.weight_decay) == ("2024-01-31", 0.001)
    assert parked(client, steadyfit.load_spec(tmp_path / "spec.yaml")).spec == parked(client, from_file.spec).spec
    planned = client.dry_run({"base": digits(), "grid": {"seed": range(2), "training.momentum": np.array([0.5])}})
    assert [each.values for each in planned] == [{"seed": seed, "training.momentum": 0.5} for seed in (0, 1)]


def test_lists_are_read_to_their_end_in_order(client, monkeypatch):
    sweep = parked(client, {"base": digits(), "grid": {"seed": [5000, 20000, 3, 100, 7]}})
    monkeypatch.setattr(connection, "_PAGE", 2)

    def seeds(*filters, **options):
        return [each.spec.seed for each in client.experiments(f"sweep_id={sweep.id}", *filters, **options)]

    assert seeds() == [7, 100, 3, 20000, 5000]
    assert seeds(sort="seed") == [3, 7, 100, 5000, 20000]
    assert seeds("seed>3", sort="-seed", limit=3) == [20000, 5000, 100]


def test_lists_curves_and_comparisons_are_typed_frames(client, sweep):
    listed = client.experiments(f"sweep_id={sweep.id}", sort="training.weight_decay").to_frame()
    table, curves = client.compare(sweep).to_frame(), client.curves(sweep).to_frame()
    assert list(listed["spec.training.weight_decay"]) == list(table["training.weight_decay"]) == [0, 0.5]
    assert list(listed["privatized.accuracy"]) == list(table["privatized_accuracy"])
    assert list(curves[curves.epoch == 4].deviation) == list(table.deviation) == list(listed["summary.deviation"])
    assert (listed.finished_at > listed.created_at).all()
    assert (str(listed.created_at.dt.tz), curves.epoch.dtype.kind) == ("UTC", "i")
    assert client.experiments("seed=123456789").to_frame().empty


def test_experiments_compare_as_their_sweep_does_and_with_those_not_started(client, sweep):
    ids = [each.id for each in sweep.experiments]
    assert client.compare(*ids) == client.compare(sweep) == client.compare(sweep, ids[0])
    waiting, done = client.compare(parked(client, SWEEP["base"] | {"seed": 1}), ids[0])
    assert list(waiting) == list(done)
    assert (list(waiting)[:2], waiting.accuracy, waiting.budget) == (["seed", "experiment_id"], None, 1 / 128)
    assert {point.experiment_id for point in client.curves(*ids)} == set(ids)


def test_csv_keeps_formulas_as_text_and_negative_numbers_as_numbers(client):
    experiment = client.edit(parked(client), name="=1+1", notes='@SUM(A1)\n"x",y', tags=["-a"])
    [row] = csv.DictReader(io.StringIO(client.compare(experiment).to_csv()))
    assert (row["name"], row["notes"], row["tags"]) == ("'=1+1", '\'@SUM(A1)\n"x",y', '["-a"]')
    assert steadyfit.Answers([steadyfit.Answer({"=a": -1.5})]).to_csv() == "'=a\r\n-1.5\r\n"


def test_answers_are_plain_data(sweep):
    assert json.loads(json.dumps(sweep)) == copy.deepcopy(sweep) == pickle.loads(pickle.dumps(sweep)) == sweep
    assert sweep.experiments[0].values == {"training.weight_decay": 0}
    with pytest.raises(AttributeError, match="no field 'stauts'"):
        _ = sweep.stauts


@pytest.mark.parametrize("name", ["null", ' "quoted" ', "a=b&c/d?%", "λ\u2028"])
def test_work_is_found_by_its_exact_name(client, name):
    experiment = client.edit(parked(client), name=name)
    assert client.get(name).id == experiment.id


def test_the_start_of_an_id_is_enough_and_an_unclear_name_is_never_guessed(client, sweep):
    assert client.get(sweep.id[:8]) == client.get("shared sweep") == sweep
    twins = [parked(client, digits(name="twin")) for _ in range(2)]
    assert client.get(twins[0].id[:8]).id == twins[0].id
    with pytest.raises(steadyfit.InputError) as unclear:
        client.delete("twin")
    assert (unclear.value.code, [twin.id in unclear.value.detail for twin in twins]) == ("ambiguous", [True, True])
    for unknown in (twins[0].id[:3], twins[0].id[24:], "..", "\0", "\ud800", "x" * 5000):
        with pytest.raises(steadyfit.RefusedError, match="There is no experiment"):
            client.cancel(unknown)
    with pytest.raises(steadyfit.InputError, match="one of the sweeps"):
        client.audit(sweep)


def test_a_privatization_is_chosen_only_when_it_is_clear(client):
    entries = [{"budget": 0.25}, {"budget": 0.5}, {"budget": 0.5, "protects": "subset"}, {"budget": 0.25}]
    experiment = parked(client, digits(privacy=entries))
    first, _, third, _ = client.privatizations(experiment)
    assert client.privatization(experiment, budget=0.25).id == first.id
    assert client.privatization(experiment, protects="subset").id == client.privatization(third.id).id == third.id
    with pytest.raises(steadyfit.InputError, match=third.id):
        client.release(experiment)
    with pytest.raises(steadyfit.RefusedError, match="no such privatization"):
        client.privatization(third, budget=0.25)


def test_errors_carry_the_problems_code_detail_and_fields(client, sweep):
    with pytest.raises(steadyfit.SpecError, match="Did you mean 'epochs'") as bad:
        client.submit(digits(training={"epoch": 1}))
    assert (bad.value.code, [error.loc for error in bad.value.errors]) == ("invalid_spec", [("training", "epoch")])
    with pytest.raises(steadyfit.InputError) as unknown:
        client.experiments("acuracy>1")
    assert (unknown.value.code, unknown.value.errors[0].loc) == ("invalid_request", ("query", "filter"))
    with pytest.raises(steadyfit.RefusedError) as late:
        client.cancel(sweep)
    assert late.value.code == "already_finished"
    assert late.value.detail == "The sweep has succeeded, so there is nothing to stop."


def test_waiting_reports_progress_and_raises_the_cause_of_a_failure(client):
    seen = []
    with pytest.raises(steadyfit.WorkError, match=r"Lower training\.learning_rate") as failure:
        client.wait(client.submit(DIVERGING), on_progress=seen.append)
    assert (failure.value.code, failure.value.work, seen[-1].status) == ("diverged", seen[-1], "failed")


def test_a_timeout_leaves_the_work_alone(client):
    experiment = parked(client)
    with pytest.raises(steadyfit.WaitTimeoutError, match="still queued"):
        client.wait(experiment, timeout=0.1)
    events = client.events(client.edit(experiment, notes="a\u2028b"))
    assert next(events).status == "queued"
    client.cancel(experiment)
    assert [(each.status, each.notes) for each in events] == [("cancelled", "a\u2028b")]
