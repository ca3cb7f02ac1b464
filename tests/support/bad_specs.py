"""Specs that must be refused: (the spec, the field at fault, words that the message must have)."""

import pytest


def digits(data=None, **sections):
    return {"data": {"dataset": "digits", **(data or {})}, **sections}


def sampled(privacy=None, count=16, **sampling):
    spec = digits(replicas={"count": count, "sampling": sampling})
    return spec if privacy is None else spec | {"privacy": [privacy]}


BACKBONE = {"kind": "backbone", "model": "timm/resnet18.a1_in1k"}
LIVE = {"kind": "resnet8", "norm": "batch"}
PER_SAMPLE = {"clipping": {"kind": "sample", "max_norm": 1}}


def transformed(*transforms, public_size=0, **sections):
    return digits({"transforms": list(transforms), "public_size": public_size}, **sections)


def trained_on(**pretrain):
    return transformed({"kind": "backbone", "model": "resnet8", "pretrain": pretrain})


def tree(hierarchy, levels=4):
    return digits(model={"kind": "tree", "levels": levels, "hierarchy": hierarchy})


def restarted(**restarts):
    return digits(training={"restarts": {"every": 5, **restarts}})


def solved(**sections):
    return digits(model={"kind": "least_squares"}, **sections)


_CASES = [
    ({}, "data", "required"),
    ([], "", "mapping"),
    (digits(traning={}), "traning", "Did you mean 'training'?"),
    (digits(training={"epocs": 3}), "training.epocs", "Did you mean 'epochs'?"),
    (digits(training={"{x}": 3}), "training.{x}", "learning_rate"),
    (digits(training=None), "training", "mapping"),
    (digits(training={"learning_rate": float("nan")}), "training.learning_rate", "finite"),
    (digits(training={"weight_decay": float("inf")}), "training.weight_decay", "finite"),
    (digits(training={"learning_rate": 0}), "training.learning_rate", "greater than 0"),
    (digits(training={"learning_rate": "1e-3"}), "training.learning_rate", "without quotes"),
    (digits(training={"momentum": 1}), "training.momentum", "less than 1"),
    (digits(training={"epochs": True}), "training.epochs", "whole number"),
    (digits(training={"epochs": 2.5}), "training.epochs", "whole number"),
    (digits(training={"epochs": 2**31}), "training.epochs", "1000000"),
    (digits(training={"nesterov": "yes"}), "training.nesterov", "true or false"),
    (digits(training={"clipping": {"kind": "group", "max_norm": 1}}), "training.clipping.group_size", "required"),
    (digits(training={"clipping": {"kind": "sample", "max_norm": -1}}), "training.clipping.max_norm", "than 0"),
    (digits(training={"clipping": {"max_norm": 1}}), "training.clipping.kind", "`kind`"),
    (digits(training={"clipping": "none"}), "training.clipping", "write null"),
    (digits(training={"batch_size": "None"}), "training.batch_size", "write null"),
    (digits({"validation_size": 0.1}), "data.validation_size", "not a fraction"),
    (digits(model={"kind": "resnet21"}), "model.kind", "Did you mean 'resnet20'?"),
    (digits(name="a\0b"), "name", "control characters"),
    (digits(name="\ud800"), "name", "unicode"),
    (digits(seed=-1), "seed", "greater than or equal to 0"),
    (digits(replicas={"count": 1}), "replicas.count", "at least 2"),
    (digits(replicas={"count": 9}), "replicas.count", "Use 10"),
    (digits(replicas={"sampling": "halves"}), "replicas.sampling", "{kind: ...}"),
    (sampled(kind="halfs"), "replicas.sampling.kind", "Did you mean 'halves'?"),
    (sampled(kind="halves", size=3), "replicas.sampling.size", "Unknown field"),
    (sampled(kind="random"), "replicas.sampling.size", "required"),
    (sampled(kind="random", size=1439), "replicas.sampling.size", "at most 1438"),
    (sampled(kind="identical", size=101) | digits({"pool_size": 100}), "replicas.sampling.size", "at most 100"),
    (sampled(kind="removal", size=10, removed=10), "replicas.sampling.removed", "fewer than 10"),
    (digits({"dataset": "cifar-10"}), "data.dataset", "Did you mean 'cifar10'?"),
    (digits({"dataset": "a\0b.npz"}), "data.dataset", "no data set"),
    (digits({"sha256": "0" * 64}), "data.sha256", "remove `sha256`"),
    (digits({"public_size": 1000, "validation_size": 438}), "data.public_size", "No rows are left"),
    (digits({"public_size": 400, "pool_size": 1100}), "data.pool_size", "at most 1038"),
    (digits({"test_size": 360}), "data.test_size", "at most 359"),
    (digits({"transforms": [BACKBONE, BACKBONE]}), "data.transforms.1", "one backbone"),
    (digits({"transforms": [BACKBONE | {"model": "local-dir:weights"}]}), "data.transforms.0.model", "timm's own"),
    (digits(privacy={"budget": 1}), "privacy", "list"),
    (digits(privacy=[{"budget": 0}]), "privacy.0.budget", "greater than 0"),
    (digits(privacy=[{"budget": 1e-320}]), "privacy.0.budget", "1e-30"),
    (digits(privacy=[{"protects": "person"}]), "privacy.0.protects", "'record'"),
    (digits(privacy=[{}, {"shape": "eigen"}]), "privacy.1.shape", "Use `isotropic` or `diagonal`"),
    (sampled({"protects": "record"}, kind="random", size=9), "privacy.0.protects", "set to `halves`"),
    (sampled({"protects": "subset"}, kind="removal", removed=1), "privacy.0.protects", "`halves` or `random`"),
    (sampled({"protects": "replica"}, kind="identical"), "privacy.0.protects", "cannot be privatized"),
    (sampled({}, count=6, kind="halves"), "privacy.0.protects", "at least 8 replicas"),
    (sampled({"shape": "diagonal"}, count=14, kind="halves"), "privacy.0.shape", "at least 16 replicas"),
    (digits(privacy=[{"shape": "feature"}]), "privacy.0.shape", "Set data.public_size"),
    (digits(privacy=[{"shape": "feature"}], model={"kind": "cnn"}), "privacy.0.shape", "for a linear model"),
    (digits(privacy=[{"shape": "feature", "protects": "replica"}]), "privacy.0.shape", "`record` and `subset`"),
    (digits({"public_size": 9}, privacy=[{"shape": "feature"}], replicas={"count": 8}), "privacy.0.shape", "least 16"),
    (transformed({"kind": "pac"}), "data.transforms.0.kind", "Did you mean 'pca'?"),
    (transformed({"kind": "pca", "components": 0}), "data.transforms.0.components", "greater than or equal to 1"),
    (transformed({"kind": "standardize"}), "data.transforms.0", "Set data.public_size"),
    (transformed({"kind": "unit_norm"}, {"kind": "quantize"}), "data.transforms.1", "Set data.public_size"),
    (transformed({"kind": "pca", "components": 65}, public_size=99), "data.transforms.0.components", "at most 64"),
    (transformed({"kind": "pca", "components": 9}, public_size=9), "data.transforms.0.components", "only 8"),
    (transformed({"kind": "downsample"}, {"kind": "downsample", "factor": 5}), "data.transforms.1.factor", "most 4"),
    (transformed({"kind": "unit_norm"}, {"kind": "grayscale"}), "data.transforms.1", "Put it before"),
    (transformed(BACKBONE | {"model": "resnet20"}), "data.transforms.0.model", "Add `weights` or `pretrain`"),
    (transformed(BACKBONE | {"weights": "../a.safetensors"}), "data.transforms.0.weights", "no folder"),
    (transformed(BACKBONE | {"weights": "model.pt"}), "data.transforms.0.weights", "ends in .safetensors"),
    (trained_on(dataset="digits"), "data.transforms.0.pretrain.dataset", "the private data set"),
    (trained_on(dataset="cifar-100"), "data.transforms.0.pretrain.dataset", "Did you mean 'cifar100'?"),
    (trained_on(dataset="cifar100", size=50_001), "data.transforms.0.pretrain.size", "only 50000"),
    (trained_on(dataset="cifar100", **PER_SAMPLE), "data.transforms.0.pretrain.clipping", "BatchNorm"),
    (transformed(BACKBONE, model={"kind": "resnet20"}), "model.kind", "the transforms give features"),
    (digits({"augment": ["crops"]}), "data.augment.0", "Did you mean 'crop'?"),
    (digits({"augment": ["crop", "crop"]}), "data.augment", "once"),
    (digits({"augment_copies": 10}), "data.augment_copies", "Set data.augment"),
    (digits(model={"kind": "linear", "norm": "batch"}), "model.norm", "Unknown field"),
    (digits(model={"kind": "timm", "name": "hf-hub:some/one"}), "model.name", "timm's own"),
    (digits({"public_size": 9}, model=LIVE, training=PER_SAMPLE), "training.clipping", "`group` or `frozen`"),
    (digits({"public_size": 9}, model=LIVE, pretrain=PER_SAMPLE), "pretrain.clipping", "model.norm to `group`"),
    (digits(model=LIVE), "privacy.0", "Set data.public_size"),
    (digits(pretrain={"epochs": 3}), "pretrain", "Set data.public_size"),
    (tree([[0, 1, 2, 3], [4, 5, 6, 8]]), "model.hierarchy", "misses these classes: 7, 9"),
    (tree([[0, 1, 2, 3, 4], [4, 5, 6, 7, 8, 9]]), "model.hierarchy", "several places: 4"),
    (tree([[0, 1, 2, 3, 4], [5, 6, 7, 8, "cat"]]), "model.hierarchy", "no class 'cat'"),
    (tree([[0, 1, 2, [3, 4]], [5, 6, 7, 8, 9]], levels=2), "model.hierarchy", "`levels: 4`"),
    (tree([[0], [1, 2]]), "model.hierarchy", "two or more"),
    (tree([0, [1, [2, [3, [4, 5]]]]]), "model.hierarchy", "at most 4 deep"),
    (tree([0, None]), "model.hierarchy", "by its label or its number"),
    (digits(training={"trainable": []}), "training.trainable", "one or more"),
    (digits(training={"trainable": "stage3"}), "training.trainable", "a list"),
    (digits(training={"trainable": ["stage3"]}), "training.trainable", "only layer is `head`"),
    (digits(training={"pruning": {"amount": 30}}), "training.pruning.amount", "less than 1"),
    (restarted(every=50), "training.restarts.every", "no restart"),
    (restarted(resample=False, noise={}), "training.restarts.resample", "freshly drawn"),
    (restarted(noise={"shape": "eigen"}), "training.restarts.noise.shape", "`isotropic`"),
    (restarted() | {"privacy": [{}]}, "privacy.0", "Set training.restarts.noise"),
    (solved(training=PER_SAMPLE), "training.clipping", "closed form"),
    (solved(training={"pruning": {"amount": 0.1}}), "training.pruning.when", "Prune `after`"),
]
BAD_SPECS = [pytest.param(*case, id=case[1] or "root") for case in _CASES]
