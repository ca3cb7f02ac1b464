"""Releases of arrays and of images as ONNX, with every transform and kind of network."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch

import steadyfit
from steadyfit import InputError
from steadyfit.exports import graph
from steadyfit.exports.onnx import needs_torch
from steadyfit.exports.scorecard import scorecard_fault
from steadyfit.releases.file import read_release
from steadyfit.spec.factories import using_factory
from tests.core.test_backbone import untrained
from tests.support.data import blobs, npz
from tests.support.exports import (
    EVERYONE,
    FAINT,
    assert_predicts_as,
    new_visits,
    onnx_of,
    release_file,
    run_onnx,
    table_release,
    visits,
)
from tests.support.own_models import Mlp
from tests.support.runs import tiny

FITTED = [{"kind": "standardize"}, {"kind": "pca", "components": 9, "whiten": True}, {"kind": "quantize"}]
ON_IMAGES = [{"kind": "grayscale"}, {"kind": "gaussian_noise", "std": 0.1}, {"kind": "downsample", "factor": 3}]
BACKBONE = {"kind": "backbone", "model": "timm/test_resnet.r160_in1k", "image_size": 16}
STORED = Path(__file__).parents[1] / "stored"
CUSTOM = {"kind": "custom", "name": "own"}


def images_release(folder, model, transforms=(), entry=FAINT, **sections):
    """A release of colour images that are not square, and some of them, channels first."""
    rng, y = np.random.default_rng(0), np.arange(240) % 3
    x = (rng.integers(0, 150, (240, 3, 10, 14)) + rng.integers(0, 100, (3, 3, 10, 14))[y]).astype(np.uint8)
    (folder / "images.npz").write_bytes(
        npz({"x_train": x[:200], "y_train": y[:200], "x_test": x[200:], "y_test": y[200:]})
    )
    spec = tiny(model, {"dataset": folder / "images.npz", "transforms": transforms}, **sections)
    if model == "auto":
        del spec["training"], spec["privacy"]
    return release_file(folder, spec, entry), x[200:]


@pytest.mark.parametrize(
    ("model", "transforms", "entry"),
    [
        pytest.param("linear", [], FAINT, id="pixels"),
        pytest.param("linear", [*ON_IMAGES, {"kind": "quantize", "levels": 5}], FAINT, id="smaller images"),
        pytest.param("linear", [{"kind": "grayscale"}, {"kind": "unit_norm", "scale": 3}], FAINT, id="grey features"),
        pytest.param("least_squares", FITTED, FAINT, id="fitted"),
        pytest.param("auto", ON_IMAGES[::2], EVERYONE, id="auto"),
    ],
)
def test_a_linear_model_of_images_predicts_as_its_release(model, transforms, entry, tmp_path):
    path, x = images_release(tmp_path, model, transforms, entry)
    assert not needs_torch(read_release(path)[0])
    assert "it takes images" in scorecard_fault(read_release(path)[0])
    assert_predicts_as(run_onnx(onnx_of(path), x), steadyfit.load_release(path), x)


@pytest.mark.parametrize("features", [6, 120])
@pytest.mark.parametrize("model", ["linear", "auto"])
def test_a_release_of_arrays_takes_x(model, features, tmp_path):
    (tmp_path / "arrays.npz").write_bytes(npz(arrays := blobs(600, features)))
    spec = {"data": {"dataset": tmp_path / "arrays.npz"}, "model": {"kind": model}, "replicas": {"count": 2}}
    spec |= {} if model == "auto" else {"training": {"epochs": 3}}
    path, x = release_file(tmp_path, spec, EVERYONE if model == "auto" else FAINT), arrays["x_test"]
    assert_predicts_as(run_onnx(onnx_of(path), x), steadyfit.load_release(path), x)


@pytest.mark.parametrize(
    ("model", "transforms"),
    [
        pytest.param("linear", [ON_IMAGES[0], BACKBONE, FITTED[0]], id="backbone, enlarging"),
        pytest.param({"kind": "timm", "name": "test_resnet", "image_size": 12}, [], id="timm, shrinking"),
        pytest.param({"kind": "cnn", "norm": "batch"}, ON_IMAGES, id="cnn"),
        pytest.param({"kind": "tree", "hierarchy": [[2, 0], 1]}, [], id="tree"),
    ],
)
@pytest.mark.slow
def test_a_network_predicts_as_its_release_on_any_number_of_rows(model, transforms, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(timm, "create_model", untrained(0))
    path, x = images_release(tmp_path, model, transforms, training={"epochs": 5})
    content, loaded = onnx_of(path), steadyfit.load_release(path)
    assert needs_torch(read_release(path)[0])
    for rows in (x, x[:1]):
        assert_predicts_as(run_onnx(content, rows), loaded, rows)
    assert not [text for text in (b".py", os.fsencode(sys.prefix), b"torch") if text in content]
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_custom_module_of_a_table_needs_its_code_and_has_no_scorecard(tmp_path):
    frame, targets = visits(200)
    with using_factory(Mlp):
        path = table_release(tmp_path, frame, targets["number"], {"model": CUSTOM, "training": {"epochs": 3}}, FAINT)
        content = onnx_of(path)
    assert_predicts_as(run_onnx(content, new_visits()), steadyfit.load_release(path, model=Mlp), new_visits())
    assert "its model is `custom`" in scorecard_fault(read_release(path)[0])
    with pytest.raises(InputError, match="No model 'own' is installed"):
        onnx_of(path)


class Branching(Mlp):
    def forward(self, x):
        return super().forward(x if x.abs().max() < 1e6 else x.clamp(-1e6, 1e6))


class Unheard(Mlp):
    def forward(self, x):
        return super().forward(torch.special.i0e(x))


@pytest.mark.parametrize(("factory", "words"), [(Branching, "(?i)data.dependent"), (Unheard, "i0e")])
@pytest.mark.slow
def test_a_custom_module_that_cannot_be_exported_says_why(factory, words, tmp_path):
    with using_factory(factory):
        path, _ = images_release(tmp_path, CUSTOM)
        with pytest.raises(InputError, match=words) as caught:
            onnx_of(path)
    assert str(caught.value).startswith("The model 'own' cannot be exported to ONNX")
    assert "load_release" in str(caught.value)
    assert ".py" not in str(caught.value)


def test_a_model_beyond_the_size_of_a_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "_MAX_WEIGHT_BYTES", 1000)
    with pytest.raises(InputError, match="2 GB"):
        onnx_of(images_release(tmp_path, "linear")[0])


@pytest.mark.slow
def test_another_process_writes_the_same_bytes(tmp_path):
    frame, targets = visits(300)
    path = table_release(tmp_path, frame, targets["two"], {"model": {"kind": "auto"}}, EVERYONE)
    code = (
        "import sys; from steadyfit.exports.onnx import onnx_bytes; from steadyfit.releases.file import read_release; "
        "sys.stdout.buffer.write(onnx_bytes(*read_release(sys.argv[1])))"
    )
    assert subprocess.run([sys.executable, "-c", code, path], check=True, capture_output=True).stdout == onnx_of(path)


@pytest.mark.parametrize("archive", sorted(STORED.glob("*-sqlite.tar.xz")), ids=lambda path: path.name)
@pytest.mark.slow
def test_the_releases_of_earlier_versions_are_exported(archive, tmp_path):
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path, filter="data")
    paths, rng = sorted(tmp_path.glob("artifacts/*/*-model.safetensors")), np.random.default_rng(0)
    assert len(paths) == 4
    for path in paths:
        manifest, loaded = read_release(path)[0], steadyfit.load_release(path, model=Mlp)
        if manifest.encoding:
            rows = pd.DataFrame({"age": [44, None, 70], "ward": ["Ä", "C", "Nowhere"]})
        else:
            shape = (20, *manifest.input_shape)
            rows = rng.integers(256, size=shape) if manifest.pixels else rng.normal(size=shape)
        with using_factory(Mlp):
            assert_predicts_as(run_onnx(onnx_of(path), rows), loaded, rows)
