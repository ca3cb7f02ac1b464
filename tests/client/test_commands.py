import csv
import hashlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from safetensors.numpy import load_file

import steadyfit
from steadyfit_app.charts.catalog import Chart
from steadyfit_cli.commands import exporting, progress
from tests.client.support import DIVERGING, SWEEP, answer, command, gateway, parked
from tests.support.data import blobs, digits, npz

pytestmark = pytest.mark.servers

CAVEAT = "This is not differential privacy."


def saved(spec):
    Path("spec.json").write_text(json.dumps(spec))
    return "spec.json"


def line_of(done, id):
    return next(line.split() for line in done.stdout.splitlines() if line.startswith(id[:8]))


def test_a_day_from_upload_to_download(cli, client):
    Path("day.npz").write_bytes(npz(blobs(seed=3)))
    assert "120 training, 60 test" in cli("upload", "day.npz").words
    assert line_of(cli("datasets"), "day ")[:6] == ["day", "features", "6", "3", "120", "60"]
    cli("init", "sweep.yaml", "--dataset", "day", "--sweep")
    assert cli("submit", "sweep.yaml", "--dry-run").words == "weight_decay 1 0.001 2 0.01 3 0.1"
    [sweep] = cli("submit", "sweep.yaml").stdout.split()
    watched = cli("watch", sweep[:8])
    assert ("3 succeeded" in watched.words, "experiments " in watched.stderr) == (True, True)

    winner = max(client.compare(sweep), key=lambda row: row.privatized_validation_accuracy)
    [best] = cli("best", sweep).stdout.split()
    assert best == winner.experiment_id
    assert line_of(cli("rank", sweep), best)[1] == "1"
    audited = cli("audit", best[:8], "--targets", 4)
    [audit] = client.audits(best)
    assert (audit.verdict in audited.words, f"{audit.without_noise.auc.value:.2%}" in audited.words) == (True, True)

    released = cli("release", best, "-o", "model.safetensors")
    certificate = steadyfit.load_release("model.safetensors").certificate
    assert all(point in released.words for point in [certificate.guarantee, *certificate.not_protected])
    cli("download", certificate.id[:8])
    assert Path(f"release-{certificate.id[:8]}.safetensors").read_bytes() == Path("model.safetensors").read_bytes()
    assert line_of(cli("releases"), certificate.id)[1:5] == [best[:8], "succeeded", "record", "1/128"]

    assert (
        "exists. Choose another name, or add --overwrite" in cli("release", best, "-o", "sweep.yaml", status=2).stderr
    )
    assert "spent 1/128 nats cap 1/128" in cli("ledger", "day", "--cap", "1/128").words
    assert "cap" in cli("release", best, status=3).stderr
    assert cli("ledger", "day", "--cap", "none", "--json").json["cap"] is None

    assert "1/4 " in cli("privatize", best, "--budget", "1/4", "--shape", "diagonal").words
    [curve] = cli("privacy-curve", best, "--budget", 0.1, "--budget", "1/2", "--no-wait").stdout.split()
    assert [point["budget"] for point in cli("watch", curve, "--json").json["points"]] == [0.1, 0.5]
    assert "Give a budget" in cli("audit", best, status=2).stderr
    compared = cli("dp-baseline", best, "--runs", 1, "--epochs", 1, "--batch-size", 0)
    [baseline] = client.dp_baselines(best)
    assert all(f"{each.accuracy:.2%}" in compared.words for each in [*baseline.comparisons, *baseline.ours])
    shown = cli("show", best).words
    assert all(text in shown for text in [winner.guarantee, audit.verdict, baseline.note, certificate.id[:8]])
    everything = cli("show", best, "--json").json
    assert [len(everything[name]) for name in ("privatizations", "audits", "releases", "privacy_curves")] == [
        4,
        1,
        1,
        1,
    ]

    cli("delete", "--dataset", "day", "--yes", status=3)
    assert "with its 3 experiments for good. Add --yes" in cli("delete", sweep, status=2).stderr
    cli("delete", sweep, "--yes")
    cli("delete", "--dataset", "day", "--yes")
    cli("datasets", "day", status=3)
    assert certificate.guarantee in cli("show", certificate.id[:8]).words


def test_tables_hold_the_services_figures_and_say_what_the_guarantee_leaves_out(cli, client, sweep):
    row = client.compare(sweep)[1]
    figures = [f"{row.accuracy:.2%}", f"{row.deviation:.4g}", f"{row.privatized_accuracy:.2%}"]
    compared, listed = cli("compare", "shared sweep"), cli("ls", f"sweep_id={sweep.id}")
    assert line_of(compared, row.experiment_id)[1:] == ["0.5", *figures, f"{row.privatized_validation_accuracy:.2%}"]
    assert line_of(listed, row.experiment_id)[-3:] == figures
    for done in (compared, listed, cli("rank", sweep.id), cli("show", sweep.id)):
        assert "`record`, at a budget of 1/128 nats" in done.words
        assert CAVEAT in done.words
    for id in (row.experiment_id, row.privatization_id):
        assert row.guarantee in cli("show", id).words
    assert cli("compare", sweep.id, "--json").json == client.compare(sweep)


def test_ls_sorts_shows_the_field_and_says_when_there_are_more(cli, client):
    sweep = parked(client, {"base": digits(), "grid": {"seed": list(range(21))}})
    mine = f"sweep_id={sweep.id}"
    done = cli("ls", mine, "--sort", "-seed")
    assert [line.split()[-1] for line in done.stdout.splitlines()] == ["seed", *map(str, range(20, 0, -1))]
    assert "first 20" in done.stderr
    assert len(cli("ls", mine, "--json").json) == 21
    assert cli("ls", mine, "privacy.budget<1", "--limit", 1).words.endswith("queued [0.0078125]")
    assert (cli("ls", mine, "seed>20").stdout, cli("ls", mine, "seed>20", "--json").json) == ("", [])
    assert "`steadyfit fields` lists them" in cli("ls", "colour=red", status=2).stderr
    assert line_of(cli("sweeps"), sweep.id)[1:5] == ["(seed)", "queued", "21", "queued"]
    assert "still running" in cli("best", sweep.id, status=3).stderr


def test_ls_shows_the_inputs_deviation_when_sorted_by_it(cli, client, sweep):
    id = sweep.experiments[0].id
    done = cli("ls", f"sweep_id={sweep.id}", "--sort", "input_stability.deviation")
    assert f"{client.input_stability(id).deviation:.4g}" in done.words.split()
    assert f"{client.get(id).summary.deviation:.4g}" not in done.words.split()


def test_a_pretraining_field_is_not_headed_as_if_it_were_trainings(cli):
    base = digits() | {"data": {"dataset": "digits", "public_size": 100}, "pretrain": {}}
    spec = saved({"base": base, "grid": {"pretrain.epochs": [1], "training.momentum": [0.5]}})
    assert cli("submit", spec, "--dry-run").words == "pretrain.epochs momentum 1 1 0.5"


def test_a_release_is_saved_though_nobody_reads_its_certificate(client, service, tmp_path):
    experiment = client.wait(client.submit(digits()))
    unread, output = os.pipe()
    os.close(unread)
    arguments = [sys.executable, "-m", "steadyfit_cli", "release", experiment.id, "-o", tmp_path / "model"]
    subprocess.run(arguments, stdout=output, env=os.environ | {"STEADYFIT_URL": service.url}, check=False)
    os.close(output)
    [release] = client.releases(experiment)
    assert hashlib.sha256((tmp_path / "model").read_bytes()).hexdigest() == release.model_sha256


def test_the_ledger_says_who_released_withdrew_and_changed_a_cap(cli, client):
    Path("recorded.npz").write_bytes(npz(blobs(seed=15)))
    dataset = client.upload("recorded.npz")
    release = client.wait(client.release(client.wait(client.submit(digits(data={"dataset": dataset.name})))))
    reason = "[bold]Wrong[/bold] labels"
    assert "Say why" in cli("withdraw", release.id, "--reason", " ", status=2).stderr
    assert "stays spent" in cli("withdraw", release.id[:8], "--reason", reason).stderr
    shown = cli("ledger", "recorded", "--cap", "1/4").words
    assert ("spent 1/128" in shown, f"by lab: {reason}" in shown) == (True, True)
    assert shown.partition("Changes of the caps")[2].count("lab recorded cap none 1/4") == 1
    assert "status withdrawn" in cli("show", release.id).words
    assert reason in cli("download", release.id, "-o", "model", status=3).stderr
    assert not Path("model").exists()


def test_a_wide_comparison_loses_no_column(cli, client):
    grid = {
        "training.learning_rate": [0.000123456789],
        "training.weight_decay": [0.000987654321],
        "training.clipping": [{"kind": "sample", "max_norm": 2}],
        "data.validation_size": [123],
        "replicas.sampling.kind": ["halves"],
        "privacy.0.budget": [0.03125],
        "seed": [2**63],
    }
    words = cli("compare", parked(client, {"base": digits(), "grid": grid}).id).words.split()
    assert {"0.000123456789", "0.000987654321", "max_norm:", "123", "halves", "0.03125", str(2**63)} <= set(words)


def test_workers_fields_and_presets(cli, client):
    assert line_of(cli("workers"), client.workers()[0].name)[1] == "cpu,"
    assert "training.weight_decay number" in cli("fields").words
    assert "weight-decay 4.3.4" in cli("presets").words
    cli("init", "spec.yaml", "--preset", "weight-decay", "--scale", "tiny", "--dataset", "digits", "--case", 2)
    case = client.preset("weight-decay", scale="tiny", dataset="digits").cases[1]
    assert cli("submit", "spec.yaml", "--queue", "gpu", "--json").json["spec"] == case.spec
    queued = cli("submit", "--preset", "weight-decay", "--scale", "tiny", "--dataset", "digits", "--queue", "gpu")
    assert client.get(queued.stdout.strip()).name == "weight-decay (tiny)"


def test_users_text_stays_text(cli, client):
    id = parked(client).id
    notes = "\x1b]0;title\x07\x1b[2J\r\x9b\u202e"
    edited = cli("edit", id, "--name", "[/b]:smile:\u202e", "--notes", notes, "--tag", "[red]", "--tag", "old")
    cli("edit", id, "--untag", "old")
    assert (client.get(id).tags, client.get(id).notes) == (["[red]"], notes)
    listed = cli("ls", f"id={id}", "notes~title")
    for done in (edited, cli("show", id), listed, cli("cancel", id), cli("delete", id, status=2)):
        assert "[/b]:smile:\\u202e" in "".join(done.output.split())
        assert all(line.isprintable() for line in done.output.split("\n"))
    assert "#[red]" in listed.words
    assert cli("show", id, "--json").stdout.isascii()
    assert "\x1b" not in cli("submit", "\x1b[2J.yaml", status=2).stderr
    assert cli("edit", id, "--name", "", "--json").json["name"] is None


def test_exports_are_the_services_data_and_replace_no_file_unasked(cli, client, service, sweep):
    first = sweep.experiments[0].id

    def exported(what, id):
        return list(csv.DictReader(io.StringIO(cli("export", what, id).stdout)))

    assert [float(row["eigenvalue"]) for row in exported("spectrum", first)] == client.eigenvalues(first)
    guarantees = [row.guarantee for row in client.compare(sweep)]
    assert [row["guarantee"] for row in exported("budget", sweep.id)] == guarantees
    assert [row["guarantee"] for row in exported("table", sweep.id)] == guarantees
    Path("curves.csv").write_text("mine")
    cli("export", "curves", sweep.id, "-o", "curves.csv", status=2)
    assert Path("curves.csv").read_text() == "mine"
    cli("export", "curves", sweep.id, "-o", "curves.csv", "--overwrite")
    assert Path("curves.csv").read_bytes() == service.api.http.get(f"/v1/sweeps/{sweep.id}/curves?format=csv").content
    assert "must not leave the lab" in cli("export", "replicas", first, "-o", "all.safetensors").stderr
    assert load_file("all.safetensors")["parameters"].shape == (8, 650)
    assert "ends in .csv" in cli("export", "table", first, "-o", "table.png", status=2).stderr
    assert "folder is missing" in cli("export", "table", first, "-o", "absent/table.csv", status=2).stderr
    cli("export", "curves", parked(client).id, "-o", "empty.csv", status=3)
    assert sorted(path.name for path in Path().iterdir()) == ["all.safetensors", "curves.csv"]


def test_charts_and_reports_are_saved_in_the_format_of_their_name(cli, client, sweep):
    assert set(get_args(exporting.What)) == {*get_args(Chart), "table", "replicas"}
    other = parked(client, digits(name="beside the sweep"))
    cli("export", "curves", sweep.id, "-o", "curves.png")
    cli("export", "sweep", sweep.id, "-o", "sweep.SVG")
    cli("report", sweep.id, other.id)
    assert (Path("curves.png").read_bytes()[:4], Path("sweep.SVG").read_text()[:4]) == (b"\x89PNG", "<svg")
    report = Path("report.html").read_text()
    assert all(text in report for text in [other.name, *(each.id[:8] for each in sweep.experiments)])
    assert "report.html exists" in cli("report", sweep.id, status=2).stderr


def test_each_way_to_end_has_its_status(cli, monkeypatch):
    failed = cli("submit", saved(DIVERGING), "--wait", "--json", status=1)
    assert (failed.json["error"]["code"], "failed (diverged)" in failed.stderr) == ("diverged", True)
    assert "Did you mean 'epochs'?" in cli("submit", saved(digits(training={"epoch": 1})), status=2).stderr
    assert "no number" in cli("privatize", "any", "--budget", "1/0", status=2).stderr
    cli("show", "nothing of this name", status=3)
    [id] = cli("submit", saved(SWEEP | {"name": None}), "--queue", "gpu").stdout.split()
    monkeypatch.setattr(progress, "_USUAL_WAIT_SECONDS", 0)
    assert "Waits for: A worker with a GPU" in cli("watch", id, "--timeout", 0, status=5).stderr
    cli("cancel", id)
    assert "was cancelled" in cli("watch", id, status=1).stderr
    assert cli("retry", id).stdout == f"{id}\n"


def test_a_release_token_only_fetches_releases_and_a_wrong_one_is_told_so(cli, service, release, monkeypatch):
    monkeypatch.setenv("STEADYFIT_TOKEN", service.tokens["release"] + "\n")
    assert release.id[:8] in cli("releases").stdout
    assert release.guarantee in cli("show", release.id).words
    cli("download", release.id[:8], "-o", "model.safetensors")
    assert steadyfit.load_release("model.safetensors").certificate.id == release.id
    for arguments in (["ls"], ["show", release.experiment_id], ["release", release.experiment_id]):
        assert "takes a `lab` token" in cli(*arguments, status=3).stderr
    for token, status in [("", 3), ("not-a-secret", 3), ("not-a-secret ”", 2)]:
        monkeypatch.setenv("STEADYFIT_TOKEN", token)
        refusal = cli("show", release.id, status=status).stderr
        assert ("STEADYFIT_TOKEN" in refusal, "not-a-secret" in refusal) == (True, False)


def test_an_audit_that_refutes_the_bound_ends_with_status_6(service, client, sweep):
    audit = client.wait(client.audit(sweep.experiments[1].id, targets=4))
    refuting = answer(200, json.dumps(audit | {"outcome": "bound_exceeded"}).encode())
    with gateway(service.port, lambda request, real: refuting if b"/v1/audits/" in request else real) as url:
        assert "Do not release" in command(url, "watch", audit.id, status=6).stderr


def test_the_bar_shows_the_time_left_at_the_speed_so_far(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    monkeypatch.setenv("TERM", "xterm")
    now = 0
    with progress._Bar() as bar:
        bar.get_time = lambda: now
        for now, epoch in [(0, 40), (600, 41), (1200, 42), (1800, 43)]:  # noqa: B007
            bar.show(steadyfit.Answer(), "training", epoch, 50)
    drawn = capsys.readouterr().err
    assert ("training 43/50" in drawn, "1:10:00 left" in drawn) == (True, True)
