import json
import math

import pytest

import steadyfit
from steadyfit.presets.catalog import PRESETS
from tests.cli.test_commands import command
from tests.support.data import blobs, npz


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.npz").write_bytes(npz(blobs(rows=600)))
    return tmp_path / "table.npz"


@pytest.mark.real_data
@pytest.mark.parametrize("preset", PRESETS, ids=lambda preset: preset.name)
def test_every_preset_runs_on_real_data(preset, real_data):
    folder = real_data("cifar10-cifar100-features.npz").parent
    done = command("reproduce", preset.name, "--scale", "tiny", "--json", data_dir=str(folder))
    [report] = json.loads(done.stdout)
    assert (done.exit_code, report["name"], report["scale"]) == (0, preset.name, "tiny")
    assert {measure for case in report["cases"] for measure in case["ours"]} >= set(preset.measures)
    for case in report["cases"]:
        assert case["ours"]["deviation"] > 0
        assert case["result"]["summary"]["epoch"] == case["spec"]["training"]["epochs"]


def test_our_figures_are_the_specs_own_and_stand_beside_the_papers(table):
    arguments = ("reproduce", "4.4", "--scale", "tiny", "--dataset", table)
    [[case]] = [report["cases"] for report in json.loads(command(*arguments, "--json").stdout)]
    result = steadyfit.run(case["spec"])
    summary, private = result.summary, result.privatizations[0]
    assert case["ours"]["sqrt_eigenvalue_sum"] == summary.sqrt_eigenvalue_sum * math.sqrt(2)
    assert case["ours"]["noise_cost"] == private.clean_accuracy - private.accuracy
    printed = " ".join(command(*arguments).stdout.split())
    assert (
        f"2x250x2 {100 * summary.accuracy:.1f} (75.2) {summary.deviation:.3g} {summary.percent_deviation:.3g} (1.6)"
        in printed
    )
    assert "and protects no record. This is not differential privacy." in printed
    assert "in brackets" in printed
    assert "in brackets" not in command("reproduce", "weight-decay", "--scale", "tiny", "--dataset", table).stdout


def test_with_noise_each_round_the_accuracy_shown_is_the_noised_one(table):
    [report] = json.loads(command("reproduce", "4.3.6", "--scale", "tiny", "--dataset", table, "--json").stdout)
    case = report["cases"][-1]
    assert case["ours"]["accuracy"] == case["result"]["privatizations"][0]["accuracy"]
    assert "noise_cost" not in case["ours"]


@pytest.mark.slow
def test_on_features_the_networks_are_left_out_or_refused(table):
    done = command("reproduce", "4", "--scale", "tiny", "--dataset", table, "--json")
    assert (done.exit_code, len(json.loads(done.stdout))) == (0, 9)
    assert "Left out: layer-freezing trains networks on images" in done.stderr
    refused = command("reproduce", "tree-nets", "--dataset", table)
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "Name a data set of images" in refused.stderr


def test_a_case_that_fails_is_reported_and_the_others_still_run(table, monkeypatch):
    run = steadyfit.run

    def unless_clipped(spec, **options):
        if spec.training.clipping:
            raise steadyfit.DivergedError("Replica 0 overflowed.")
        return run(spec, **options)

    monkeypatch.setattr(steadyfit, "run", unless_clipped)
    done = command("reproduce", "batch-clipping", "--scale", "tiny", "--dataset", table)
    assert (done.exit_code, done.stdout.count("FAILED. Replica 0 overflowed.")) == (1, 6)


@pytest.mark.parametrize("arguments", [["4.5"], ["--dataset", "nothing"], ["--scale", "huge"]])
def test_bad_arguments_run_nothing(arguments):
    done = command("reproduce", *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert arguments[-1] in done.stderr
