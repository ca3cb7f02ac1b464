"""Every engine and transform gives on the GPU what it gives on the CPU, and the same every time."""

import numpy as np
import pytest
import torch
from torch import nn

import steadyfit
from steadyfit.base.devices import choose_device
from steadyfit.experiment.preparation import new_trainer
from steadyfit.spec.factories import using_factory
from steadyfit.stability.checkpoint import Checkpoint
from steadyfit.training.module import ModuleEngine
from steadyfit.training.vmapped import VmapEngine
from tests.support.runs import Run, prepared, tiny

BATCH, SAMPLE = {"kind": "batch", "max_norm": 0.6}, {"kind": "sample", "max_norm": 1.2}
GROUP = {"kind": "group", "max_norm": 0.9, "group_size": 4}
RANDOM, REMOVAL = {"kind": "random", "size": 20}, {"kind": "removal", "size": 30, "removed": 3}
FEW = {"pool_size": 16, "test_size": 12, "public_size": 10}
COLOUR = FEW | {"dataset": "shapes.npz", "public_size": 4}
VIT = {"kind": "timm", "name": "test_vit", "image_size": 32}
PRETRAINED = {"kind": "backbone", "model": "cnn", "image_size": 8, "pretrain": {"dataset": "shapes.npz"}}
PRETRAINED["pretrain"] |= {"epochs": 1, "learning_rate": 0.01}
WARDS = {"dataset": "wards.csv", "read": {"label": "days", "task": "regression"}, "pool_size": 400}
CUSTOM = {"kind": "custom", "name": "own"}


def linear(sampling=None, data=None, **training):
    return tiny("linear", data, training, replicas={"count": 4, "sampling": sampling or {"kind": "halves"}})


def network(model, data=None, **training):
    return tiny(model, FEW | (data or {}), {"epochs": 1} | training)


def transformed(*steps):
    return linear(data={"transforms": [{"kind": step} if isinstance(step, str) else step for step in steps]})


CASES = {
    "halves": linear(),
    "random, minibatches": linear(RANDOM, batch_size=8),
    "removal, batch clipping": linear(REMOVAL, clipping=BATCH),
    "sample clipping": linear(clipping=SAMPLE),
    "group clipping": linear(RANDOM, clipping=GROUP, batch_size=8),
    "pruned after": linear(pruning={"amount": 0.3, "when": "after"}),
    "pretrained, pruned, clipped": linear(clipping=GROUP, pruning={"amount": 0.3}) | {"pretrain": {"epochs": 2}},
    "restarts": linear(restarts={"every": 1}),
    "augmented linear": linear(data={"augment": ["crop"], "augment_copies": 2}),
    "two classes": linear(data=COLOUR),
    "regression": linear(data=WARDS),
    "least squares": tiny("least_squares", replicas={"count": 4}) | {"training": {"weight_decay": 0.1}},
    "least squares, singular": tiny("least_squares", replicas={"count": 4}) | {"training": {}},
    "auto": {"data": {"dataset": "digits", "pool_size": 200}, "model": {"kind": "auto"}, "replicas": {"count": 2}},
    "cnn, every augmentation": network("cnn", {"augment": ["crop", "flip", "color_jitter", "rand_augment"]}),
    "resnet, sample clipping": network("resnet8", clipping=SAMPLE),
    "resnet, group clipping, pruned": network("resnet8", clipping=GROUP, pruning={"amount": 0.3}),
    "resnet, live BatchNorm": network({"kind": "resnet8", "norm": "batch"}, batch_size=4),
    "resnet, live BatchNorm, random": network({"kind": "resnet8", "norm": "batch"}, {"pool_size": 24}, batch_size=8)
    | {"replicas": {"count": 5, "sampling": RANDOM}},
    "resnet, live BatchNorm, colour, a lone last replica": network({"kind": "resnet8", "norm": "batch"}, COLOUR)
    | {"replicas": {"count": 5, "sampling": RANDOM | {"size": 8}}},
    "resnet, frozen BatchNorm, colour, sample clipping": network(
        {"kind": "resnet8", "norm": "frozen"}, COLOUR, clipping=SAMPLE
    ),
    "resnet, head alone": network({"kind": "resnet8", "norm": "frozen"}, trainable="head"),
    "vgg": network("vgg19", {"pool_size": 4, "test_size": 2}, trainable=["stage1", "head"], learning_rate=0.001),
    "tree": network({"kind": "tree", "levels": 2}),
    "transformer": network(VIT),
    "standardize, pca, unit_norm": transformed("standardize", {"kind": "pca", "components": 5}, "unit_norm"),
    "image transforms": transformed("grayscale", "downsample", "quantize", {"kind": "gaussian_noise", "std": 0.1}),
    "backbone": transformed(PRETRAINED),
}


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.head = layer(8, 6, num_layers=2, dropout=0.5, batch_first=True), nn.Linear(6, 10)

    def forward(self, x):
        return self.head(self.layer(x[:, 0])[0][:, -1])


def assert_alike(run, reference):
    """To a thousandth of how far training moved the replicas."""
    assert [each.checkpoints[0].state.weights.is_cpu for each in (run, reference)] == [False, True]
    moved = np.linalg.norm(reference.theta - reference.replicas.initial)
    assert np.linalg.norm(run.theta - reference.theta) < 1e-3 * moved
    for name in ("train_loss", "deviation"):
        assert getattr(run.curve[-1], name) == pytest.approx(getattr(reference.curve[-1], name), rel=1e-3)


def engine_of(fields):
    trainer = new_trainer(*prepared(fields))
    return type(trainer.learner.engine(trainer.subsets(1), trainer.at_once))


@pytest.mark.parametrize("case", CASES)
def test_training_agrees_with_the_cpu(case, on_cpu):
    with on_cpu():
        reference = Run(CASES[case])
    assert_alike(Run(CASES[case]), reference)


@pytest.mark.parametrize("clipping", [None, SAMPLE], ids=["plain", "sample clipping"])
@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_trains_in_evaluation_mode_without_cudnn(layer, clipping, on_cpu):
    with using_factory(lambda: Recurrent(layer)):
        with on_cpu():
            reference = Run(network(CUSTOM, clipping=clipping))
        with_cudnn = set()

        def note(module, inputs):
            if isinstance(module, layer) and not inputs[0].is_cpu:
                with_cudnn.add(torch.backends.cudnn.enabled)

        with nn.modules.module.register_module_forward_pre_hook(note):
            run = Run(network(CUSTOM, clipping=clipping))
        assert_alike(run, reference)
    assert with_cudnn == {False}


@pytest.mark.parametrize(
    "case", ["group clipping", "least squares", "resnet, sample clipping", "resnet, live BatchNorm", "transformer"]
)
def test_identical_sampling_gives_no_deviation_and_a_second_run_the_same_bits(case):
    spec = CASES[case] | {"replicas": {"count": 3, "sampling": {"kind": "identical"}}}
    run = Run(spec)
    assert (run.theta != run.replicas.initial).any()
    assert {point.deviation for point in run.curve} == {0}
    assert np.array_equal(Run(spec).theta, run.theta)


@pytest.mark.parametrize("case", ["random, minibatches", "resnet, live BatchNorm"])
def test_training_goes_on_from_a_stored_checkpoint_to_the_same_bits(case):
    spec = CASES[case] | {"training": CASES[case]["training"] | {"epochs": 2}}
    whole = Run(spec)
    resumed = Run(spec, Checkpoint.from_bytes(whole.checkpoints[1].to_bytes(), choose_device()))
    assert [point.epoch for point in resumed.curve] == [2]
    assert np.array_equal(resumed.theta, whole.theta)


@pytest.mark.parametrize("case", ["sample clipping", "resnet, sample clipping"])
def test_a_callers_tf32_changes_no_result_and_is_left_as_it_was(case):
    exact = steadyfit.run(CASES[case])
    torch.set_float32_matmul_precision("high")
    try:
        assert steadyfit.run(CASES[case]).curves == exact.curves
        assert (torch.get_float32_matmul_precision(), torch.backends.cudnn.conv.fp32_precision) == ("high", "tf32")
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("case", "engine"),
    [
        ("cnn, every augmentation", VmapEngine),
        ("resnet, group clipping, pruned", VmapEngine),
        ("resnet, live BatchNorm", VmapEngine),
        ("resnet, sample clipping", ModuleEngine),
        ("vgg", ModuleEngine),
        ("tree", ModuleEngine),
        ("transformer", ModuleEngine),
    ],
)
def test_small_built_in_networks_share_their_passes_on_the_gpu_alone(case, engine, on_cpu):
    with on_cpu():
        assert engine_of(CASES[case]) is ModuleEngine
    assert engine_of(CASES[case]) is engine


def test_but_not_with_identical_subsets_or_with_chunks_that_are_large_and_cannot_be_halved():
    assert engine_of(network("cnn") | {"replicas": {"count": 2, "sampling": {"kind": "identical"}}}) is ModuleEngine
    assert engine_of(network({"kind": "cnn", "norm": "batch", "norm_batch": 6145})) is ModuleEngine
    assert engine_of(network({"kind": "cnn", "norm": "batch", "norm_batch": 6144})) is VmapEngine


def test_the_device_refuses_mixed_tensors():
    there, here = torch.ones(2, device=choose_device()), torch.ones(2)
    for mix in (torch.add, torch.dot, lambda a, b: torch.cat([a, b]), lambda a, b: b[a.long()]):
        with pytest.raises(RuntimeError, match="device"):
            mix(there, here)
    with pytest.raises((TypeError, RuntimeError), match="numpy"):
        there.numpy()
