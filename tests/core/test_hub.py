"""timm's models: which fault is named, and how much of their own preprocessing they get."""

import pytest
import timm
import torch
from timm.data import create_transform, resolve_model_data_config
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

import steadyfit
from steadyfit.base.folders import Folders
from steadyfit.spec.transforms import Backbone
from steadyfit.transforms.backbone import build_backbone, load_backbone

pytestmark = pytest.mark.slow

VIT, LEVIT = "test_vit.r160_in1k", "levit_128s.fb_dist_in1k"


def load(model, size):
    return load_backbone(Backbone(kind="backbone", model=model, image_size=size), ("backbone",), Folders())


@pytest.fixture
def download(monkeypatch):
    """Replaces the download alone, so that timm fits the weights to the size as it would the Hub's."""
    return lambda fetch: monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", fetch)


def untrained(repository, **_):
    return timm.create_model(repository.removeprefix("timm/")).state_dict()


def offline(*_, **__):
    raise ConnectionError("no route")


@pytest.mark.parametrize(
    ("model", "size", "own_size", "fetch"),
    [
        (VIT, 8, 160, untrained),  # smaller than a patch
        (LEVIT, 112, 224, untrained),  # the architecture takes it, but not the weights
        ("nest_tiny_jx.goog_in1k", 30, 224, offline),  # refused before any download
    ],
)
def test_a_size_that_does_not_fit_is_no_failed_download(download, model, size, own_size, fetch):
    download(fetch)
    with pytest.raises(steadyfit.SpecError, match=rf"image_size: .* {size} by {size} .* Use {own_size}\.") as refusal:
        load(model, size)
    assert len(str(refusal.value)) < 400


def test_a_failed_download_is_not_blamed_on_a_size_that_fits(download):
    download(offline)
    with pytest.raises(steadyfit.DownloadError, match="no route"):
        load(VIT, 32)


def test_timms_dinov2_is_built_for_the_size_asked_and_not_for_its_518(download):
    download(untrained)
    assert load("vit_small_patch14_dinov2.lvd142m", 28).module(torch.zeros(1, 3, 28, 28)).shape == (1, 384)


@pytest.mark.parametrize("model", [VIT, "resnet18.a1_in1k"])
def test_an_image_is_prepared_as_by_timm_but_whole_and_bicubic(model):
    network = build_backbone(Backbone(kind="backbone", model=model, image_size=32), (), classes=0)
    whole = {"input_size": (3, 32, 32), "crop_pct": 1, "crop_mode": "squash", "interpolation": "bicubic"}
    transform = create_transform(**resolve_model_data_config(network.module) | whole)
    image = to_pil_image(0.25 + torch.rand(3, 40, 56, generator=torch.Generator().manual_seed(0)) / 2)
    ours = network.preprocess(pil_to_tensor(image)[None] / 255)[0]
    torch.testing.assert_close(ours, transform(image), atol=0.03, rtol=0)  # Pillow rounds to 8 bits, twice
