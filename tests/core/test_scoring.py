"""A task's metrics, on the models of either engine."""

import numpy as np
import pytest
import safetensors.numpy
import torch

from steadyfit.stability.snapshot import Snapshot
from steadyfit.tasks.classification import Classification
from steadyfit.tasks.metrics import ACCURACY, Metric
from steadyfit.tasks.scores import Scores
from steadyfit.training import linear_scoring
from tests.support.runs import Plain, Run, tiny

OWN_LOGIT = Metric("own_logit", lambda outputs, y: outputs[np.arange(len(y)), y].mean())


@pytest.mark.parametrize("model", ["linear", "cnn"])
def test_a_metric_is_one_function_of_a_models_outputs(model, monkeypatch):
    monkeypatch.setattr(linear_scoring, "_OUTPUTS_AT_ONCE", 1)
    run = Run(tiny(model, {"validation_size": 20}))
    scores = run.ensemble.scorer.scores(torch.from_numpy(run.theta), metrics=[ACCURACY, OWN_LOGIT])
    for replica, vector in enumerate(run.theta):
        plain = Plain(run)
        torch.nn.utils.vector_to_parameters(torch.from_numpy(vector).double(), plain.module.parameters())
        for ours, rows in ((scores.test, run.data.test), (scores.validation, run.data.validation)):
            outputs = plain.module.eval()(plain.preprocessing(plain.inputs(rows))).detach().numpy()
            assert ours["own_logit"][replica] == pytest.approx(OWN_LOGIT.compute(outputs, rows.y), abs=1e-5)
            assert ours["accuracy"][replica] == plain.accuracy(rows)


def test_the_loss_gradients_of_stacked_models_are_those_of_autograd():
    source, task = torch.Generator().manual_seed(0), Classification(4)
    outputs = torch.randn(3, 4, 9, generator=source, requires_grad=True)
    y, kept = torch.randint(4, (3, 1, 9), generator=source), (torch.rand(3, 1, 9, generator=source) < 0.7).float()
    sums = torch.stack([(task.losses(outputs[r].T, y[r, 0]) * kept[r, 0]).sum() for r in range(3)])
    ours = torch.zeros(3, dtype=torch.float64)
    gradients = task.loss_gradients(outputs.detach().clone(), y, kept, ours)
    torch.testing.assert_close(gradients, torch.autograd.grad(sums.sum(), outputs)[0])
    torch.testing.assert_close(ours.float(), sums.detach())


def test_a_snapshot_that_holds_bare_accuracies_joins_one_that_names_its_metrics():
    one = {"weights": np.ones((1, 3)), "losses": np.ones(1)}
    bare = safetensors.numpy.save(one | {"test": np.array([0.25]), "validation": np.array([])})
    named = Snapshot(**one, scores=Scores({"accuracy": np.array([0.75]), "other": np.array([2.0])}, {})).to_bytes()
    scores = Snapshot.join([Snapshot.from_bytes(bare), Snapshot.from_bytes(named)]).scores
    assert ({name: list(each) for name, each in scores.test.items()}, scores.validation) == (
        {"accuracy": [0.25, 0.75]},
        {},
    )
