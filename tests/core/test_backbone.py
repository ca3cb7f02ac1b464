import dataclasses

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import steadyfit
from steadyfit.base.folders import Folders
from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN
from steadyfit.data.dataset import Examples
from steadyfit.data.splits import fixed_order
from steadyfit.experiment.preparation import new_trainer, prepare_data
from steadyfit.models.convnets import build_convnet
from steadyfit.models.network import seeded
from steadyfit.spec.data import Data
from steadyfit.spec.resolve import resolve
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.train import train
from steadyfit.training.subsets import Subsets
from steadyfit.transforms.features import FeatureExtractor
from tests.support.data import digits, npz
from tests.support.reference import fit, plan
from tests.support.runs import Run, ignore, prepared, tiny

pytestmark = pytest.mark.slow

RESNET = {"kind": "backbone", "model": "timm/resnet18.a1_in1k", "image_size": 16}
create_model = timm.create_model


def untrained(seed):
    """In place of `timm.create_model`: the real architecture with seeded weights, so that no hub is needed."""

    def create(name, pretrained, **options):
        torch.manual_seed(seed)
        return create_model(name, pretrained=False, **options)

    return create


def as_input(images, max_value):
    resized = torch.nn.functional.interpolate(
        torch.from_numpy(images).repeat(1, 3, 1, 1) / max_value, 16, mode="bicubic"
    )
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    return (resized - mean) / std


@pytest.fixture
def computed(monkeypatch):
    """The number of images in each pass through the network."""
    passes, compute = [], FeatureExtractor._compute
    monkeypatch.setattr(timm, "create_model", untrained(0))
    monkeypatch.setattr(FeatureExtractor, "_compute", lambda self, x: passes.append(len(x)) or compute(self, x))
    return passes


@pytest.fixture
def prepare(tmp_path):
    folders = Folders(home=tmp_path)
    loaded = load_builtin("digits", folders, ignore)

    def with_backbone(dataset=loaded, backbone=RESNET, **sizes):
        return prepare_data(Data(dataset="any", transforms=[backbone], **sizes), 0, lambda _: dataset, folders, ignore)

    return with_backbone


def test_each_image_goes_through_the_network_once_whatever_the_split(prepare, computed):
    small = prepare(pool_size=100).pool
    assert sum(computed) == 128
    whole = prepare().pool
    assert sum(computed) == 1438
    other = prepare(public_size=70, validation_size=200)
    np.testing.assert_array_equal(other.pool.x, whole.x[70:-200])
    np.testing.assert_array_equal(other.validation.x, whole.x[-200:])
    np.testing.assert_array_equal(small.x, whole.x[:100])
    assert sum(computed) == 1438


def test_features_match_a_plain_pass_through_the_network(prepare, computed):
    data = prepare(public_size=120, pool_size=20)
    images = as_input(data.dataset.train.x[data.pool_rows], 16)
    expected = untrained(0)("resnet18", False, num_classes=0).eval()(images).detach()
    np.testing.assert_allclose(data.pool.x, expected, atol=1e-4)
    np.testing.assert_array_equal(data.pool.y, data.dataset.train.y[data.pool_rows])


def test_the_cache_is_keyed_by_pixels_size_and_weights(prepare, computed, monkeypatch):
    first = prepare(pool_size=9)
    inverted = dataclasses.replace(first.dataset, train=Examples(16 - first.dataset.train.x, first.dataset.train.y))
    others = [prepare(inverted, pool_size=9), prepare(backbone=RESNET | {"image_size": 24}, pool_size=9)]
    monkeypatch.setattr(timm, "create_model", untrained(1))
    others.append(prepare(pool_size=9))
    assert len({data.pool.x.tobytes() for data in [first, *others]}) == 4


def test_a_damaged_cache_is_computed_again(prepare, computed, tmp_path):
    before = prepare(pool_size=9).pool.x
    [block] = tmp_path.glob("cache/*/features/*/*")
    block.write_bytes(block.read_bytes()[:-9])
    np.testing.assert_array_equal(prepare(pool_size=9).pool.x, before)


def test_replicas_are_not_scored_on_another_backbones_features(prepare, computed, monkeypatch):
    data = prepare(pool_size=20, test_size=9)
    spec = resolve(steadyfit.Spec(**digits()), BUILTIN.get)
    replicas = train(new_trainer(spec, data), ignore).replicas
    monkeypatch.setattr(timm, "create_model", untrained(1))
    with pytest.raises(steadyfit.DataError, match="weights here differ"):
        Ensemble.restore(spec, prepare(pool_size=20, test_size=9), replicas)


def test_a_model_of_fixed_size_is_built_for_the_size_asked(prepare, computed):
    transformer = RESNET | {"model": "vit_tiny_patch16_224", "image_size": 32}
    assert prepare(backbone=transformer, test_size=5).test.x.shape == (5, 192)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": "timm/resnet18.a1_in1"}, r"0\.model: .* Did you mean 'resnet18\.a1_in1k'"),
        ({"model": "vit_tiny_patch16_224", "image_size": 8}, r"0\.image_size: (?s:.*) Use 224"),
    ],
)
def test_a_backbone_that_cannot_work_is_a_bad_spec(prepare, computed, change, words):
    with pytest.raises(steadyfit.SpecError, match=words):
        prepare(backbone=RESNET | change)


def test_a_failed_download_says_how_to_bring_the_weights(prepare, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(steadyfit.DownloadError, match=r"hf download timm/resnet18\.a1_in1k.*HF_HOME.*no route"):
        prepare()


@pytest.fixture
def with_file(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYFIT_DATA_DIR", str(tmp_path))

    def data(model, weights="lab.safetensors"):
        return prepared(tiny("linear", {"transforms": [RESNET | {"model": model, "weights": weights}]}))[1]

    return data


@pytest.mark.parametrize(("model", "norm"), [("resnet8", "batch"), ("resnet8", "group"), ("resnet18", None)])
def test_a_labs_file_gives_its_networks_features(model, norm, with_file, tmp_path):
    with seeded(5):
        network = build_convnet(model, 3, 100, norm) if norm else create_model(model, num_classes=100)
        network(torch.randn(8, 3, 16, 16))  # so that BatchNorm has statistics
    save_file(network.eval().state_dict(), tmp_path / "lab.safetensors")
    data = with_file(model)
    network.set_submodule("head" if norm else "fc", torch.nn.Identity())
    expected = network(as_input(data.dataset.train.x[data.pool_rows], 16)).detach()
    np.testing.assert_allclose(data.pool.x, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "weights", "words"),
    [
        ("resnet8", "labs.safetensors", "no labs.safetensors in STEADYFIT_DATA_DIR.* Did you mean 'lab.safetensors'"),
        ("resnet8", "pickled.safetensors", "cannot be read as safetensors"),
        ("resnet20", "lab.safetensors", "does not fit resnet20: it lacks stage1.1.conv1.weight"),
        ("resnet8", "deeper.safetensors", "does not fit resnet8: the model has no stage1.1"),
        ("resnet8", "grey.safetensors", r"stem.conv.weight is \[16, 1, 3, 3\] and not \[16, 3, 3, 3\]"),
        ("resnet8", "nan.safetensors", "holds NaN"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_cause(model, weights, words, with_file, tmp_path):
    with seeded(0):
        for name, kind, channels in [("lab", "resnet8", 3), ("deeper", "resnet20", 3), ("grey", "resnet8", 1)]:
            save_file(build_convnet(kind, channels, 2, "batch").state_dict(), tmp_path / f"{name}.safetensors")
        fitting = build_convnet("resnet8", 3, 2, "batch").state_dict()
    save_file(fitting | {"stem.norm.bias": torch.full([16], torch.nan)}, tmp_path / "nan.safetensors")
    torch.save(fitting, tmp_path / "pickled.safetensors")
    with pytest.raises(steadyfit.SpecError, match=rf"transforms\.0\.weights: .*{words}"):
        with_file(model, weights)


def test_a_backbone_is_trained_here_once_on_a_public_data_set(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYFIT_HOME", str(tmp_path))
    x, y = np.random.default_rng(0).integers(0, 256, (60, 1, 12, 12), dtype=np.uint8), np.arange(60) % 4
    (tmp_path / "public.npz").write_bytes(npz({"x_train": x, "y_train": y, "x_test": x, "y_test": y}))
    pretrain = {"dataset": tmp_path / "public.npz", "size": 40, "epochs": 2, "batch_size": 20, "learning_rate": 0.02}
    fields = tiny("linear", {"transforms": [RESNET | {"model": "resnet8", "pretrain": pretrain}]})
    run = Run(fields)

    with seeded(0):
        network = build_convnet("resnet8", 3, 4, "batch").double()
    rows, sgd = fixed_order(60)[:40], run.spec.data.transforms[0].pretrain
    inputs, labels = as_input(x[rows], 255).double(), torch.from_numpy(y[rows])
    batches = plan(Subsets(np.arange(40)[None], np.ones((1, 40), dtype=bool)), 0, sgd, 0)
    fit(
        [*network.parameters()],
        lambda r, _: torch.nn.functional.cross_entropy(network(inputs[r]), labels[r]),
        sgd,
        batches,
    )
    expected = network.eval()[:-1](as_input(run.data.dataset.train.x[run.data.pool_rows], 16).double()).detach()
    np.testing.assert_allclose(run.data.pool.x, expected, atol=2e-3)

    stages = []
    result = steadyfit.run(fields | {"seed": 1, "privacy": [{"protects": "replica"}]}, on_progress=stages.append)
    assert "pretraining" not in {progress.stage for progress in stages}
    assert "pretrained weights were trained on gets no protection" in result.privatizations[0].guarantee


@pytest.mark.real_data
def test_real_features_match_independently_computed_ones(real_data):
    folders = Folders(data_dir=real_data("cifar-10-batches-py").parent)
    data = Data(dataset="cifar10", test_size=128, transforms=[RESNET | {"image_size": 128}])
    ours = prepare_data(data, 0, lambda name: load_builtin(name, folders, ignore), folders, ignore).test.x
    with np.load(real_data("cifar10-imagenet-features.npz")) as stored:
        theirs = stored["x_test"][fixed_order(10_000)[:128]]
    assert np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < 0.01  # theirs are rounded to 8 bits
