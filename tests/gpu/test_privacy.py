"""Every mechanism, audit, baseline and release runs on the GPU, and agrees with the CPU where its noise is seeded."""

from typing import get_args

import numpy as np
import pytest
import torch

from steadyfit import load_release
from steadyfit.audits.audit import audit
from steadyfit.audits.report import AuditSettings
from steadyfit.base.devices import choose_device
from steadyfit.baselines.dp_baseline import dp_baseline
from steadyfit.baselines.report import DpSettings, resolve_dp
from steadyfit.mechanisms.privatize import privatize_with_diagnostics
from steadyfit.spec.privacy import Protects
from tests.gpu.test_engines import CASES, RANDOM, SAMPLE, WARDS, linear, network
from tests.support.mechanisms import release_of
from tests.support.runs import Run


def protecting(spec, protects, count=16, **entry):
    entry |= {"protects": protects, "draws": 1} | ({"epsilon": 8} if protects == "everyone" else {"budget": 64})
    return spec | {"replicas": spec["replicas"] | {"count": count}, "privacy": [entry]}


SPECS = {
    **{f"linear, {protects}": protecting(linear(clipping=SAMPLE), protects) for protects in get_args(Protects)},
    "linear, subset, random": protecting(linear(RANDOM), "subset"),
    "linear, record, feature noise": protecting(linear(), "record", shape="feature"),
    "linear, replica, isotropic noise": protecting(linear(), "replica", shape="isotropic"),
    "regression": protecting(linear(data=WARDS, clipping=SAMPLE), "everyone", 4),
    "auto": protecting(CASES["auto"], "everyone", 4),
    "cnn, replica, live BatchNorm": protecting(network({"kind": "cnn", "norm": "batch"}), "replica", 4),
    "cnn, record": protecting(network("cnn"), "record"),
    "cnn, everyone": protecting(
        network("cnn", {"pool_size": 8}, clipping=SAMPLE, pruning={"amount": 0.3}), "everyone", 4
    ),
}


def privatize_and_audit(run):
    """The private models' loss, and each attack's AUC."""
    [entry] = run.spec.privacy
    metrics = privatize_with_diagnostics(run.ensemble, entry)[0].metrics
    attacks = audit(run.ensemble, entry, AuditSettings(targets=4, canaries=2)).attacks
    return metrics.get("log_loss") or metrics["rmse"], {
        name: each.with_noise.auc.value for name, each in attacks.items()
    }


@pytest.mark.parametrize("case", SPECS)
def test_a_mechanism_is_scored_and_audited_as_on_the_cpu_and_its_release_predicts_on_both(case, on_cpu, tmp_path):
    with on_cpu():
        loss, aucs = privatize_and_audit(Run(SPECS[case]))
    run = Run(SPECS[case])
    assert privatize_and_audit(run) == (pytest.approx(loss, rel=1e-2), pytest.approx(aucs, abs=0.02))

    (path := tmp_path / "model.safetensors").write_bytes(release_of(run, run.spec.privacy[0])[0])
    model, rows = load_release(path), "wards.csv" if case == "regression" else run.data.dataset.test.x[:5]
    predict = model.predict if case == "regression" else model.predict_proba
    reference = predict(rows)
    model.to(choose_device())
    np.testing.assert_allclose(predict(rows), reference, atol=1e-3, equal_nan=False)


def baseline_loss(run):
    settings = resolve_dp(DpSettings(runs=1, epochs=2), run.spec, run.data.pool_size)
    return dp_baseline(run.ensemble, settings)[0].metrics["log_loss"]


@pytest.mark.parametrize("spec", [linear(), network("cnn")], ids=["linear", "cnn"])
def test_a_dp_baseline_agrees_with_the_cpu_but_for_its_noise(spec, on_cpu, monkeypatch):
    """Opacus draws its noise on the device, where the same seed gives other numbers. So here it is left out."""
    normal = torch.normal
    monkeypatch.setattr(torch, "normal", lambda *args, **kwargs: 0 * normal(*args, **kwargs))
    with on_cpu():
        reference = baseline_loss(Run(spec))
    assert baseline_loss(Run(spec)) == pytest.approx(reference, rel=1e-4)
