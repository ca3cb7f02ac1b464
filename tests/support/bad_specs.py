"""Specs that must be refused: (the spec, the field at fault, words that the message must have)."""

import pytest


def digits(data=None, **sections):
    return {"data": {"dataset": "digits", **(data or {})}, **sections}


def sampled(privacy=None, count=16, **sampling):
    spec = digits(replicas={"count": count, "sampling": sampling})
    return spec if privacy is None else spec | {"privacy": [privacy]}


BACKBONE = {"kind": "backbone", "model": "timm/resnet18.a1_in1k"}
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
    (digits(model={"kind": "resnet20"}), "model.kind", "'linear'"),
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
]
BAD_SPECS = [pytest.param(*case, id=case[1] or "root") for case in _CASES]
