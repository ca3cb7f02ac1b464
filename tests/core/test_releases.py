import dataclasses
import json

import numpy as np
import pytest
import safetensors.numpy
import timm
import torch
from scipy import stats

import steadyfit
from steadyfit.base.randomness import SecretRandomness
from steadyfit.mechanisms.catalog import calibrate
from steadyfit.mechanisms.privatize import privatize
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.replicas import Replicas
from steadyfit.stability.sampling import fresh_subsets
from steadyfit.stability.training_sets import ReplicaSets
from tests.core.test_backbone import untrained
from tests.support.data import digits, npz
from tests.support.mechanisms import BareEnsemble, given_normal, release_of
from tests.support.runs import Plain, Run, tiny

FAINT = Privacy(protects="replica", shape="isotropic", budget=1e30)


@pytest.fixture
def released(tmp_path):
    """Gives a release's file and the accuracy that came with it."""

    def make(run, entry):
        content, accuracy = release_of(run, entry)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.safetensors"
        path.write_bytes(content)
        return path, accuracy

    return make


def accuracy_of(model, rows):
    return (model(rows.x).argmax(dim=1).numpy() == rows.y).mean()


def vector_of(path, run):
    tensors = safetensors.numpy.load_file(path)
    return np.concatenate([tensors[f"model.{name}"].ravel() for name in run.replicas.layout])


@pytest.mark.parametrize(
    "entry", [Privacy(budget=0.25), Privacy(protects="replica", budget=4)], ids=lambda e: e.protects
)
def test_releases_from_one_seed_differ_and_score_about_their_privatized_accuracy(entry, released):
    run = Run(digits(training={"epochs": 15}))
    paths, reported = zip(*(released(run, entry) for _ in range(8)), strict=True)
    assert len({vector_of(path, run).tobytes() for path in paths}) == 8
    scored = [accuracy_of(steadyfit.load_release(path), run.data.dataset.test) for path in paths]
    assert scored == pytest.approx(reported, abs=1.01 / 359)
    assert np.mean(scored) == pytest.approx(privatize(run.ensemble, entry).accuracy, abs=0.025)


@pytest.mark.parametrize("sampling", [{"kind": "halves"}, {"kind": "random", "size": 20}], ids=lambda s: s["kind"])
@pytest.mark.parametrize("model", ["linear", "cnn"])
@pytest.mark.slow
def test_a_release_is_a_replicas_training_on_a_secret_subset_plus_the_noise(model, sampling, released, monkeypatch):
    training = {"batch_size": 8, "pruning": {"amount": 0.3}}
    run = Run(tiny(model, {"augment": ["crop"]}, training, replicas={"count": 8, "sampling": sampling}))
    entry, draws = Privacy(protects="subset", budget=1e4), []
    uniform = SecretRandomness.uniform
    monkeypatch.setattr(SecretRandomness, "uniform", lambda *given: draws.append(uniform(*given)) or draws[-1])
    vector, mask = vector_of(released(run, entry)[0], run), run.replicas.mask
    clean = Plain(run).prune(0.3).train(fresh_subsets(run.spec.replicas, draws[0]), 0).vector()
    assert not vector[~mask].any()
    noise = (vector - clean)[mask] / np.sqrt(calibrate(run.ensemble, entry).noise.variances)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.3)


def test_secret_draws_have_the_right_distributions():
    assert stats.kstest(SecretRandomness().normal(50_000), "norm").pvalue > 1e-9
    halves = fresh_subsets(Replicas(), SecretRandomness().uniform(2000, 50)).membership(50)
    assert halves.mean(axis=0) == pytest.approx(np.full(50, 0.5), abs=0.08)
    assert halves.sum(axis=1).var() == pytest.approx(50 / 4, rel=0.25)  # a coin for each record, and no fixed size
    random = fresh_subsets(
        Replicas(sampling={"kind": "random", "size": 10}), SecretRandomness().uniform(2000, 50)
    ).membership(50)
    assert set(random.sum(axis=1)) == {10}
    assert random.mean(axis=0) == pytest.approx(np.full(50, 0.2), abs=0.07)


def test_a_replica_release_picks_any_replica(released):
    run = Run(tiny("linear"))
    picked = {np.linalg.norm(run.theta - vector_of(released(run, FAINT)[0], run), axis=1).argmin() for _ in range(32)}
    assert picked == {0, 1}


def test_nothing_outside_the_noised_directions_depends_on_the_replica():
    theta = np.random.default_rng(0).normal(size=(4, 50)).astype(np.float32)
    mechanism = calibrate(ensemble := BareEnsemble(theta), Privacy(protects="replica"))
    noise, offsets = mechanism.noise, theta - theta.mean(axis=0, dtype=np.float64)
    outputs = []
    for index in range(4):  # noise that takes each replica to the same point must give the same bytes
        wanted = noise.vectors((1 - noise.coordinates(offsets[[index]])) / np.sqrt(noise.variances))
        [output] = mechanism.sample(ReplicaSets(ensemble, np.array([index])), given_normal(lambda _, z=wanted: z))
        outputs.append(output.astype(np.float32))
    assert len({output.tobytes() for output in outputs}) == 1
    np.testing.assert_allclose(noise.uncovered(outputs[0] - theta.mean(axis=0)), 0, atol=1e-6)


BACKBONE = {"kind": "backbone", "model": "timm/resnet18.a1_in1k", "image_size": 16}
FITTED = [{"kind": "standardize"}, {"kind": "pca", "components": 9, "whiten": True}, {"kind": "quantize"}]
ON_IMAGES = [
    {"kind": "grayscale"},
    {"kind": "gaussian_noise", "std": 0.1},
    {"kind": "downsample"},
    {"kind": "quantize"},
]


@pytest.fixture
def colour(tmp_path):
    """Channels last, with text labels."""
    rng, y = np.random.default_rng(0), np.arange(240) % 3
    x = (rng.integers(0, 150, (240, 10, 12, 3)) + rng.integers(0, 100, (3, 10, 12, 3))[y]).astype(np.uint8)
    arrays = {"x_train": x[:200], "x_test": x[200:]} | {"y_train": np.array(list("cab"))[y[:200]]}
    (tmp_path / "colour.npz").write_bytes(npz(arrays | {"y_test": np.array(list("cab"))[y[200:]]}))
    return tmp_path / "colour.npz", x[200:]


@pytest.mark.parametrize(
    ("model", "transforms", "training"),
    [
        ("least_squares", [*FITTED, {"kind": "unit_norm", "scale": 3}], {}),
        ("linear", [{"kind": "grayscale"}, BACKBONE, {"kind": "standardize"}], {}),
        ("linear", [BACKBONE | {"model": "cnn", "pretrain": {"dataset": "digits", "size": 20, "epochs": 1}}], {}),
        ({"kind": "resnet8", "norm": "batch"}, ON_IMAGES, {}),
        ("resnet8", [], {"trainable": "head", "pruning": {"amount": 0.5, "when": "after"}}),
        ({"kind": "tree", "hierarchy": ["b", ["c", "a"]]}, [], {}),
        ({"kind": "timm", "name": "test_resnet.r160_in1k", "image_size": 16}, [], {}),
    ],
    ids=["fitted", "hub backbone", "own backbone", "batch norm", "frozen", "tree", "timm"],
)
@pytest.mark.slow
def test_a_loaded_release_predicts_from_raw_inputs_with_no_download(
    model, transforms, training, colour, released, monkeypatch
):
    monkeypatch.setattr(timm, "create_model", untrained(0))
    run = Run(tiny(model, {"dataset": colour[0], "transforms": transforms}, training))
    path, accuracy = released(run, FAINT)
    plain = Plain(run, {name[6:]: t for name, t in safetensors.numpy.load_file(path).items() if name[:6] == "model."})
    create = untrained(1)
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **o: not pretrained and create(name, False, **o))
    loaded = steadyfit.load_release(path)
    assert isinstance(loaded, torch.nn.Module)
    assert (loaded.labels, loaded.certificate.protects) == (("a", "b", "c"), "replica")
    assert accuracy_of(loaded, run.data.dataset.test) == accuracy

    expected = plain.module.eval()(plain.preprocessing(plain.inputs(run.data.test))).detach()
    order = run.data._row_numbers("test")
    np.testing.assert_allclose(loaded(colour[1][order]).detach(), expected, atol=2e-4, rtol=1e-3)


@pytest.mark.slow
def test_weights_that_layers_share_are_released_under_each_of_their_names(released):
    model = {"kind": "timm", "name": "coat_lite_tiny", "image_size": 32}
    replicas = {"count": 2, "sampling": {"kind": "random", "size": 3}}
    run = Run(tiny(model, {"test_size": 1}, {"epochs": 1, "trainable": ["cpe1"]}, replicas=replicas))
    assert (run.theta != run.replicas.initial).any(axis=1).all()  # whichever is released has moved
    path = released(run, FAINT)[0]
    loaded = torch.nn.utils.parameters_to_vector(steadyfit.load_release(path).model.module.cpe1.parameters())
    np.testing.assert_array_equal(loaded.detach(), vector_of(path, run))


def test_images_that_would_be_misread_are_refused(colour, released):
    model = steadyfit.load_release(released(Run(tiny("linear", {"dataset": colour[0]})), FAINT)[0])
    for wrong, words in [(colour[1] / 255, "from 0 to 255"), (colour[1].reshape(40, -1), "of shape")]:
        with pytest.raises(steadyfit.DataError, match=words):
            model(wrong)


def test_a_releases_batch_norm_has_statistics_of_the_public_rows_alone(released):
    run = Run(tiny({"kind": "resnet8", "norm": "batch"}))
    network = steadyfit.load_release(released(run, FAINT)[0]).model.module
    ours = {name: tensor.clone() for name, tensor in network.named_buffers() if "running" in name}
    plain = Plain(run)
    torch.optim.swa_utils.update_bn([plain.preprocessing(plain.inputs(run.data.public)).float()], network)
    for name, tensor in ours.items():
        torch.testing.assert_close(tensor, network.get_buffer(name), atol=1e-4, rtol=1e-3)


def test_the_file_names_neither_the_data_nor_the_seed(colour, released):
    pretrain = {"dataset": "digits", "size": 20, "epochs": 1}
    data = {"dataset": colour[0], "transforms": [BACKBONE | {"model": "cnn", "pretrain": pretrain}]}
    run = Run(tiny("linear", data, seed=8675309, name="patients"))
    content = released(run, FAINT)[0].read_bytes()
    hashes = [*run.data.fingerprint.split("+"), run.spec.data.transforms[0].pretrain.sha256]
    assert [word for word in [*hashes, "colour", "digits", "8675309", "patients"] if word.encode() in content] == []


def test_inputs_may_be_flat_or_lack_their_one_channel_and_a_wrong_shape_is_explained(released):
    run = Run(tiny("linear"))
    model, x = steadyfit.load_release(released(run, FAINT)[0]), run.data.dataset.test.x[:5]
    for same in (x[:, 0], x.reshape(5, 64).tolist(), torch.from_numpy(x)):
        assert torch.equal(model(same), model(x))
    for wrong in (x[0, 0], x[:, :, :7]):
        with pytest.raises(steadyfit.DataError, match=r"\[n, 1, 8, 8\]"):
            model(wrong)


def test_a_file_that_is_no_whole_release_is_refused(released, tmp_path):
    run = Run(tiny("linear"))
    path = released(run, FAINT)[0]
    with safetensors.safe_open(path, "numpy") as file:
        metadata, tensors = file.metadata(), safetensors.numpy.load_file(path)
    newer = {"steadyfit": json.dumps(json.loads(metadata["steadyfit"]) | {"format": 4})}
    for content, words in [
        (path.read_bytes()[:-5], "Download it again"),
        (run.replicas.to_bytes(), "not a whole steadyfit release"),
        (safetensors.numpy.save({"model.head.bias": tensors["model.head.bias"]}, metadata), "head.weight"),
        (safetensors.numpy.save(tensors, newer), "Upgrade steadyfit"),
    ]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(steadyfit.DataError, match=words):
            steadyfit.load_release(tmp_path / "bad")
    with pytest.raises(steadyfit.DataError, match="Check the path"):
        steadyfit.load_release(tmp_path / "missing")


def test_a_data_set_that_was_stored_with_many_rare_classes_is_not_released(released, tmp_path):
    y = np.arange(60) // 2
    (tmp_path / "prices.npz").write_bytes(
        npz({"x_train": np.eye(60), "y_train": y, "x_test": np.eye(60)[::4] * 2, "y_test": y[::4]})
    )
    read = {"columns": {"y": {"categories": list(range(30))}}}
    run = Run({"data": {"dataset": tmp_path / "prices.npz", "read": read}, "training": {"epochs": 1}})
    assert len(steadyfit.load_release(released(run, FAINT)[0]).labels) == 30
    unchecked = run.data.dataset.info.model_copy(update={"are_classes_checked": False})
    run.data.dataset = dataclasses.replace(run.data.dataset, info=unchecked)
    with pytest.raises(steadyfit.DataError, match=r"30 different values.*`task=regression`"):
        released(run, FAINT)
