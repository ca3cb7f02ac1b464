import dataclasses

import numpy as np
import pytest
import timm
import torch

import steadyfit
from steadyfit.data.backbone import FeatureExtractor
from steadyfit.data.builtin import load_builtin
from steadyfit.data.dataset import Rows
from steadyfit.data.prepare import Prepared
from steadyfit.data.splits import fixed_order
from steadyfit.folders import Folders
from steadyfit.privacy.privatize import privatize
from steadyfit.spec.data import Data
from steadyfit.spec.resolve import resolve
from steadyfit.training.train import train
from tests.support.data import digits

RESNET = {"kind": "backbone", "model": "timm/resnet18.a1_in1k", "image_size": 16}
create_model = timm.create_model


def ignore(*_):
    pass


def untrained(seed):
    """In place of `timm.create_model`: the real architecture with seeded weights, so that no hub is needed."""

    def create(name, pretrained, **options):
        torch.manual_seed(seed)
        return create_model(name, pretrained=False, **options)

    return create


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

    def prepared(dataset=loaded, backbone=RESNET, **sizes):
        return Prepared(dataset, Data(dataset="any", transforms=[backbone], **sizes), folders, ignore)

    return prepared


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
    images = torch.from_numpy(data.dataset.train.x[data.pool_rows]).repeat(1, 3, 1, 1) / 16
    resized = torch.nn.functional.interpolate(images, 16, mode="bicubic")
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    expected = untrained(0)("resnet18", False, num_classes=0).eval()((resized - mean) / std).detach()
    np.testing.assert_allclose(data.pool.x, expected, atol=1e-4)
    np.testing.assert_array_equal(data.pool.y, data.dataset.train.y[data.pool_rows])


def test_the_cache_is_keyed_by_pixels_size_and_weights(prepare, computed, monkeypatch):
    first = prepare(pool_size=9)
    inverted = dataclasses.replace(first.dataset, train=Rows(16 - first.dataset.train.x, first.dataset.train.y))
    others = [prepare(inverted, pool_size=9), prepare(backbone=RESNET | {"image_size": 24}, pool_size=9)]
    monkeypatch.setattr(timm, "create_model", untrained(1))
    others.append(prepare(pool_size=9))
    assert len({data.pool.x.tobytes() for data in [first, *others]}) == 4


def test_a_damaged_cache_is_computed_again(prepare, computed, tmp_path):
    before = prepare(pool_size=9).pool.x
    [block] = tmp_path.glob("features/*/*")
    block.write_bytes(block.read_bytes()[:-9])
    np.testing.assert_array_equal(prepare(pool_size=9).pool.x, before)


def test_replicas_are_not_scored_on_another_backbones_features(prepare, computed, monkeypatch):
    data = prepare(pool_size=20, test_size=9)
    spec = resolve(steadyfit.Spec(**digits()), data.dataset.info)
    replicas = train(spec, data, ignore, ignore)
    monkeypatch.setattr(timm, "create_model", untrained(1))
    with pytest.raises(steadyfit.DataError, match="weights here differ"):
        privatize(spec, prepare(pool_size=20, test_size=9), replicas, spec.privacy[0])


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


@pytest.mark.real_data
def test_real_features_match_independently_computed_ones(real_data):
    folders = Folders(data_dir=real_data("cifar-10-batches-py").parent)
    data = Data(dataset="cifar10", test_size=128, transforms=[RESNET | {"image_size": 128}])
    ours = Prepared(load_builtin("cifar10", folders, ignore), data, folders, ignore).test.x
    with np.load(real_data("cifar10-imagenet-features.npz")) as stored:
        theirs = stored["x_test"][fixed_order(10_000)[:128]]
    assert np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < 0.01  # theirs are rounded to 8 bits
