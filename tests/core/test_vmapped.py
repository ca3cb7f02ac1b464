"""The vmap engine against a plain loop. It is meant for a GPU, and here the CPU is made to choose it."""

import numpy as np
import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import steadyfit
from steadyfit.experiment.preparation import new_trainer
from steadyfit.training import concurrency, learner
from steadyfit.training.module import ModuleEngine
from steadyfit.training.subsets import Subsets
from steadyfit.training.vectorized import VectorizedModel
from steadyfit.training.vmap_norm import VmapBatchNorm
from tests.core.test_networks import AUGMENTED, CLIPPINGS, SAMPLINGS, kind
from tests.support.data import npz
from tests.support.runs import Plain, Run, prepared, tiny

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("smooth_activations")]

LIVE = {"kind": "resnet8", "norm": "batch", "norm_batch": 4}


@pytest.fixture(autouse=True)
def _shared_passes(monkeypatch):
    for module in (concurrency, learner):
        monkeypatch.setattr(module, "shares_passes", lambda: True)
    monkeypatch.delattr(learner, "ModuleEngine")


def assert_as_plain(run, plain):
    """In the weights, the running statistics and the training loss."""
    for ours, model in zip(run.theta, plain, strict=True):
        assert np.linalg.norm(ours - model.vector()) < 1e-3 * np.linalg.norm(model.vector() - run.replicas.initial)
    for name, ours in run.replicas.statistics.items():
        np.testing.assert_allclose(ours, [model.tensor(name) for model in plain], rtol=1e-3, atol=1e-5)
    own = [run.data.pool.take(members) for members in run.subsets.membership(len(run.data.pool))]
    losses = [m.loss(m.inputs(rows), torch.from_numpy(rows.y)).item() for m, rows in zip(plain, own, strict=True)]
    assert run.curve[-1].train_loss == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=kind)
@pytest.mark.parametrize("model", [{"kind": "cnn"}, LIVE], ids=["GroupNorm", "BatchNorm"])
def test_every_sampling_matches_sgd(model, sampling):
    training = {"batch_size": 7, "weight_decay": 0.05, "epochs": 1}
    run = Run(tiny(model, AUGMENTED, training, replicas={"count": 6, "sampling": sampling}))
    assert_as_plain(run, run.plain_replicas())


@pytest.mark.parametrize("clipping", CLIPPINGS[:2], ids=kind)
@pytest.mark.parametrize("model", [{"kind": "resnet8", "norm": "frozen"}, LIVE], ids=["frozen", "live"])
def test_clipping_with_pruning_and_copies_matches_sgd(model, clipping):
    data, training = {"augment": ["crop"], "augment_copies": 2}, {"clipping": clipping, "pruning": {"amount": 0.3}}
    run = Run(tiny(model, data, training))
    assert_as_plain(run, [Plain(run).prune(0.3).train(run.subsets, replica) for replica in range(2)])
    assert not run.theta[:, ~run.replicas.mask].any()


def test_frozen_layers_keep_their_statistics_beside_live_ones():
    run = Run(tiny(LIVE, training={"trainable": ["stage3", "head"]}))
    assert len(run.replicas.statistics) == 4
    assert_as_plain(run, run.plain_replicas(layers=("stage3", "head")))


def test_a_replica_with_no_row_in_a_batch_sits_out():
    run = Run(
        tiny(LIVE | {"kind": "resnet20"}, {"pool_size": 12}, {"batch_size": 1, "epochs": 1, "learning_rate": 1e-3})
    )
    assert_as_plain(run, run.plain_replicas())


def test_a_regression_matches_sgd(tmp_path):
    x = np.random.default_rng(0).normal(size=(120, 1, 4, 4)).astype(np.float32)
    (path := tmp_path / "sums.npz").write_bytes(npz({"x": x, "y": x.sum(axis=(1, 2, 3))}))
    run = Run(tiny(data={"dataset": path, "read": {"task": "regression"}, "test_size": None}))
    assert_as_plain(run, run.plain_replicas())


def test_shards_of_whole_groups_give_the_same_bits_as_all_replicas_together():
    fields = tiny(LIVE, training={"batch_size": 8}, replicas={"count": 6})
    whole, start = Run(fields), new_trainer(*prepared(fields))
    assert start.at_once == 4
    for own in (range(4), range(4, 6)):
        shard = new_trainer(whole.spec, whole.data, start.checkpoint.part(own))
        for _ in range(3):
            shard.step()
        np.testing.assert_array_equal(shard.checkpoint.state.weights, whole.theta[own])


@pytest.mark.parametrize("model", [{"kind": "cnn", "norm": "frozen"}, LIVE], ids=["frozen", "live"])
def test_a_row_reaches_only_the_replica_that_has_it_even_where_it_pads(model):
    own = learner.Learner.start(*prepared(tiny(model)))
    kept = np.arange(36) % 3 == 0
    subsets = Subsets(np.arange(36)[None], np.stack([~kept, kept]) & (np.arange(36) < [[5], [36]]))

    def trained():
        return own.engine(subsets, 2).advance(own.initial_state(2), 1).weights

    before = trained()
    own.pool_loader._x = own.pool_loader._x.float().index_fill(0, torch.tensor([0]), torch.nan)
    after = trained()
    assert torch.equal(after[0], before[0])
    assert after[1].isnan().any()


def test_halved_passes_give_the_same_replicas(monkeypatch):
    whole, losses, sizes = Run(tiny()), VectorizedModel.losses, set()

    def with_little_memory(self, vector, statistics, x, y, *, training):
        if len(x) > 8:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.add(len(x))
        return losses(self, vector, statistics, x, y, training=training)

    monkeypatch.setattr(VectorizedModel, "losses", with_little_memory)
    np.testing.assert_allclose(Run(tiny()).theta, whole.theta, atol=1e-6)
    assert max(sizes) == 8


@pytest.mark.skipif(not torch.backends.cudnn.is_available(), reason="needs a build of torch with cuDNN")
@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_takes_a_channels_last_input_under_vmap_on_cuda(training):
    """Fake tensors have no values and need no card, but go through torch's own choice of kernel."""

    def normalize(x, mean, variance, weight, bias):
        return nn.functional.batch_norm(x.permute(0, 3, 1, 2), mean, variance, weight, bias, training)

    with FakeTensorMode(), torch.no_grad():
        given = [torch.empty(1, *shape, device="cuda:0") for shape in [(5, 8, 8, 16), *[(16,)] * 4]]
        with VmapBatchNorm():
            assert torch.func.vmap(normalize)(*given).shape == (1, 5, 16, 8, 8)


@pytest.mark.parametrize("clipping", [None, CLIPPINGS[2]], ids=["over replicas", "over rows"])
def test_no_mapped_batch_norm_is_left_to_cudnn(clipping, monkeypatch):
    monkeypatch.setattr(learner, "ModuleEngine", ModuleEngine, raising=False)
    choosing, mapped = torch.batch_norm, []

    def note(x, *rest):
        mapped.append(torch.func.debug_unwrap(x) is not x)
        return choosing(x, *rest)

    monkeypatch.setattr(torch, "batch_norm", note)
    Run(tiny({"kind": "cnn", "norm": "frozen"}, training={"clipping": clipping}))
    assert set(mapped) == {False}


def test_a_failed_pass_names_all_its_replicas(monkeypatch):
    def fail(*_, training):
        raise RuntimeError("no kernel")

    monkeypatch.setattr(VectorizedModel, "losses", fail)
    with pytest.raises(steadyfit.ReplicaError, match="Replicas 0 to 3 failed in epoch 0: RuntimeError: no kernel"):
        steadyfit.run(tiny(replicas={"count": 6}))


@pytest.mark.parametrize(("rows", "side"), [(0, 2), (1, 1)], ids=["no row", "one value"])
def test_a_masked_norm_with_no_variance_gives_its_bias_and_keeps_its_statistics(rows, side):
    layer, x = nn.BatchNorm2d(2), torch.arange(6.0 * side**2).view(3, 2, side, side)
    nn.init.constant_(layer.bias, 0.5)
    with VmapBatchNorm(torch.arange(3) < rows):
        output = layer(x)
    assert (output == 0.5).all()
    assert (layer.running_mean.tolist(), layer.running_var.tolist()) == ([0, 0], [1, 1])
