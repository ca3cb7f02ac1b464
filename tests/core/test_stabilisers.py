"""Pretraining, freezing, pruning, restarts and resuming, for linear models and networks alike."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import steadyfit
from steadyfit.base.devices import choose_device
from steadyfit.base.random_streams import stream
from steadyfit.mechanisms.privatize import privatize
from steadyfit.spec.privacy import Privacy
from steadyfit.stability.checkpoint import Checkpoint
from steadyfit.stability.sampling import draw_subsets
from steadyfit.training import pretraining, stacked
from steadyfit.training.learner import Learner
from steadyfit.training.module import ModuleEngine
from steadyfit.training.scoring import Scorer
from steadyfit.training.stacked import StackedEngine
from steadyfit.training.subsets import Subsets
from steadyfit.transforms.features import FeatureExtractor
from tests.support.data import blobs, npz
from tests.support.reference import plan, predict, train_linear
from tests.support.runs import Plain, Run, prepared, tiny

pytestmark = pytest.mark.usefixtures("smooth_activations")

BATCH_NORM = {"kind": "resnet8", "norm": "batch", "norm_batch": 16}
PRETRAIN = {"epochs": 2, "learning_rate": 0.02, "batch_size": 15}
MOVING = {"weight_decay": 0.1, "batch_size": 8}
NOISE = {"protects": "replica", "shape": "isotropic", "budget": 200}


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADYFIT_HOME", str(tmp_path / "home"))


@pytest.fixture
def scored(monkeypatch):
    """Each model that is scored, in order."""
    vectors, scores = [], Scorer.scores
    monkeypatch.setattr(
        Scorer,
        "scores",
        lambda self, v, *rest, **more: vectors.extend(v.cpu().numpy()) or scores(self, v, *rest, **more),
    )
    return vectors


@pytest.mark.parametrize(
    "model", ["linear", BATCH_NORM, BATCH_NORM | {"norm": "frozen"}], ids=["linear", "batch", "frozen"]
)
@pytest.mark.slow
def test_pretraining_is_sgd_on_the_public_rows_and_the_start_of_every_replica(model):
    run = Run(tiny(model, {"augment": ["crop"]}, pretrain=PRETRAIN))
    everything = Subsets(np.arange(30)[None], np.ones((1, 30), dtype=bool))
    plain = Plain(run, live_norm=model != "linear").train(everything, 0, run.data.public, run.spec.pretrain)
    for name, tensor in plain.module.state_dict().items():
        if "num_batches" not in name:
            np.testing.assert_allclose(run.replicas.start[name], tensor, atol=2e-4, rtol=1e-3)
    assert np.abs(run.replicas.initial - Plain(run).vector()).max() > 0.005
    run.assert_matches(run.plain_replicas(start=run.replicas.start))


def test_pretraining_runs_once_and_owes_nothing_to_the_pool(tmp_path, monkeypatch):
    engines = []
    monkeypatch.setattr(pretraining, "ModuleEngine", lambda *given: engines.append(1) or ModuleEngine(*given))
    arrays = blobs() | {"x_public": blobs(seed=1)["x_train"], "y_public": blobs(seed=1)["y_train"]}

    def start(changes=None, pretrain=PRETRAIN, **sections):
        (tmp_path / "mine.npz").write_bytes(npz(arrays | (changes or {})))
        data = {"dataset": tmp_path / "mine.npz", "public_size": 0}
        return Run(tiny("linear", data, pretrain=pretrain, **sections)).replicas.initial.tobytes()

    first = start()
    assert (start(training={"epochs": 1}), len(engines)) == (first, 1)
    assert start({"x_train": -arrays["x_train"]}) == first  # another data set, with a cache of its own
    others = [start({"x_public": -arrays["x_public"]}), start(pretrain=PRETRAIN | {"epochs": 1}), start(seed=1)]
    assert (len({first, *others}), len(engines)) == (4, 5)


@pytest.mark.slow
def test_pretraining_that_was_stopped_goes_on_to_the_same_start(tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "_SECONDS_BETWEEN_SAVES", 0)
    fields, seen = tiny(BATCH_NORM, pretrain=PRETRAIN | {"epochs": 4}), []

    def stop_once_after_epoch_2(progress):
        seen.append(progress.done)
        if seen == [0, 1, 2]:
            raise KeyboardInterrupt

    spec, data = prepared(fields)
    data.on_progress = stop_once_after_epoch_2
    with pytest.raises(KeyboardInterrupt):
        Learner.start(spec, data)
    resumed = Learner.start(spec, data).model.network.tensors()
    assert (seen, len(list(tmp_path.glob("home/cache/*/pretrained/*")))) == ([0, 1, 2, 2, 3, 4], 1)
    monkeypatch.setenv("STEADYFIT_HOME", str(tmp_path / "another"))
    np.testing.assert_equal(resumed, Learner.start(*prepared(fields)).model.network.tensors())


def test_public_rows_are_disjoint_from_the_pool_and_the_validation_rows():
    _, data = prepared(tiny(data={"public_size": 700, "validation_size": 38, "pool_size": None}))
    rows = [row.tobytes() for part in (data.public, data.pool, data.validation) for row in part.x]
    assert sorted(rows) == sorted(row.tobytes() for row in data.dataset.train.x)


@pytest.mark.slow
def test_pretraining_that_overflows_names_its_own_rate():
    with pytest.raises(steadyfit.DivergedError, match=r"Lower pretrain\.learning_rate \(now 1e\+38\)"):
        steadyfit.run(tiny("linear", pretrain={"learning_rate": 1e38}))


@pytest.mark.parametrize(
    ("trainable", "augment", "engine"),
    [("head", [], StackedEngine), ("head", ["flip"], ModuleEngine), (["stage3", "head"], [], ModuleEngine)],
)
@pytest.mark.slow
def test_frozen_layers_stay_as_they_start_to_the_bit(trainable, augment, engine):
    run = Run(tiny(BATCH_NORM, {"augment": augment}, MOVING | {"trainable": trainable}, pretrain=PRETRAIN))
    layers = ["head"] if trainable == "head" else trainable
    run.assert_matches(run.plain_replicas(start=run.replicas.start, layers=layers))
    assert type(Learner.start(run.spec, run.data).engine(run.subsets)) is engine

    # `start` is read from the module that did the training, after it.
    pretrained = Learner.start(run.spec, run.data).model.network.tensors()
    assert {name: tensor.tobytes() for name, tensor in run.replicas.start.items()} == {
        name: tensor.tobytes() for name, tensor in pretrained.items()
    }
    assert pretrained["stem.norm.running_mean"].any()
    assert {name.partition(".")[0] for name in [*run.replicas.layout, *run.replicas.statistics]} == set(layers)


@pytest.mark.parametrize(
    "model", ["resnet8", {"kind": "timm", "name": "test_vit", "image_size": 32}], ids=["own", "timm"]
)
@pytest.mark.slow
def test_a_frozen_body_sees_each_image_once(model, monkeypatch):
    passes, compute = [], FeatureExtractor._compute
    monkeypatch.setattr(FeatureExtractor, "_compute", lambda self, x: passes.append(len(x)) or compute(self, x))
    run = Run(tiny(model, training={"trainable": "head", "epochs": 5}))
    private = privatize(run.ensemble, Privacy(**NOISE))
    assert sum(passes) == 2 * 128  # a block of training rows, and one of test rows
    plain = run.plain_replicas(layers=["head"])
    run.assert_matches(plain)
    assert private.clean_accuracy == pytest.approx(np.mean([model.accuracy(run.data.test) for model in plain]))


@pytest.mark.slow
def test_a_trees_layers_are_named_in_one_node_or_in_all():
    def layout(*layers):
        return list(Run(tiny({"kind": "tree", "levels": 2}, {"pool_size": 4}, {"trainable": layers})).replicas.layout)

    assert layout("node1.head") == ["node1.head.weight", "node1.head.bias"]
    assert layout("head.bias", "node2.stem.conv") == [
        *(f"node{number}.head.bias" for number in (0, 1)),
        "node2.stem.conv.weight",
        "node2.head.bias",
    ]


def test_an_unknown_layer_is_refused_before_any_pretraining(tmp_path):
    words = r"trainable\.1: .* 'stage4'.* Did you mean 'stage\d'\? Name one of stem, stage1, stage2, stage3, head"
    with pytest.raises(steadyfit.SpecError, match=words):
        steadyfit.run(tiny("resnet8", training={"trainable": ["head", "stage4"]}, pretrain=PRETRAIN))
    assert not list(tmp_path.glob("home/cache/*/pretrained/*"))


@pytest.mark.parametrize(
    "clipping",
    [
        None,
        {"kind": "batch"},
        {"kind": "sample"},
        {"kind": "group", "group_size": 2},
        {"kind": "group", "group_size": 3},
    ],
    ids=["unclipped", "batch", "sample", "small groups", "large groups"],
)
@pytest.mark.parametrize(("model", "sampling"), [("linear", "halves"), ("linear", "random"), ("cnn", "halves")])
@pytest.mark.slow
def test_pruning_before_matches_torch_and_keeps_exact_zeros(model, sampling, clipping, monkeypatch):
    monkeypatch.setattr(stacked, "SMALL_GROUP", 4 if sampling == "halves" else 2)
    training = MOVING | {"pruning": {"amount": 0.4}, "clipping": clipping and clipping | {"max_norm": 0.7}}
    replicas = {"count": 2, "sampling": {"kind": "random", "size": 19} if sampling == "random" else {"kind": "halves"}}
    run = Run(tiny(model, training=training, replicas=replicas))
    plain = [Plain(run).prune(0.4).train(run.subsets, replica) for replica in range(2)]
    run.assert_matches(plain)
    pruned = ~run.replicas.mask
    np.testing.assert_array_equal(pruned, (Plain(run).prune(0.4).vector() == 0) & (Plain(run).vector() != 0))
    assert pruned.mean() == pytest.approx(0.4, abs=0.01)
    assert not run.theta[:, pruned].any()


def test_two_classes_are_pruned_each_by_its_own_mask(tmp_path):
    (path := tmp_path / "blobs.npz").write_bytes(npz(blobs(70, 6, 2)))
    run = Run(tiny("linear", {"dataset": path, "test_size": None}, {"pruning": {"amount": 0.4}}))
    assert (run.replicas.mask[:6] != run.replicas.mask[6:12]).any()
    run.assert_matches([Plain(run).prune(0.4).train(run.subsets, replica) for replica in range(2)])


def test_pruning_nothing_is_a_control_with_the_same_start():
    none, some = (Run(tiny("linear", training={"pruning": {"amount": amount}})).replicas for amount in (0, 0.3))
    np.testing.assert_array_equal(none.initial * some.mask, some.initial)


@pytest.mark.slow
def test_pruning_leaves_a_head_to_learn_with_or_is_refused():
    mixer = {"kind": "timm", "name": "mixer_s32_224", "image_size": 32}  # its own head starts at zero
    spec, data = prepared(tiny(mixer, training={"pruning": {"amount": 0.3}, "trainable": "head"}))
    assert Learner.start(spec, data).mask[:-10].view(10, -1).any(dim=1).all()
    with pytest.raises(steadyfit.SpecError, match=r"pruning\.amount: This would remove all of head\.weight"):
        steadyfit.run(tiny(training={"pruning": {"amount": 0.999}}))


@pytest.mark.slow
def test_pruning_before_follows_the_pretraining():
    run = Run(tiny("linear", training={"pruning": {"amount": 0.5}}, pretrain=PRETRAIN))
    unpruned = Run(tiny("linear", pretrain=PRETRAIN)).replicas
    np.testing.assert_array_equal(run.replicas.initial, Plain(run, unpruned.start).prune(0.5).vector())


@pytest.mark.parametrize("model", ["linear", "least_squares", "cnn"])
@pytest.mark.slow
def test_pruning_after_gives_each_replica_its_own_mask_and_noise_everywhere(model, scored):
    data = {"transforms": [{"kind": "gaussian_noise", "std": 0.1}]}  # so that no two weights are equal
    unpruned = Run(tiny(model, data))
    run = Run(tiny(model, data, {"pruning": {"amount": 0.3, "when": "after"}}))
    for ours, vector in zip(run.theta, unpruned.theta, strict=True):
        plain = Plain(run)
        torch.nn.utils.vector_to_parameters(torch.tensor(vector).double(), plain.module.parameters())
        np.testing.assert_array_equal(ours, plain.prune(0.3).vector())
    assert ((run.theta[0] == 0) != (run.theta[1] == 0)).any()
    assert run.curve[:-1] == unpruned.curve[:-1]
    assert run.curve[-1].deviation == pytest.approx(np.linalg.norm(run.theta[0] - run.theta[1]) / 2)

    scored.clear()
    privatize(run.ensemble, Privacy(**NOISE, draws=1))
    assert scored[0].all()


@pytest.mark.parametrize("shape", ["isotropic", "diagonal", "eigen"])
@pytest.mark.parametrize("model", ["linear", "cnn"])
def test_pruned_weights_get_no_noise(model, shape, scored):
    run = Run(tiny(model, training={"pruning": {"amount": 0.5}}))
    scored.clear()
    private = privatize(run.ensemble, Privacy(protects="replica", shape=shape, budget=1, draws=2))
    noise, mask = np.stack(scored[:2]) - run.theta, run.replicas.mask
    assert not noise[:, ~mask].any()
    assert (noise[:, mask] != 0).mean() > 0.4
    if shape == "isotropic":
        assert private.noise_norm**2 == pytest.approx(run.theta.var(axis=0).sum() / 2 * mask.sum(), rel=1e-4)


@pytest.mark.parametrize(("resample", "noise"), [(False, None), (True, None), (True, NOISE)])
def test_restarts_match_a_plain_loop(resample, noise):
    restarts = {"every": 2, "resample": resample, "noise": noise}
    fields = tiny(
        "linear", training=MOVING | {"epochs": 5, "measure_every": 3, "restarts": restarts}, replicas={"count": 4}
    )
    run, result = Run(fields), steadyfit.run(fields)
    sgd, pool, start, deviations = run.spec.training, run.data.flat(run.data.pool), None, []
    for number, epochs in enumerate([[1, 2], [3, 4], [5]]):
        subsets = draw_subsets(run.spec.replicas, 36, 0, number if resample else 0)
        theta = np.stack(
            [train_linear(pool.x, pool.y, 10, sgd, plan(subsets, r, sgd, 0, epochs), start) for r in range(4)]
        )
        deviations.append(np.linalg.norm(theta - theta.mean(axis=0), axis=1).mean())
        spread = np.sqrt(theta.var(axis=0).sum() / (2 * NOISE["budget"])) if noise else 0
        start = theta[0] + spread * stream(0, "restart noise", number + 1).standard_normal(650)

    np.testing.assert_allclose(run.theta, theta, atol=1e-6)
    np.testing.assert_array_equal(run.replicas.membership[:, run.data.pool_rows], subsets.membership(36))
    assert [(point.epoch, point.round) for point in result.curves] == [(0, 0), (2, 0), (3, 1), (4, 1), (5, 2)]
    assert result.round_deviations == pytest.approx(deviations, rel=1e-5)
    assert result.summary.total_deviation == pytest.approx(sum(deviations), rel=1e-5)
    assert len(result.privatizations) == bool(noise)
    for private in result.privatizations:
        assert (private.budget, private.membership_bound) == (600, None)
        assert private.noise_norm == pytest.approx(spread * np.sqrt(650), rel=1e-5)
        assert "each of 3 rounds, and the budget of 600 nats is their sum" in private.guarantee
        assert "guess" not in private.guarantee


@pytest.mark.slow
def test_a_restart_copies_replica_0_of_a_network_whole_and_clears_momentum():
    before = Run(tiny(BATCH_NORM, training={"epochs": 1})).replicas
    state = Run(tiny(BATCH_NORM, training={"restarts": {"every": 1}})).checkpoints[1].state
    np.testing.assert_array_equal(state.weights.cpu(), before.parameters[[0, 0]])
    np.testing.assert_array_equal(
        state.statistics["stem.norm.running_var"].cpu(), before.statistics["stem.norm.running_var"][[0, 0]]
    )
    assert not state.velocity.any()


@pytest.mark.parametrize(
    ("model", "augment"), [("linear", []), (BATCH_NORM, ["crop", "rand_augment"])], ids=["stacked", "module"]
)
@pytest.mark.slow
def test_a_run_stopped_and_resumed_at_any_epoch_equals_one_that_was_not(model, augment):
    training = MOVING | {"epochs": 4, "pruning": {"amount": 0.3}, "restarts": {"every": 2, "noise": NOISE}}
    fields = tiny(model, {"augment": augment}, training, pretrain=PRETRAIN)
    whole = Run(fields)
    assert [checkpoint.state.epoch for checkpoint in whole.checkpoints] == [0, 1, 2, 3]
    for checkpoint in whole.checkpoints:
        resumed = Run(fields, Checkpoint.from_bytes(checkpoint.to_bytes(), choose_device()))
        assert resumed.curve == whole.curve[checkpoint.state.epoch + 1 :]
        assert resumed.theta.tobytes() == whole.theta.tobytes()
        assert not resumed.theta[:, ~whole.replicas.mask].any()


def test_a_checkpoint_of_another_run_is_not_used():
    other = Run(tiny("linear", seed=1)).checkpoints[-1]
    assert Run(tiny("linear"), other).curve == Run(tiny("linear")).curve


@pytest.mark.slow
def test_privatized_accuracy_uses_statistics_of_the_public_rows_alone(scored):
    training = {"epochs": 3, "batch_size": 30, "learning_rate": 0.05}
    run = Run(tiny(BATCH_NORM | {"norm_batch": 30}, {"public_size": 60, "pool_size": 200, "test_size": 200}, training))
    scored.clear()
    private = privatize(run.ensemble, Privacy(**NOISE | {"budget": 2000}, draws=2))
    accuracies = []
    for vector in scored:
        plain = Plain(run)
        torch.nn.utils.vector_to_parameters(torch.tensor(vector).double(), plain.module.parameters())
        torch.optim.swa_utils.update_bn(plain.preprocessing(plain.inputs(run.data.public)).split(30), plain.module)
        plain.module.eval()
        accuracies.append(plain.accuracy(run.data.test))
    assert (private.accuracy, private.clean_accuracy) == pytest.approx(
        (np.mean(accuracies[:2]), np.mean(accuracies[2:]))
    )
    assert private.clean_accuracy != run.curve[-1].accuracy
    assert "recomputed on the public rows" in private.guarantee


@pytest.mark.parametrize("ridge", [0, 0.05])
@pytest.mark.parametrize("pool_size", [40, 1400])
def test_least_squares_is_the_ridge_fit_to_one_hot_labels(ridge, pool_size):
    run = Run(tiny("least_squares", {"pool_size": pool_size}, {"weight_decay": ridge, "epochs": 9}))
    pool, losses = run.data.flat(run.data.pool), []
    for ours, members in zip(run.theta, run.subsets.membership(pool_size), strict=True):
        x, targets = np.c_[pool.x[members], np.ones(members.sum())], np.eye(10)[pool.y[members]]
        if ridge:
            fit = Ridge(ridge * len(x), fit_intercept=False).fit(x, targets).coef_
        else:
            fit = np.linalg.lstsq(x, targets, rcond=1e-6)[0].T
        np.testing.assert_allclose(ours, np.r_[fit[:, :-1].ravel(), fit[:, -1]], atol=1e-5)
        losses.append(np.square(predict(ours, pool.x[members], 10) - targets).sum(axis=1).mean() / 2)
    assert [(point.epoch, point.train_loss) for point in run.curve] == [
        (0, 0.5),
        (1, pytest.approx(np.mean(losses), abs=1e-9)),
    ]


def test_least_squares_keeps_a_feature_in_small_units(tmp_path):
    def accuracy(units):
        arrays = blobs()
        scaled = {name: arrays[name] * np.float32(units) for name in ("x_train", "x_test")}
        (tmp_path / "mine.npz").write_bytes(npz(arrays | scaled))
        return steadyfit.run(tiny("least_squares", {"dataset": tmp_path / "mine.npz"})).summary.accuracy

    assert accuracy([1e6, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4]) == accuracy(1) > 0.8
