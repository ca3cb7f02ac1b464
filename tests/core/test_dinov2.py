import huggingface_hub
import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn import functional

import steadyfit
from steadyfit.base.folders import Folders
from steadyfit.experiment.memory import _backbone_sizes
from steadyfit.spec.files import parse_spec
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.transforms import Backbone
from steadyfit.transforms.backbone import load_backbone
from tests.support.mechanisms import release_of
from tests.support.runs import Run, prepared, tiny

DINOV2 = {"kind": "backbone", "model": "facebook/dinov2-small", "image_size": 28}
WIDTH, HEADS, DEPTH, GRID = 12, 6, 2, 5


def fields(**change):
    return tiny("linear", {"transforms": [DINOV2 | change]})


def hub_tensors():
    """A very small DINOv2 with random weights, named as on the Hub."""
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 14, 14), "layernorm": (WIDTH,)}
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.mask_token": (1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + GRID**2, WIDTH),
    }
    for block in (f"encoder.layer.{number}" for number in range(DEPTH)):
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{part}"] = (WIDTH, WIDTH)
        layers |= {f"{block}.mlp.fc1": (4 * WIDTH, WIDTH), f"{block}.mlp.fc2": (WIDTH, 4 * WIDTH)}
        layers |= {f"{block}.norm{n}": (WIDTH,) for n in (1, 2)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(0)
    return {name: torch.randn(shape, generator=generator) / 2 for name, shape in shapes.items()}


def plain_features(tensors, images, size):
    """The class token after the last norm, computed straight from the Hub's tensors."""
    tensors = {name: tensor.double() for name, tensor in tensors.items()}

    def pair(name):
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def norm(x, name):
        return functional.layer_norm(x, [WIDTH], *pair(name), eps=1e-6)

    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    x = (functional.interpolate(torch.from_numpy(images).double() / 16, size, mode="bicubic") - mean) / std
    x = functional.conv2d(x, *pair("embeddings.patch_embeddings.projection"), stride=14)
    positions = tensors["embeddings.position_embeddings"][0]
    x = x + functional.interpolate(positions[1:].T.reshape(1, WIDTH, GRID, GRID), size // 14, mode="bicubic")
    token = tensors["embeddings.cls_token"] + positions[0]
    x = torch.cat([token.expand(len(x), 1, WIDTH), x.flatten(2).mT], dim=1)
    for block in (f"encoder.layer.{number}" for number in range(DEPTH)):
        normed = norm(x, f"{block}.norm1")
        parts = [
            functional.linear(normed, *pair(f"{block}.attention.attention.{p}")) for p in ("query", "key", "value")
        ]
        mixed = functional.scaled_dot_product_attention(*(p.unflatten(2, (HEADS, -1)).transpose(1, 2) for p in parts))
        mixed = functional.linear(mixed.transpose(1, 2).flatten(2), *pair(f"{block}.attention.output.dense"))
        x = x + tensors[f"{block}.layer_scale1.lambda1"] * mixed
        hidden = functional.gelu(functional.linear(norm(x, f"{block}.norm2"), *pair(f"{block}.mlp.fc1")))
        x = x + tensors[f"{block}.layer_scale2.lambda1"] * functional.linear(hidden, *pair(f"{block}.mlp.fc2"))
    return norm(x, "layernorm")[:, 0]


def assert_plain(data, tensors, size):
    expected = plain_features(tensors, data.dataset.train.x[data.pool_rows], size)
    np.testing.assert_allclose(data.pool.x, expected, atol=1e-4)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Puts a very small DINOv2 in place of the Hub's, and also in STEADYFIT_DATA_DIR. Gives its tensors."""
    tensors, create_model = hub_tensors(), timm.create_model
    save_file(tensors, tmp_path / "model.safetensors")
    monkeypatch.setenv("STEADYFIT_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name: tmp_path / name)
    monkeypatch.setattr(timm, "create_model", lambda *a, **o: create_model(*a, embed_dim=WIDTH, depth=DEPTH, **o))
    return tensors


def go_offline(monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)


@pytest.mark.slow
@pytest.mark.parametrize("size", [14, 28, 14 * GRID, 98])
def test_features_match_a_plain_pass_through_the_hubs_tensors(size, hub):
    assert_plain(prepared(fields(image_size=size))[1], hub, size)


@pytest.mark.slow
def test_a_labs_file_may_have_the_hubs_names_or_timms_and_another_image_size(hub, tmp_path, monkeypatch):
    at_full_size = load_backbone(Backbone(**DINOV2 | {"image_size": 14 * GRID}), (), Folders())
    save_file(at_full_size.module.state_dict(), tmp_path / "timm.safetensors")
    go_offline(monkeypatch)
    for name in ("model.safetensors", "timm.safetensors"):
        assert_plain(prepared(fields(weights=name))[1], hub, 28)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        ("encoder.layer.1.attention.attention.key.bias", None, "it lacks blocks.1.attn.qkv.bias"),
        ("encoder.layer.1.attention.attention.key.weight", torch.ones(2, 2), "it lacks blocks.1.attn.qkv.weight"),
        ("embeddings.position_embeddings", torch.ones(1, 7, WIDTH), r"pos_embed is \[1, 7, 12\] and not \[1, 5, 12\]"),
        ("embeddings.position_embeddings", torch.ones(3), r"pos_embed is \[3\]"),
        ("embeddings.register_tokens", torch.ones(1, 4, WIDTH), "the model has no embeddings.register_tokens"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_cause(name, tensor, words, hub, tmp_path):
    save_file({key: t for key, t in (hub | {name: tensor}).items() if t is not None}, tmp_path / "lab.safetensors")
    with pytest.raises(steadyfit.SpecError, match=rf"0\.weights: lab.safetensors does not fit facebook.*{words}"):
        prepared(fields(weights="lab.safetensors"))


@pytest.mark.slow
def test_only_computing_features_needs_the_hub(hub, tmp_path, monkeypatch):
    run, path = Run(fields()), tmp_path / "release.safetensors"
    path.write_bytes(release_of(run, Privacy(protects="replica"))[0])
    go_offline(monkeypatch)
    images = run.data.dataset.train.x[run.data.pool_rows]
    features = steadyfit.load_release(path).transforms(torch.from_numpy(images).float())
    np.testing.assert_allclose(features.detach(), plain_features(hub, images, 28), atol=1e-4)
    assert _backbone_sizes(run.spec)[0] == (WIDTH,)  # which the memory estimate counts with
    with pytest.raises(steadyfit.DownloadError, match=r"hf download facebook/dinov2-small.*HF_HOME.*no route"):
        prepared(fields())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"image_size": 100}, r"image_size: .* multiple of 14, such as 98"),
        ({"image_size": 8}, r"image_size: .* such as 14"),
        ({"model": "facebook/dinov2-base"}, r"model: Give 'facebook/dinov2-small' or one of timm's"),
        ({"model": "facebook/dinov2-small/../other"}, r"model: Give 'facebook/dinov2-small'"),
        ({"model": "anyone/dinov2-small"}, r"model: Give the name of one of timm's own"),
        ({"model": "hf-hub:facebook/dinov2-small"}, r"model: Give the name of one of timm's own"),
    ],
)
def test_another_repository_or_a_size_that_would_crop_is_refused(change, words):
    with pytest.raises(steadyfit.SpecError, match=words):
        parse_spec(fields(**change))


def test_a_size_that_is_left_out_is_checked_too():
    unsized = {"kind": "backbone", "model": DINOV2["model"]}
    assert Backbone(**unsized).image_size == 224
    with pytest.raises(steadyfit.SpecError, match=r"image_size: .* one of 32\. .* such as 28"):
        parse_spec(tiny("linear", {"transforms": [unsized | {"pretrain": {"dataset": "cifar100"}}]}))


def test_only_a_backbone_may_name_it():
    with pytest.raises(steadyfit.SpecError, match="timm's own models"):
        parse_spec(tiny({"kind": "timm", "name": DINOV2["model"]}))


@pytest.mark.slow
@pytest.mark.real_data
def test_the_hubs_model_gives_the_features_that_transformers_gives():
    try:
        network = load_backbone(Backbone(**DINOV2 | {"image_size": 56}), (), Folders())
    except steadyfit.DownloadError as error:
        pytest.skip(str(error))
    features = network.module(torch.arange(3.0 * 56 * 56).reshape(1, 3, 56, 56).div(50).sin()).detach()
    # Every 64th value of `Dinov2Model(...).pooler_output` for that input, in transformers 5.27.1.
    np.testing.assert_allclose(features[0, ::64], [0.0805, 0.4161, -1.2756, -1.5371, 1.7100, -0.0448], atol=1e-3)
