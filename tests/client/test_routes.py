"""The client beside the OpenAPI document."""

import inspect
import json
import re

import pytest

import steadyfit
from tests.client.support import SWEEP, parked
from tests.support.data import blobs, digits, npz

pytestmark = pytest.mark.servers


def use_everything(client, folder):
    (folder / "every route.npz").write_bytes(npz(blobs()))
    dataset = client.wait(client.upload(folder / "every route.npz"))
    assert dataset.name == "every-route" in [each.name for each in client.datasets()]
    assert client.set_cap(dataset, 1).cap == client.ledger(dataset).cap == 1
    assert client.set_epsilon_cap(dataset, None).cap == 1

    base = digits(data={"dataset": dataset.name, "validation_size": 20})
    sweep = client.wait(client.submit({"base": base, "grid": {"seed": [1]}}))
    [best] = client.ranking(sweep)
    assert client.compare(sweep)[0].experiment_id == client.curves(sweep)[0].experiment_id == best.experiment_id
    experiment = client.edit(best.experiment_id, tags="walked")
    assert [each.id for each in client.experiments("tags=walked")] == [experiment.id]
    assert list(client.events(experiment)) == [experiment]
    assert client.curves(experiment)[-1] == experiment.summary
    assert len(client.eigenvalues(experiment)) == len(client.input_stability(experiment).eigenvalues) == 7
    client.download_replicas(experiment, folder / "replicas")
    chart = json.loads(client.download_chart("deviation", experiment, folder / "chart.json").read_text())
    assert "vega-lite" in chart["$schema"]
    assert experiment.id[:8] in client.download_report([experiment], folder / "report.html").read_text()

    audit, release = client.audit(experiment, targets=4), client.release(experiment)
    made = [
        client.privatize(experiment, budget=0.25),
        client.submit_privacy_curve(experiment, budgets=[0.1, 0.2]),
        client.submit_dp_baseline(experiment, runs=1, epochs=1, budget=0.01),
    ]
    _, curve, baseline, audit, release = map(client.wait, [*made, audit, release])
    assert (client.privacy_curves(experiment), client.dp_baselines(experiment)) == ([curve], [baseline])
    assert (client.audits(experiment), client.releases(experiment)) == ([audit], [release])
    assert release in client.releases()
    model = steadyfit.load_release(client.download_release(release.id[:8], folder / "model"))
    assert model.certificate.id == release.id
    assert release.id in client.download_release(release, folder / "card.html").read_text()
    assert client.withdraw(release, "Only a trial.").withdrawal_reason == "Only a trial."

    preset = client.presets()[-1].name
    cases = client.preset(preset, scale="tiny", dataset="digits").cases
    waiting = client.submit_preset(preset, scale="tiny", dataset="digits", queue="gpu")
    assert (waiting.count, len(client.dry_run(SWEEP))) == (len(cases), 2)
    for work in (waiting, parked(client)):
        assert (client.cancel(work).status, client.retry(work).status) == ("cancelled", "queued")
        client.delete(work)
    client.delete(sweep)
    client.delete_dataset(dataset)
    assert sweep.id not in [each.id for each in client.sweeps()]
    assert "summary.accuracy" in [each.name for each in client.fields()]
    assert (client.health().version, len(client.workers())) == (steadyfit.__version__, 1)
    assert "# HELP" in client.metrics()


def test_the_client_uses_every_route_of_the_api(service, tmp_path):
    used = set()

    def record(response):
        if response.is_success:
            used.add(f"{response.request.method.lower()} {response.request.url.path}")

    with steadyfit.Client(service.url) as client:
        client._connection._http.event_hooks["response"].append(record)
        use_everything(client, tmp_path)
    paths = service.api.get("/openapi.json")["paths"]
    routes = [f"{method} {path}" for path, methods in paths.items() for method in methods]
    unused = [r for r in routes if not any(re.fullmatch(re.sub(r"{\w+}", "[^/]+", r), each) for each in used)]
    assert (unused, len(routes) > 40) == ([], True)


def test_upload_takes_every_field_of_the_form(service):
    form = service.api.get("/openapi.json")["components"]["schemas"]["Body_upload_dataset"]["properties"]
    assert {"file", "name"} <= form.keys() <= inspect.signature(steadyfit.Client.upload).parameters.keys()
