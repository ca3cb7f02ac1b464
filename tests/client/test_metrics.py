"""Metrics, baselines and warnings in the client and the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steadyfit
from steadyfit.tasks.metrics import METRICS
from steadyfit_cli.views.comparisons import print_comparison
from steadyfit_cli.views.experiments import print_experiment, print_experiments
from steadyfit_cli.views.warnings import Footnotes
from steadyfit_cli.wording import score

ONE_CLASS = "The noised models predict one class for every test row: 'no'."


def swept(client, folder, name, target, decays, metric=None, **reading):
    """A sweep over weight decay, which has succeeded, on a table whose `y` is `target` of its `x`."""
    x = np.random.default_rng(0).uniform(-1, 1, size=3000).round(3)
    pd.DataFrame({"x": x, "y": target(x)}).to_csv(folder / f"{name}.csv", index=False)
    client.upload(folder / f"{name}.csv", label="y", **reading)
    base = {
        "data": {"dataset": name, "validation_size": 80},
        "replicas": {"count": 8},
        "training": {"epochs": 100, "measure_every": 50},
    }
    return client.wait(client.submit({"base": base, "grid": {"training.weight_decay": decays}, "metric": metric}))


@pytest.fixture(scope="module")
def rare(client, tmp_path_factory):
    """Its first recipe says "no" throughout."""
    folder = tmp_path_factory.mktemp("rare")
    return swept(client, folder, "rare", lambda x: np.where(x > 0.8, "yes", "no"), [2, 0], "log_loss")


@pytest.fixture(scope="module")
def costs(client, tmp_path_factory):
    return swept(client, tmp_path_factory.mktemp("costs"), "costs", lambda x: 50_000 * x, [2, 0], task="regression")


def cells(done, id):
    return next(line.split() for line in done.stdout.splitlines() if line.startswith(id[:8]))


@pytest.mark.parametrize("metric", [None, "auc"])
def test_a_lone_experiment_has_the_row_that_its_sweep_has(client, rare, metric):
    [lone], row = client.compare(rare.experiments[0].id, metric=metric), client.compare(rare, metric=metric)[0]
    assert list(lone.items()) == list(row.items())[1:]
    assert ("metrics.auc" in row, "metrics.log_loss" in row, ONE_CLASS in row.warnings) == (True, not metric, True)
    with pytest.raises(steadyfit.InputError, match="Did you mean 'auc'"):
        client.compare(rare.experiments[0].id, metric="acu")


def test_a_sweep_shows_its_own_metric_unless_another_is_asked_for(cli, client, rare):
    useless, good = client.compare(rare)
    for arguments in (["show"], ["watch"], ["compare"], ["compare", "--metric", "auc"]):
        done, metric = cli(*arguments, rare.id), "auc" if "auc" in arguments else "log_loss"
        assert cells(done, good.experiment_id)[2] == score(metric, good[f"metrics.{metric}"])
        assert f"ignores the features, has {metric} {score(metric, good[f'baseline_metrics.{metric}'])}." in done.words
        assert (cells(done, good.experiment_id)[-1], cells(done, useless.experiment_id)[-1]) == ("-", "abcd")
        assert f"Warning d: {ONE_CLASS}" in done.words
    assert cells(cli("rank", rare.id), good.experiment_id)[3] == score(
        "log_loss", good["privatized_validation_metrics.log_loss"]
    )
    assert "metrics.log_loss" not in cli("export", "table", rare.id, "--metric", "auc").stdout
    cli("export", "budget", rare.id, "--metric", "auc", "-o", "budget.json")
    assert ("AUC" in Path("budget.json").read_text(), "log loss" in Path("budget.json").read_text()) == (True, False)
    assert "--metric is for" in cli("export", "curves", rare.id, "--metric", "auc", status=2).stderr


def test_best_warns_only_of_a_winner_with_warnings(cli, client, rare):
    useless, good = (each.id for each in rare.experiments)
    done = cli("best", rare.id)
    assert (done.stdout.strip(), done.stderr) == (good, "")
    client.wait(client.privatize(useless, budget=0.25))
    done = cli("best", rare.id, "--budget", 0.25, "--metric", "auc")
    assert (done.stdout.strip(), ONE_CLASS in done.stderr) == (useless, True)
    assert ONE_CLASS in cli("release", useless, "--budget", 0.25).words
    assert ONE_CLASS in cli("releases").words


def test_init_ranks_two_classes_by_auc(cli, rare, costs):
    for dataset, metric in [("rare", "auc"), ("costs", "null"), ("digits", "null")]:
        assert cli("init", "--sweep", "--dataset", dataset).stdout.endswith(f"\nmetric: {metric}\n")


def test_every_view_shows_a_regression_beside_its_baseline(cli, client, costs, rare):
    best = client.get(costs.experiments[1].id)
    assert cli("best", costs.id, "--metric", "rmse").stdout.strip() == best.id
    r2, baseline = (score("r2", each.r2) for each in (best.summary.metrics, best.baseline_metrics))
    for arguments in (["show", costs.id], ["ls", f"sweep_id={costs.id}"], ["compare", costs.id, rare.id]):
        done = cli(*arguments)
        assert (r2 in cells(done, best.id), baseline in done.words) == (True, True)
    assert score("mae", best.summary.metrics.mae) in cells(
        cli("ls", f"id={best.id}", "--sort", "summary.metrics.mae"), best.id
    )
    assert "Not every experiment has auc" in cli("compare", costs.id, "--metric", "auc").stderr
    assert "metrics.rmse" in cli("export", "curves", best.id).stdout.splitlines()[0].split(",")

    floor = f"baseline {baseline} {best.baseline_metrics.rmse:,.0f}"
    for arguments in (["release", "-o", "model"], ["privatize"], ["dp-baseline", "--runs", 1, "--epochs", 1], ["show"]):
        assert floor in cli(*arguments, best.id).words
    Path("new.csv").write_text("x\n-1\n")
    assert float(cli("predict", "model", "new.csv").words.split()[1]) == pytest.approx(-50_000, rel=0.2)


def without_metrics(value):
    """As an experiment that was stored with accuracy alone."""
    if isinstance(value, dict):
        return {name: None if "metrics" in name else without_metrics(each) for name, each in value.items()}
    return [*map(without_metrics, value)] if isinstance(value, list) else value


def test_results_with_null_metrics_show_their_accuracy(cli, client, rare, capsys):
    experiment = cli("show", rare.experiments[1].id, "--json").json
    old = steadyfit.Answer(without_metrics(experiment), "experiments")
    row = steadyfit.Answer(without_metrics(client.compare(rare)[1]))
    for view in (
        lambda: print_experiment(old),
        lambda: print_experiments([old], []),
        lambda: print_comparison([row], None),
    ):
        view()
        printed = capsys.readouterr().out
        assert f"{old.summary.accuracy:.2%}" in printed
        assert (f"{old.privatized.accuracy:.2%}" in printed, "baseline" in printed) == (True, False)


def test_fifty_rows_with_one_kind_of_warning_take_one_footnote():
    rows = [(f"row{n}", [f"{n} of the 64 replicas predict{'s' * (n == 1)} one class: '{n}'."]) for n in range(1, 51)]
    footnotes = Footnotes(rows)
    assert {footnotes.marks(warnings) for _, warnings in rows} == {"a"}
    assert [*footnotes.paragraphs()] == ["Warning a, as for row1: 1 of the 64 replicas predicts one class: '1'."]


@pytest.mark.parametrize("value", [0.8512, 68_512.3])
def test_the_commands_write_each_metric_as_the_warnings_do(value):
    assert [score(name, value) for name in METRICS] == [metric.text(value) for metric in METRICS.values()]
