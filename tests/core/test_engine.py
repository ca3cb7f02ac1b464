"""The stacked engine against a plain loop."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from steadyfit.base.devices import choose_device
from steadyfit.data.dataset import Examples
from steadyfit.spec.replicas import Replicas
from steadyfit.spec.training import Training
from steadyfit.stability.sampling import draw_subsets
from steadyfit.tasks.classification import Classification
from steadyfit.training import linear, products, tiles
from steadyfit.training.engine import TrainingState
from steadyfit.training.linear_scoring import LinearScorer
from steadyfit.training.stacked import StackedEngine
from tests.support.data import blobs
from tests.support.reference import plan, predict, train_linear

SEED, CLASSES = 3, 3
SAMPLINGS = [
    {"kind": "halves"},
    {"kind": "random", "size": 45},
    {"kind": "removal", "size": 50, "removed": 9},
    {"kind": "identical", "size": 41},
]
CLIPPINGS = [
    None,
    {"kind": "batch", "max_norm": 0.6},
    {"kind": "sample", "max_norm": 1.2},
    {"kind": "group", "max_norm": 0.9, "group_size": 4},
]


def kind(section):
    return section["kind"] if section else "unclipped"


class Case:
    def __init__(self, sampling, rows=67, features=6, count=4, classes=CLASSES, **training):
        self.classes, arrays = classes, blobs(rows, features, classes)
        self.pool = Examples(arrays["x_train"], arrays["y_train"])
        self.training = Training(**{"epochs": 3, "learning_rate": 0.2, **training})
        self.subsets = draw_subsets(Replicas(count=count, sampling=sampling), rows, SEED)
        self.engine = StackedEngine(
            self.pool, Classification(classes), self.subsets, self.training, SEED, choose_device()
        )
        self.start = TrainingState.shared(0, count, torch.zeros(classes * (features + 1), device=choose_device()), {})

    def state(self):
        return self.engine.advance(self.start, self.training.epochs)

    def trained(self):
        return self.state().weights.cpu().numpy()

    def reference(self):
        plans = [plan(self.subsets, r, self.training, SEED) for r in range(len(self.subsets.kept))]
        pool, start = self.pool, self.start.weights[0].cpu().numpy()
        return np.stack([train_linear(pool.x, pool.y, self.classes, self.training, own, start) for own in plans])

    def assert_matches_reference(self):
        expected = self.reference()
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(self.trained(), expected, atol=3e-6 * np.abs(expected).max())


@pytest.mark.parametrize("batch_size", [None, 11])
@pytest.mark.parametrize("clipping", CLIPPINGS, ids=kind)
@pytest.mark.parametrize("sampling", SAMPLINGS, ids=kind)
@pytest.mark.slow
def test_every_sampling_clipping_and_batching_matches_sgd(sampling, clipping, batch_size):
    Case(sampling, clipping=clipping, batch_size=batch_size, weight_decay=0.05).assert_matches_reference()


@pytest.mark.parametrize("batch_size", [None, 11])
@pytest.mark.parametrize("clipping", CLIPPINGS[:3], ids=kind)
@pytest.mark.parametrize("sampling", SAMPLINGS[:2], ids=kind)
def test_two_classes_match_sgd_from_any_start(sampling, clipping, batch_size):
    case = Case(sampling, classes=2, clipping=clipping, batch_size=batch_size, weight_decay=0.05)
    case.start = TrainingState.shared(0, 4, torch.arange(14.0, device=choose_device()).cos(), {})
    case.assert_matches_reference()


def test_two_classes_match_sgd_in_large_groups():
    clipping = {"kind": "group", "max_norm": 0.2, "group_size": 70}
    Case(SAMPLINGS[0], rows=401, classes=2, clipping=clipping).assert_matches_reference()


@pytest.mark.parametrize("scale", [1, 1000], ids=["unsure", "sure"])
@pytest.mark.parametrize("sampling", SAMPLINGS[:2], ids=kind)
def test_the_loss_of_two_classes_is_their_cross_entropy(sampling, scale):
    case, vector = Case(sampling, classes=2), scale * torch.arange(14.0).cos()
    logits = torch.from_numpy(predict(vector.numpy(), case.pool.x, 2))
    losses = torch.nn.functional.cross_entropy(logits, torch.from_numpy(case.pool.y), reduction="none").numpy()
    measured = case.engine.loss_sums(TrainingState.shared(0, 4, vector.to(choose_device()), {}))
    assert measured == pytest.approx(case.subsets.membership(67) @ losses, rel=1e-5)


@pytest.mark.parametrize("clipping", CLIPPINGS[1:], ids=kind)
def test_the_clipping_in_these_tests_bites(clipping):
    clipped, plain = Case(SAMPLINGS[0], clipping=clipping).trained(), Case(SAMPLINGS[0]).trained()
    assert np.abs(clipped - plain).max() > 0.02


@pytest.mark.parametrize("weight_decay", [0.0, 0.3])
@pytest.mark.parametrize("nesterov", [True, False])
@pytest.mark.parametrize("momentum", [0.0, 0.5, 0.9])
def test_momentum_and_weight_decay_match_sgd(momentum, nesterov, weight_decay):
    options = {"momentum": momentum, "nesterov": nesterov, "weight_decay": weight_decay}
    Case(SAMPLINGS[0], batch_size=16, **options).assert_matches_reference()


@pytest.mark.parametrize("group_size", [None, 7, 40, 150, 5000])
@pytest.mark.parametrize("sampling", [{"kind": "halves"}, {"kind": "random", "size": 333}], ids=kind)
def test_tiles_and_both_ways_to_a_group_norm_match_sgd(sampling, group_size, monkeypatch):
    monkeypatch.setattr(linear, "TILE_ROWS", 50)
    clipping = group_size and {"kind": "group", "max_norm": 0.4, "group_size": group_size}
    Case(sampling, rows=401, count=2, clipping=clipping).assert_matches_reference()


@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("most_pools", [0, 100])
@pytest.mark.parametrize("clipping", CLIPPINGS, ids=kind)
@pytest.mark.parametrize("sampling", [{"kind": "halves"}, {"kind": "random", "size": 20}], ids=kind)
@pytest.mark.slow
def test_either_product_and_either_layout_match_sgd(sampling, clipping, most_pools, onednn, monkeypatch):
    monkeypatch.setattr(products, "_LARGE", 0)
    monkeypatch.setattr(products, "_prefers_onednn", lambda: onednn and torch.backends.mkldnn.is_available())
    monkeypatch.setattr(tiles, "MOST_POOLS", most_pools)
    monkeypatch.setattr(linear, "TILE_ROWS", 64)  # three replicas' rows, and then one's
    monkeypatch.setattr(linear, "TILE_LOGITS", 3 * CLASSES)
    Case(sampling, clipping=clipping).assert_matches_reference()


@pytest.mark.parametrize("clipping", CLIPPINGS, ids=kind)
@pytest.mark.parametrize("sampling", SAMPLINGS, ids=kind)
def test_measuring_the_loss_gives_the_next_gradient_and_changes_no_bit(sampling, clipping):
    case, plain = Case(sampling, clipping=clipping), Case(sampling, clipping=clipping, batch_size=5)
    state = case.start
    for epoch in (1, 2, 3):
        assert case.engine.loss_sums(state) == pytest.approx(plain.engine.loss_sums(state), rel=1e-6)
        with FlopCounterMode(display=False) as counter:
            state = case.engine.advance(state, epoch)
        assert counter.get_total_flops() == 0
    np.testing.assert_array_equal(state.weights.cpu(), case.trained())
    case.engine.loss_sums(case.engine.advance(case.start, 1))  # and it serves no other weights
    np.testing.assert_array_equal(state.weights.cpu(), case.trained())


@pytest.mark.parametrize("clipping", CLIPPINGS, ids=kind)
def test_a_replica_with_no_row_in_a_batch_skips_the_step(clipping):
    case = Case(SAMPLINGS[0], batch_size=1, epochs=1, learning_rate=0.02, weight_decay=0.1, clipping=clipping)
    assert any(not any(len(rows) for [rows] in batch) for batch in plan(case.subsets, 0, case.training, SEED)[1])
    case.assert_matches_reference()


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=kind)
def test_groups_of_one_are_sample_clipping(sampling):
    grouped = Case(sampling, clipping={"kind": "group", "max_norm": 1.2, "group_size": 1}).trained()
    np.testing.assert_array_equal(grouped, Case(sampling, clipping=CLIPPINGS[2]).trained())


def test_training_in_pieces_equals_training_at_once():
    case = Case(SAMPLINGS[0], batch_size=8, epochs=5)
    halfway = case.engine.advance(case.start, 2)
    for _ in range(2):  # going on from a state leaves it as it was
        np.testing.assert_array_equal(case.engine.advance(halfway, 5).weights.cpu(), case.trained())


@pytest.mark.parametrize("sampling", [{"kind": "identical"}, {"kind": "random", "size": 67}], ids=kind)
def test_replicas_of_one_subset_are_equal_to_the_bit(sampling):
    theta = Case(sampling, features=300, count=7, batch_size=7).trained()
    assert theta.any()
    assert (theta == theta[0]).all()


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=kind)
def test_train_loss_is_each_replicas_on_its_own_rows(sampling):
    case = Case(sampling)
    losses = [
        torch.nn.functional.cross_entropy(
            torch.from_numpy(predict(vector, case.pool.x[members], CLASSES)),
            torch.from_numpy(case.pool.y[members]),
            reduction="sum",
        )
        for vector, members in zip(case.trained(), case.subsets.membership(67), strict=True)
    ]
    assert case.engine.loss_sums(case.state()) == pytest.approx(np.array(losses), rel=1e-5)


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_accuracy_is_the_plain_argmax_at_any_scale(scale, monkeypatch):
    monkeypatch.setattr(linear, "TILE_LOGITS", 2 * CLASSES)
    arrays = blobs(rows=2500)
    x, y = arrays["x_train"], arrays["y_train"]
    vectors = np.random.default_rng(0).normal(size=(5, 21)) * scale
    expected = [(predict(vector, x, CLASSES).argmax(axis=1) == y).mean() for vector in vectors]
    assert (
        LinearScorer(Examples(x, y), Classification(CLASSES), choose_device()).accuracies(vectors).tolist() == expected
    )


def test_a_tie_goes_to_the_first_class():
    x, y = np.ones((6, 1), np.float32), np.array([0, 1, 1, 2, 2, 2])
    vectors = np.array([[0, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0], [0, 0, 1, 0, 0, 0]], np.float32)
    assert LinearScorer(Examples(x, y), Classification(CLASSES), choose_device()).accuracies(vectors).tolist() == [
        1 / 6,
        2 / 6,
        3 / 6,
    ]


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.untyped_storage().nbytes() // 4)
        return result


@pytest.mark.parametrize("clipping", CLIPPINGS[2:], ids=kind)
@pytest.mark.parametrize("sampling", [{"kind": "halves"}, {"kind": "random", "size": 400}], ids=kind)
def test_clipping_forms_no_tensor_larger_than_the_data(sampling, clipping):
    case = Case(sampling, rows=1200, features=200, count=16, clipping=clipping, epochs=1)
    with LargestTensor() as largest:
        case.state()
    assert 0 < largest.size <= 1200 * 201  # per-sample gradients would be 16 × 3 times as many


def test_many_classes_and_replicas_go_through_a_few_at_a_time():
    rows, device = Examples(np.ones((1024, 2), np.float32), np.arange(1024) % 500), choose_device()
    subsets, start = draw_subsets(Replicas(count=16), 1024, SEED), torch.zeros(1500, device=device)
    with LargestTensor() as largest:
        engine = StackedEngine(rows, Classification(500), subsets, Training(learning_rate=0.1), SEED, device)
        LinearScorer(rows, Classification(500), device).margins(
            engine.advance(TrainingState.shared(0, 16, start, {}), 1).weights
        )
    assert 0 < largest.size <= linear.TILE_LOGITS * linear.tile_rows(device)  # on the CPU, a quarter of all logits
