"""A task's metrics, on the models of either engine."""

import numpy as np
import pytest
import safetensors.numpy
import torch

from steadyfit.stability.snapshot import Snapshot
from steadyfit.tasks.classification import Classification
from steadyfit.tasks.regression import Regression
from steadyfit.tasks.scores import Scores
from steadyfit.training import linear_scoring
from tests.core.test_metrics import classification_reference
from tests.support.runs import Plain, Run, tiny


@pytest.mark.parametrize("model", ["linear", "cnn"])
def test_either_engines_models_get_the_metrics_that_scikit_learn_gives_a_plain_module(model, monkeypatch):
    monkeypatch.setattr(linear_scoring, "_OUTPUTS_AT_ONCE", 1)
    run = Run(tiny(model, {"validation_size": 60, "test_size": 80}))
    scores = run.ensemble.scorer.scores(torch.from_numpy(run.theta))
    for replica, vector in enumerate(run.theta):
        plain = Plain(run)
        torch.nn.utils.vector_to_parameters(torch.from_numpy(vector).double(), plain.module.parameters())
        for ours, rows in ((scores.test, run.data.test), (scores.validation, run.data.validation)):
            outputs = plain.module.eval()(plain.preprocessing(plain.inputs(rows))).detach()
            expected = classification_reference(outputs.softmax(dim=1).numpy(), rows.y)
            assert {name: ours[name][replica] for name in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_tree_nets_log_loss_is_the_loss_that_it_trains_on_and_its_accuracy_that_of_hard_decisions():
    run = Run(tiny({"kind": "tree", "levels": 2}))
    scores, model = run.ensemble.trained_scores, run.ensemble.learner.model
    x, y = Plain(run).inputs(run.data.test).float(), torch.from_numpy(run.data.test.y)
    vector = torch.from_numpy(run.theta[1])
    torch.testing.assert_close(model.tree_probabilities(vector, {}, x).sum(dim=1), torch.ones(len(x)).double())
    assert scores.test["log_loss"][1] == pytest.approx(
        model.losses(vector, {}, x, y, training=False).mean().item(), rel=1e-5
    )
    assert scores.test["accuracy"].mean() == pytest.approx(run.curve[-1].accuracy)


@pytest.mark.parametrize("task", [Classification(4), Regression(mean=1.5, std=0.5)], ids=lambda task: task.name)
def test_the_loss_gradients_of_stacked_models_are_those_of_autograd(task):
    source = torch.Generator().manual_seed(0)
    outputs = torch.randn(3, task.outputs, 9, generator=source, requires_grad=True)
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
