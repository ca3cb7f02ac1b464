"""The transforms against scikit-learn, Pillow and plain NumPy, and the stability of what they give."""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler, normalize

import steadyfit
from steadyfit.stability.sampling import draw_subsets
from steadyfit.transforms.augmentation import augment, augment_draws
from tests.support.data import blobs, npz
from tests.support.reference import fit, plan
from tests.support.runs import Run, prepared, tiny

SIZES = {"public_size": 200, "pool_size": 300, "validation_size": 50, "test_size": None}
SPLITS = ("public", "pool", "validation", "test")


def through(*transforms, seed=0, **data):
    return prepared(tiny("linear", SIZES | data | {"transforms": transforms}, seed=seed))[1]


def flat(data, split):
    return data.flat(getattr(data, split)).x.astype(np.float64)


@pytest.fixture
def colour(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (800, 3, 9, 7), dtype=np.uint8)
    (tmp_path / "colour.npz").write_bytes(npz({"x": images, "y": np.arange(800) % 2}))
    return tmp_path / "colour.npz"


@pytest.mark.parametrize(
    ("transform", "theirs"),
    [
        ({"kind": "standardize"}, StandardScaler()),
        ({"kind": "pca", "components": 12}, PCA(12, svd_solver="full")),
        ({"kind": "pca", "components": 30, "whiten": True}, PCA(30, whiten=True, svd_solver="full")),
    ],
    ids=["standardize", "pca", "whitened"],
)
def test_a_fitted_transform_is_scikit_learns_on_the_public_rows(transform, theirs):
    raw, ours = through(), through(transform)
    theirs.fit(flat(raw, "public"))
    for split in SPLITS:
        np.testing.assert_allclose(flat(ours, split), theirs.transform(flat(raw, split)), rtol=1e-5, atol=1e-5)


def test_each_transform_is_fitted_on_what_those_before_it_give():
    raw = through()
    ours = through({"kind": "unit_norm"}, {"kind": "pca", "components": 5}, {"kind": "unit_norm", "scale": 4})
    pca = PCA(5, svd_solver="full").fit(normalize(flat(raw, "public")))
    np.testing.assert_allclose(ours.pool.x, 4 * normalize(pca.transform(normalize(flat(raw, "pool")))), atol=1e-4)


def test_whitening_more_directions_than_the_public_rows_have_is_refused():
    with pytest.raises(steadyfit.SpecError, match=r"transforms\.0\.components: .* Use at most 5\d"):
        through({"kind": "pca", "components": 64, "whiten": True})


def test_unit_norm_keeps_a_row_of_zeros_and_takes_huge_ones(tmp_path):
    arrays = blobs(rows=600)
    arrays["x_test"][:30], arrays["x_test"][30:] = 0, arrays["x_test"][30:] * 1e30
    (tmp_path / "mine.npz").write_bytes(npz(arrays))
    lengths = np.linalg.norm(through({"kind": "unit_norm", "scale": 2}, dataset=tmp_path / "mine.npz").test.x, axis=1)
    assert sorted(lengths) == pytest.approx([0] * 30 + [2] * 30)


def test_downsample_averages_squares_and_grayscale_is_pillows(colour):
    raw = through(dataset=colour).pool.x
    small = through({"kind": "downsample", "factor": 3}, dataset=colour).pool.x
    np.testing.assert_allclose(small, raw[:, :, :, :6].reshape(300, 3, 3, 3, 2, 3).mean(axis=(3, 5)), rtol=1e-6)
    grey = through({"kind": "grayscale"}, dataset=colour)
    expected = [np.asarray(Image.fromarray(image.transpose(1, 2, 0)).convert("F"))[None] for image in raw]
    np.testing.assert_allclose(grey.pool.x, expected, atol=1e-3)
    assert grey.info.pixels.mean == pytest.approx([0.299 * 0.485 + 0.587 * 0.456 + 0.114 * 0.406])


def test_quantize_takes_its_range_from_black_and_white_or_from_the_public_rows(colour):
    raw = through(dataset=colour).pool.x
    np.testing.assert_array_equal(
        through({"kind": "quantize", "levels": 4}, dataset=colour).pool.x, np.rint(raw / 85) * 85
    )
    features = through({"kind": "unit_norm"})
    ours = through({"kind": "unit_norm"}, {"kind": "quantize", "levels": 3}).pool.x
    levels = np.linspace(features.public.x.min(axis=0), features.public.x.max(axis=0), 3)  # [3, features]
    distances = np.abs(features.pool.x[:, None] - levels).min(axis=1)
    np.testing.assert_allclose(np.abs(ours - features.pool.x), distances, atol=1e-6)
    assert np.abs(ours[:, None] - levels).min(axis=1).max() < 1e-6


def test_input_noise_goes_on_the_pool_alone_and_belongs_to_the_record():
    noise = {"kind": "gaussian_noise", "std": 0.25}
    raw, ours = through(), through(noise)
    added = ours.pool.x - raw.pool.x
    assert (added.mean(), added.std()) == pytest.approx((0, 0.25 * 16), abs=0.08)
    assert len(np.unique(added[:, 0, 0, 0])) == 300
    for split in ("public", "validation", "test"):
        np.testing.assert_array_equal(getattr(ours, split).x, getattr(raw, split).x)
    np.testing.assert_array_equal(through(noise, public_size=250, pool_size=100).pool.x, ours.pool.x[50:150])
    assert not np.array_equal(through(noise, seed=1).pool.x, ours.pool.x)
    assert (through(noise, noise).pool.x - raw.pool.x).std() == pytest.approx(4 * 2**0.5, rel=0.03)


def test_a_network_trains_on_what_image_transforms_give(colour):
    transforms = [{"kind": "grayscale"}, {"kind": "downsample"}, {"kind": "quantize"}]
    run = Run(tiny(data={"dataset": colour, "transforms": transforms, "augment": ["crop"]}))
    assert run.replicas.layout["stage1.0.conv.weight"] == (32, 1, 3, 3)
    run.assert_matches(run.plain_replicas())


def test_features_are_made_once_from_each_augmented_copy_and_trained_on_together():
    data = {"transforms": [{"kind": "unit_norm"}], "augment": ["crop", "flip"], "augment_copies": 3}
    run = Run(tiny("linear", data, {"clipping": {"kind": "sample", "max_norm": 0.5}}))
    images, y = torch.from_numpy(run.data.dataset.train.x) / 16, torch.from_numpy(run.data.pool.y)
    copies = [
        augment(images, data["augment"], augment_draws(0, 0, copy, 1438))[run.data.pool_rows] for copy in range(3)
    ]
    x = torch.nn.functional.normalize((torch.stack(copies).flatten(2).double() - 0.3053) / 0.3760, dim=2)
    for replica, ours in enumerate(run.theta):
        weight, bias = (torch.zeros(shape, dtype=torch.float64, requires_grad=True) for shape in ((10, 64), 10))

        def loss(rows, _, weight=weight, bias=bias):
            return torch.nn.functional.cross_entropy(x[:, rows].flatten(0, 1) @ weight.T + bias, y[rows].repeat(3))

        fit([weight, bias], loss, run.spec.training, plan(run.subsets, replica, run.spec.training, 0))
        np.testing.assert_allclose(ours, torch.cat([weight.flatten(), bias]).detach(), atol=1e-7)


@pytest.mark.parametrize("transforms", [[], [{"kind": "pca", "components": 7}]], ids=["pixels", "pca"])
def test_input_stability_is_that_of_each_subsets_class_means(transforms):
    fields = tiny("linear", SIZES | {"transforms": transforms}, replicas={"count": 6})
    spec, data = prepared(fields)
    x, y = flat(data, "pool"), data.pool.y
    subsets = draw_subsets(spec.replicas, 300, 0).membership(300)
    means = np.stack([np.concatenate([x[members & (y == c)].mean(axis=0) for c in range(10)]) for members in subsets])
    offsets = means - means.mean(axis=0)
    ours = steadyfit.run(fields).input_stability
    assert ours.deviation == pytest.approx(np.linalg.norm(offsets, axis=1).mean())
    assert ours.mean_norm == pytest.approx(np.linalg.norm(means, axis=1).mean())
    assert ours.eigenvalues == pytest.approx(np.linalg.svd(offsets)[1][:5] ** 2 / 6)


@pytest.mark.parametrize(("data", "sampling"), [({"pool_size": 1}, "halves"), ({}, "identical")])
def test_a_missing_class_or_a_shared_subset_adds_no_input_deviation(data, sampling):
    ours = steadyfit.run(tiny("linear", data, replicas={"count": 6, "sampling": {"kind": sampling}})).input_stability
    assert ours.deviation == pytest.approx(0, abs=1e-12)
    assert ours.mean_norm > 1
