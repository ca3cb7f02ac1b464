"""From an upload to a released file, and the commands that take an ε."""

from pathlib import Path

import pytest
import typer

import steadyfit
from steadyfit_cli.commands import publishing
from tests.client.support import answer, command, gateway
from tests.support.data import digits
from tests.support.exports import run_onnx
from tests.support.tables import as_csv, patients

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def rare(client):
    """A data set with a class that two records have."""
    frame = patients(2000, seed=71)
    frame.loc[:1, "outcome"] = "unheard of"
    return client.upload(frame, name="rare-outcome", label="outcome")


def test_one_command_after_the_upload_gives_a_released_model(cli, client):
    Path("clinic.csv").write_bytes(as_csv(patients(2000, seed=70)))
    hint = cli("upload", "clinic.csv", "--label", "outcome").stderr.rpartition("steadyfit ")[2].split()
    done = cli(*hint)
    certificate = steadyfit.load_release("model.safetensors").certificate
    estimate = client.get(client.get(certificate.id).privatization_id)
    assert (certificate.protects, estimate.epsilon, estimate.delta) == ("everyone", 1, 1e-5)
    scores = [f"baseline {estimate.baseline_metrics.accuracy:.2%}", f"private {estimate.accuracy:.2%}"]
    points = [*scores, certificate.guarantee, *certificate.public, *certificate.not_protected]
    assert [point for point in points if point not in done.words] == []
    assert f"estimate {estimate.accuracy:.2%}" in cli("show", certificate.id).words

    experiment = estimate.experiment_id
    shown = cli("show", experiment).words
    assert ("nats" in shown, "momentum" in shown) == (False, False)
    releases = shown.rpartition(" Releases ")[2]
    assert ("estimated" in releases, f"{estimate.accuracy:.2%}" in releases) == (True, True)
    assert cli("privatize", experiment, "--epsilon", 2, "--delta", 1e-6, "--draws", 1, "--json").json["delta"] == 1e-6
    curve = cli("privacy-curve", experiment, "--epsilon", 3, "--epsilon", 0.5, "--draws", 1, "--json").json
    assert [point["epsilon"] for point in curve["points"]] == [0.5, 3]
    assert "everyone, epsilon 2.0, delta 1e-06" in cli("release", experiment, status=2).stderr
    release = cli("release", experiment, "--epsilon", 3, "--json").json
    assert release["privatization_id"] == curve["points"][1]["id"]


def test_a_sweep_is_ranked_at_an_epsilon(cli, client, rare):
    cli("init", "sweep.yaml", "--auto", "--sweep", "--dataset", rare.name)
    sweep = client.wait(client.submit("sweep.yaml"))
    assert "--epsilon 0.5 --delta 1e-05, --epsilon 1.0" in cli("rank", sweep.id, status=3).stderr
    assert "for `everyone`, at ε = 2, δ = 1e-05." in cli("rank", sweep.id, "--epsilon", 2).words
    assert cli("best", sweep.id, "--epsilon", 2).stdout.strip() == sweep.experiments[2].id
    alone = client.compare(*(each.id for each in sweep.experiments))
    assert [row.epsilon for row in alone] == [row.epsilon for row in client.compare(sweep)] == [0.5, 1, 2]


def test_a_rare_class_is_told_of_before_anything_is_spent(cli, client, rare, monkeypatch):
    with pytest.raises(UserWarning, match="unheard of"):  # the tests turn warnings into errors
        client.publish(rare, "model")
    monkeypatch.setattr(publishing, "_is_attended", lambda: True)
    monkeypatch.setattr(typer, "confirm", lambda *_, **__: False)
    assert "unheard of" in cli("publish", rare.name, "-o", "model", status=1).stderr
    assert (client.ledger(rare).releases, Path("model").exists()) == ([], False)

    seen = []
    release = client.publish(rare, "model", epsilon=2, delta=1e-6, on_estimate=seen.append)
    assert [(each.id, each.epsilon, each.delta) for each in seen] == [(release.privatization_id, 2, 1e-6)]
    assert steadyfit.load_release("model").certificate.id == release.id
    told = cli("release", release.experiment_id).stderr
    assert told.index("unheard of") < told.index("Queued release")


def test_the_ending_chooses_the_file_and_a_scorecard_that_cannot_be_spends_nothing(cli, client, sweep):
    frame = patients(500, seed=73)
    release = client.publish(client.upload(frame, name="handed-over", label="outcome"), "model.ONNX", epsilon=4)
    assert run_onnx(Path("model.ONNX").read_bytes(), frame)["probabilities"].shape == (500, 2)
    cli("release", release.experiment_id, "-o", "points.csv")
    assert Path("points.csv").read_text(encoding="utf-8").startswith("variable,kind,")

    before = client.ledger("digits").releases, client.experiments("data.dataset=digits", limit=1)[0].id
    for arguments in (("publish", "digits"), ("release", sweep.experiments[0].id)):
        assert "Nothing was spent" in cli(*arguments, "-o", "digits.csv", status=2).stderr
    with pytest.raises(steadyfit.InputError, match="scorecard"):
        client.publish("digits", "digits.csv")
    assert (client.ledger("digits").releases, client.experiments("data.dataset=digits", limit=1)[0].id) == before


def test_a_release_that_cannot_be_exported_says_how_to_get_it(cli, client, service):
    def refuse_onnx(request, response):
        refusal = b'{"code": "not_exportable", "detail": "ONNX lacks i0e."}'
        return answer(409, refusal) if b"format=onnx" in request else response

    privatization = client.privatization(client.wait(client.submit(digits())))
    with gateway(service.port, refuse_onnx) as url:
        told = command(url, "release", privatization.id, "-o", "model.onnx", status=3).stderr
    assert ("ONNX lacks i0e" in told, Path("model.onnx").exists()) == (True, False)
    cli(*told.partition("Use `steadyfit ")[2].partition("`")[0].split())
    [release], [file] = client.releases(privatization), Path().glob("*.safetensors")
    assert steadyfit.load_release(file).certificate.id == release.id


def test_what_cannot_be_published_spends_nothing(cli, client):
    dataset = client.upload(patients(500, seed=72), name="capped-clinic", label="outcome")
    Path("taken").write_text("mine")
    assert "--overwrite" in cli("publish", dataset.name, "-o", "taken", status=2).stderr
    with pytest.raises(steadyfit.InputError, match="exists"):
        client.publish(dataset, "taken")
    assert "Give an epsilon from" in cli("publish", dataset.name, "--epsilon", 0, status=2).stderr
    assert client.experiments(f"data.dataset={dataset.name}") == []
    client.set_cap(dataset, 1e-4)
    assert "cap" in cli("publish", dataset.name, "-o", "taken", "--overwrite", status=3).stderr
    assert (client.ledger(dataset).releases, Path("taken").read_text()) == ([], "mine")
