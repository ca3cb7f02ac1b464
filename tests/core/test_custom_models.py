import warnings
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import steadyfit
from steadyfit.spec.factories import using_factory
from tests.core.test_releases import FAINT, accuracy_of
from tests.support.data import blobs, digits, npz
from tests.support.mechanisms import release_of
from tests.support.own_models import Mlp
from tests.support.runs import Run, tiny

OWN = {"kind": "custom", "name": "own"}


def run(factory, model=OWN, **sections):
    with using_factory(factory):
        return Run(tiny(model, **sections))


def refusal(factory, **sections):
    with pytest.raises(steadyfit.SpecError) as caught:
        run(factory, **sections)
    return str(caught.value)


class Then(Mlp):
    """With something done to its scores."""

    def __init__(self, shape, classes, then):
        super().__init__(shape, classes)
        self.then, self.offset = then, torch.randn(classes)
        self.register_buffer("seen", torch.randn(classes), persistent=False)

    def forward(self, x):
        return self.then(self, super().forward(x))


def then(change):
    return partial(Then, then=change)


def with_batch_norm(classes):
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.LazyLinear(classes))


def branching(_, scores):
    return scores if scores.sum() > -1e30 else -scores


class Words(nn.Module):
    """Takes each pixel for the number of a word."""

    def __init__(self, classes, then=lambda scores: scores):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(17, 4), nn.LSTM(32, 8, batch_first=True)
        self.last, self.then = nn.Linear(8, classes), then

    def forward(self, x):
        return self.then(self.last(self.lstm(self.embedding(x[:, 0].round().long()).flatten(2))[0][:, -1]))


class Counts(Mlp):
    """On rows with negative values, its dropout would be hidden by NaN."""

    def forward(self, x):
        return functional.dropout(super().forward(x.log1p()))


def with_weight_norm(classes):
    with warnings.catch_warnings(action="ignore"):  # it is deprecated, and still common
        first = nn.utils.weight_norm(nn.Linear(64, 8))
    return nn.Sequential(nn.Flatten(), first, nn.Tanh(), nn.Linear(8, classes))


@pytest.mark.parametrize("clipping", [None, {"kind": "sample", "max_norm": 0.5}])
@pytest.mark.parametrize("factory", [Words, with_weight_norm])
@pytest.mark.slow
def test_embeddings_and_weight_norm_train_as_in_a_plain_loop_and_can_be_released(factory, clipping, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "model.safetensors"
    np.savez(tmp_path / "words.npz", x=rng.integers(0, 17, (200, 1, 8, 8)), y=rng.integers(0, 3, 200))
    with using_factory(factory):
        ours = Run(tiny(OWN, {"dataset": str(tmp_path / "words.npz")}, {"batch_size": 8, "clipping": clipping}))
        ours.assert_matches(ours.plain_replicas())
        content, accuracy = release_of(ours, FAINT)
    path.write_bytes(content)
    assert accuracy_of(steadyfit.load_release(path, model=factory), ours.data.dataset.test) == accuracy


@pytest.mark.parametrize(
    ("factory", "model", "clipping"),
    [
        (Mlp, OWN, None),
        (Mlp, OWN, {"kind": "sample", "max_norm": 0.5}),
        (then(branching), OWN, {"kind": "sample", "max_norm": 0.5}),
        *((with_batch_norm, OWN | {"norm": norm}, None) for norm in ("group", "batch", "frozen")),
    ],
)
@pytest.mark.slow
def test_replicas_match_a_plain_loop(factory, model, clipping):
    with using_factory(factory):
        ours = Run(tiny(model, training={"batch_size": 8, "clipping": clipping}))
        ours.assert_matches(ours.plain_replicas())


class Tied(Mlp):
    def forward(self, x):
        hidden = self.first(x.flatten(1)).tanh()
        return self.last(hidden * self.last.weight.sum(dim=0))


@pytest.mark.parametrize(
    ("factory", "is_stacked"), [(Mlp, True), (Tied, False), (then(lambda _, scores: scores.mul_(3)), False)]
)
def test_the_head_is_the_layer_that_runs_last_and_is_stacked_only_if_it_is_plain(factory, is_stacked, tmp_path):
    (tmp_path / "rows.npz").write_bytes(npz(blobs()))
    with using_factory(factory):
        ours = Run(tiny(OWN, {"dataset": str(tmp_path / "rows.npz")}, {"trainable": "head"}))
        ours.assert_matches(ours.plain_replicas(layers=["last"]))
        assert ours.ensemble.learner.is_stacked == is_stacked


@pytest.mark.slow
def test_run_takes_a_factory_and_leaves_the_module_that_it_hands_out_alone():
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.ReLU(), nn.Dropout(), nn.Linear(32, 10))
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    result = steadyfit.run(digits(training={"epochs": 20}), model=lambda: module)
    assert result.summary.accuracy > 0.85
    assert "own code is trusted" in result.privatizations[0].guarantee
    assert module.training
    assert all(p.requires_grad and p.equal(before[name]) for name, p in module.named_parameters())
    with pytest.raises(steadyfit.SpecError, match="asks for `cnn`"):
        steadyfit.run(tiny("cnn"), model=Mlp)
    with pytest.raises(steadyfit.SpecError, match="No model 'own' is installed"):
        steadyfit.run(result.spec)


def test_parameters_that_need_no_gradient_are_neither_pretrained_nor_trained():
    def factory(shape, classes):
        module = Mlp(shape, classes)
        nn.init.constant_(module.first.requires_grad_(False).weight, 0.01)
        return module

    replicas = run(factory, pretrain={"epochs": 1}).replicas
    assert list(replicas.layout) == ["last.weight", "last.bias"]
    assert (replicas.start["first.weight"] == np.float32(0.01)).all()


def test_modules_with_the_same_tensors_and_other_code_share_no_cache():
    sections = {"pretrain": {"epochs": 1}, "training": {"trainable": "head"}}
    starts = [run(partial(Mlp, activation=each), **sections).replicas.start for each in (torch.tanh, torch.relu)]
    assert not np.allclose(starts[0]["first.weight"], starts[1]["first.weight"])


@pytest.mark.parametrize(
    ("factory", "words"),
    [
        (then(lambda _, scores: functional.dropout(scores)), "is random"),
        (then(lambda _, scores: scores - scores.mean(dim=0)), "by the other rows"),
        (then(lambda own, scores: scores + 0 * own.seen.add_(scores.sum(dim=0))), "changes its own tensors"),
        (then(lambda own, scores: scores + own.offset), "differs each time"),
        (then(lambda _, scores: scores[:, :3]), "the shape [6, 3] for 6 rows. Return a logit for each class: [6, 10]"),
        (then(lambda _, scores: (scores, scores)), "gives a tuple"),
        (then(lambda _, scores: scores.squeeze()), "in place of `squeeze()`"),
        (partial(Words, then=lambda scores: scores - scores.mean(dim=0)), "by the other rows"),
        (Counts, "is random"),
        (with_batch_norm, "Set model.norm"),
        (lambda: nn.Linear(5, 10), "a batch of shape [n, 1, 8, 8]"),
        (lambda width: None, "missing 1 required positional argument: 'width'"),
        (lambda: None, "is a NoneType"),
        (nn.Flatten(), "not a function"),
        (lambda shape, classes: Mlp(shape, classes).requires_grad_(False), "no parameter to train"),
    ],
)
def test_a_module_that_would_spoil_the_numbers_is_refused_with_the_cause(factory, words):
    assert words in refusal(factory)


def test_a_release_needs_the_code_that_it_was_trained_in(tmp_path):
    factory, path = then(lambda own, scores: scores + own.seen), tmp_path / "model.safetensors"
    with using_factory(factory):
        ours = Run(tiny(OWN, training={"epochs": 10, "learning_rate": 0.1}, seed=7))
        content, accuracy = release_of(ours, FAINT)
    path.write_bytes(content)
    rows = ours.data.dataset.test.take(ours.data._row_numbers("test"))
    assert accuracy_of(steadyfit.load_release(path, model=factory), rows) == accuracy > 0.25
    for other, words in [
        (None, "No model 'own' is installed"),
        (Mlp, "its layers differ"),
        (then(lambda own, scores: 1.05 * scores + own.seen), "computes something else"),
    ]:
        with pytest.raises(steadyfit.DataError, match=words):
            steadyfit.load_release(path, model=other)
