"""The module engine, and each network, against a plain loop."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import steadyfit
from steadyfit.data.catalog import BUILTIN
from steadyfit.models import network as networks
from steadyfit.models.build import initial_network
from steadyfit.spec.files import parse_spec
from steadyfit.spec.resolve import resolve
from steadyfit.training import row_gradients
from steadyfit.training.vectorized import VectorizedModel
from tests.core.test_engine import LargestTensor
from tests.support.data import npz
from tests.support.runs import Plain, Run, tiny

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("smooth_activations")]

SAMPLINGS = [{"kind": "halves"}, {"kind": "random", "size": 21}, {"kind": "removal", "size": 25, "removed": 4}]
CLIPPINGS = [
    {"kind": "batch", "max_norm": 0.5},
    {"kind": "group", "max_norm": 0.8, "group_size": 4},
    {"kind": "sample", "max_norm": 1.0},
]
AUGMENTED = {"augment": ["crop", "flip", "color_jitter"]}


def kind(section):
    return section["kind"]


def for_cifar(**model):
    spec = resolve(parse_spec({"data": {"dataset": "cifar10"}, "model": model, "privacy": []}), BUILTIN.get)
    return initial_network(spec, BUILTIN["cifar10"]).module


@pytest.mark.parametrize(
    ("model", "parameters", "convolutions"),
    [("cnn", 94_762, 3), ("resnet8", 75_290, 7), ("resnet20", 269_722, 19), ("vgg19", 20_035_018, 16)],
)
def test_each_network_has_its_published_size(model, parameters, convolutions):
    built = for_cifar(kind=model)
    assert sum(parameter.numel() for parameter in built.parameters()) == parameters
    assert sum(isinstance(layer, torch.nn.Conv2d) for layer in built.modules()) == convolutions
    assert built(torch.zeros(2, 3, 33, 17)).shape == (2, 10)


@pytest.mark.parametrize("batch_size", [None, 7])
@pytest.mark.parametrize("sampling", SAMPLINGS, ids=kind)
def test_every_sampling_and_batching_matches_sgd(sampling, batch_size):
    training = {"batch_size": batch_size, "weight_decay": 0.05}
    run = Run(tiny(data=AUGMENTED, training=training, replicas={"count": 2, "sampling": sampling}))
    run.assert_matches(run.plain_replicas())


@pytest.mark.parametrize(
    "model",
    [
        {"kind": "resnet8", "norm": "frozen"},
        {"kind": "resnet20"},
        {"kind": "timm", "name": "test_resnet", "image_size": 16},
        {"kind": "timm", "name": "test_vit", "image_size": 32},
        {"kind": "timm", "name": "test_efficientnet", "image_size": 16, "norm": "frozen"},
    ],
    ids=lambda model: model.get("name", model["kind"]),
)
def test_every_model_matches_sgd_and_is_measured_as_a_plain_one(model):
    run = Run(tiny(model, training={"learning_rate": 0.002}))
    plain = run.plain_replicas()
    run.assert_matches(plain)
    assert run.curve[-1].accuracy == pytest.approx(np.mean([model.accuracy(run.data.test) for model in plain]))
    own = [run.data.pool.take(members) for members in run.subsets.membership(36)]
    losses = [m.loss(m.inputs(rows), torch.from_numpy(rows.y)).item() for m, rows in zip(plain, own, strict=True)]
    assert run.curve[-1].train_loss == pytest.approx(np.mean(losses), rel=1e-4)


def test_a_model_that_caches_its_weights_is_scored_by_the_weights_that_it_is_given():
    run = Run(
        tiny(
            {"kind": "timm", "name": "tiny_vit_5m_224", "image_size": 32},
            {"pool_size": 2, "test_size": 1},
            {"epochs": 1},
        )
    )
    model, x, y = run.ensemble.learner.model, torch.rand(1, 1, 8, 8, generator=torch.Generator()), torch.tensor([0])
    vectors = [model.vector(), model.vector()]
    for name, part in model.named(vectors[1]).items():
        part += torch.linspace(-9, 9, part.shape[-1]).to(part) * name.endswith("attention_biases")
    first, second = (model.margins(vector, {}, x.to(model.device), y.to(model.device)) for vector in vectors)
    assert abs(first - second) > 1e-3


def test_vgg19_trains():
    run = Run(tiny("vgg19", {"pool_size": 4, "test_size": 1}, {"epochs": 1, "learning_rate": 1e-4}))
    assert run.curve[1].train_loss < run.curve[0].train_loss


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("clipping", CLIPPINGS, ids=kind)
@pytest.mark.parametrize("model", ["linear", "cnn"])
def test_clipping_takes_a_records_copies_as_one_and_matches_sgd(model, clipping, copies, monkeypatch):
    monkeypatch.setattr(row_gradients, "ENTRIES_AT_ONCE", 400_000)
    data = {"augment": ["crop"], "augment_copies": copies, "pool_size": 20}
    run = Run(tiny(model, data, {"clipping": clipping, "batch_size": 6}))
    run.assert_matches(run.plain_replicas())
    assert np.abs(run.theta - Run(tiny(model, data, {"batch_size": 6})).theta).max() > 1e-3


def test_per_sample_clipping_of_a_timm_model_matches_sgd():
    model = {"kind": "timm", "name": "test_resnet", "image_size": 16}
    run = Run(tiny(model, {"pool_size": 10}, {"clipping": CLIPPINGS[2], "epochs": 1}))
    run.assert_matches(run.plain_replicas())


@pytest.mark.parametrize(
    "clipping", [None, CLIPPINGS[0], CLIPPINGS[1] | {"group_size": 12}], ids=["none", "batch", "group"]
)
@pytest.mark.parametrize("sampling", SAMPLINGS, ids=kind)
def test_live_batch_norm_normalizes_chunks_and_each_replica_keeps_its_own_statistics(sampling, clipping):
    model = {"kind": "resnet8", "norm": "batch", "norm_batch": 8}
    run = Run(tiny(model, training={"clipping": clipping}, replicas={"count": 2, "sampling": sampling}))
    plain = run.plain_replicas()
    run.assert_matches(plain)
    assert len(run.replicas.statistics) == 14
    for name, ours in run.replicas.statistics.items():
        np.testing.assert_allclose(ours, [model.tensor(name) for model in plain], rtol=0.01, atol=1e-4)
    assert run.curve[-1].accuracy == pytest.approx(np.mean([model.accuracy(run.data.test) for model in plain]))


def test_batch_norm_takes_a_lone_row_even_where_the_image_has_shrunk_to_a_pixel():
    model = {"kind": "timm", "name": "test_resnet", "norm": "batch", "norm_batch": 4}
    run = Run(tiny(model, training={"epochs": 1}, replicas={"count": 2, "sampling": {"kind": "random", "size": 5}}))
    assert run.curve[-1].deviation > 0


def test_a_full_batch_takes_bounded_memory_and_is_still_one_step(monkeypatch):
    monkeypatch.setattr(networks, "VALUES_PER_PASS", 16 * 64)
    with LargestTensor() as largest:
        run = Run(tiny("resnet8", {"pool_size": 600}, {"epochs": 1}, replicas={"count": 2}))
    assert largest.size <= 2 * run.theta.size < 300 * 16 * 8 * 8  # Θ in float64; one layer's outputs for a subset
    run.assert_matches(run.plain_replicas())


@pytest.mark.parametrize("model", [{"kind": "resnet8", "norm": "batch"}, {"kind": "tree", "levels": 2}], ids=kind)
def test_identical_sampling_has_no_deviation_with_augmentation_on(model):
    data = {"augment": ["crop", "flip", "color_jitter", "rand_augment"], "augment_copies": 2, "pool_size": 16}
    run = Run(tiny(model, data, {"batch_size": 8}, replicas={"count": 3, "sampling": {"kind": "identical"}}))
    assert (run.theta != run.replicas.initial).any()
    assert {point.deviation for point in run.curve} == {0}


def test_the_seed_decides_the_start_and_the_global_generator_is_left_alone():
    state = torch.get_rng_state()
    first, again, other = (Run(tiny(training={"epochs": 1}, seed=seed)) for seed in (0, 0, 1))
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(first.theta, again.theta)
    assert np.abs(first.replicas.initial - other.replicas.initial).max() > 0.1


def test_a_network_learns_the_digits():
    result = steadyfit.run(tiny("resnet8", {"pool_size": 800, "test_size": None}, {"epochs": 6, "batch_size": 32}))
    assert result.summary.accuracy > 0.85


def test_float_images_are_used_as_they_are(tmp_path):
    images = np.random.default_rng(0).normal(size=(100, 3, 6, 6)).astype(np.float32)
    (tmp_path / "floats.npz").write_bytes(npz({"x": images, "y": np.arange(100) % 2}))
    run = Run(tiny(data={"dataset": tmp_path / "floats.npz", "test_size": None}))
    np.testing.assert_array_equal(run.data.pool.x, run.data.dataset.train.x[run.data.pool_rows])
    run.assert_matches(run.plain_replicas())


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"name": "resnet81"}, r"model\.name: timm has no model 'resnet81'\. Did you mean 'resnet"),
        ({"name": "vit_tiny_patch16_224"}, r"model\.image_size: (?s:.*) Use 224"),
    ],
)
def test_a_timm_model_that_cannot_work_is_a_bad_spec(model, words):
    with pytest.raises(steadyfit.SpecError, match=words):
        steadyfit.run(tiny({"kind": "timm", **model}))


def test_a_replica_that_fails_fails_the_experiment_by_name(monkeypatch):
    calls, losses = [], VectorizedModel.losses

    def run_out_of_memory(self, *arguments, training):
        calls.extend([1] * training)
        if len(calls) == 4:
            raise RuntimeError("out of memory")
        return losses(self, *arguments, training=training)

    monkeypatch.setattr(VectorizedModel, "losses", run_out_of_memory)
    with pytest.raises(steadyfit.ReplicaError, match="Replica 1 failed in epoch 2: RuntimeError: out of memory"):
        steadyfit.run(tiny())


@pytest.mark.parametrize("model", ["linear", "cnn"])
def test_one_replica_that_overflows_is_named_and_the_rest_are_not_measured(model, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(20, 1, 4, 4)).astype(np.float32), np.arange(20) % 2
    path = tmp_path / "spiked.npz"
    spec = tiny(model, {"dataset": path, "public_size": 0, "pool_size": 20, "test_size": None}, {"learning_rate": 1e3})
    spec["model"] |= {"norm": "frozen"} if model == "cnn" else {}
    spec["replicas"] = {"count": 3, "sampling": {"kind": "random", "size": 5}}
    path.write_bytes(npz({"x_train": x, "y_train": y, "x_test": x, "y_test": y}))
    membership = Run(spec | {"training": {"epochs": 1}}).replicas.membership
    x[np.flatnonzero(membership[1] & (membership.sum(axis=0) == 1))[0]] *= 1e36
    path.write_bytes(npz({"x_train": x, "y_train": y, "x_test": x, "y_test": y}))
    with pytest.raises(steadyfit.DivergedError, match="Replica 1 overflowed in epoch 1") as failure:
        steadyfit.run(spec)
    assert [point.epoch for point in failure.value.curves] == [0]


HIERARCHY = [[0, [1, 2, 3]], 4, [5, 6, 7, 8, 9]]
# For each node, depth first, the classes of each branch.
FORKS = [[{0, 1, 2, 3}, {4}, {5, 6, 7, 8, 9}], [{0}, {1, 2, 3}], [{1}, {2}, {3}], [{5}, {6}, {7}, {8}, {9}]]


class PlainTree(Plain):
    def loss(self, x, y):
        total = 0
        for node, branches in zip(self.module.children(), FORKS, strict=True):
            pairs = [(row, b) for row, label in enumerate(y.tolist()) for b, own in enumerate(branches) if label in own]
            if pairs:
                rows, targets = torch.tensor(pairs).T
                total = total + cross_entropy(node(self.preprocessing(x[rows])), targets, reduction="sum")
        return total / len(y)

    def accuracy(self, rows):
        hits, nodes = 0, list(self.module.children())
        for x, label in zip(self.preprocessing(self.inputs(rows)), rows.y, strict=True):
            left = set(range(10))
            for node, branches in zip(nodes, FORKS, strict=True):
                if set().union(*branches) == left:
                    left = branches[node(x[None]).argmax()]
            hits += left == {label}
        return hits / len(rows)


@pytest.mark.parametrize(("norm", "clipping"), [("batch", None), ("group", CLIPPINGS[2])], ids=["batch", "clipped"])
def test_a_tree_trains_each_node_on_its_own_classes_and_routes_by_hard_decisions(norm, clipping):
    model = {"kind": "tree", "hierarchy": HIERARCHY, "norm": norm}
    run = Run(tiny(model, {"pool_size": 24}, {"clipping": clipping, "weight_decay": 0.01}))
    plain = [PlainTree(run).train(run.subsets, replica) for replica in range(2)]
    run.assert_matches(plain)
    assert run.curve[-1].accuracy == pytest.approx(np.mean([model.accuracy(run.data.test) for model in plain]))


@pytest.mark.parametrize(("levels", "nodes"), [(2, [(7, 2), (19, 4), (19, 6)]), (4, [(7, 2)] * 9)])
def test_the_papers_trees_have_their_networks_and_branches(levels, nodes):
    def convolutions(node):
        return sum(isinstance(layer, torch.nn.Conv2d) for layer in node.modules())

    tree = for_cifar(kind="tree", levels=levels)
    assert [(convolutions(node), node.head.out_features) for node in tree.children()] == nodes
    assert tree.branch_of[0].tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 0, 0]  # vehicle or animal
