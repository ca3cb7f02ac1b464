from pathlib import Path

import numpy as np
import pytest

import steadyfit
from steadyfit.data.catalog import BUILTIN
from steadyfit.spec.files import parse_spec
from steadyfit.spec.hierarchy import hierarchy_faults, leaves, numbered
from steadyfit.spec.resolve import resolve
from tests.support.bad_specs import BACKBONE, BAD_SPECS, digits, sampled


def resolved(fields, **facts):
    return resolve(parse_spec(fields), lambda name: BUILTIN[name].model_copy(update=facts))


def test_every_default_is_filled_in():
    assert resolved(digits()).model_dump(mode="json") == {
        "name": None,
        "seed": 0,
        "data": {
            "dataset": "digits",
            "sha256": BUILTIN["digits"].sha256,
            "public_size": 0,
            "validation_size": 0,
            "pool_size": None,
            "test_size": None,
            "transforms": [],
            "augment": [],
            "augment_copies": 1,
        },
        "model": {"kind": "linear"},
        "pretrain": None,
        "replicas": {"count": 16, "sampling": {"kind": "halves"}},
        "training": {
            "epochs": 50,
            "learning_rate": 0.1,
            "momentum": 0.9,
            "nesterov": True,
            "weight_decay": 0.0,
            "batch_size": None,
            "clipping": None,
            "pruning": None,
            "trainable": "all",
            "restarts": None,
            "measure_every": 1,
        },
        "privacy": [{"protects": "record", "budget": 0.0078125, "shape": "isotropic", "draws": 32}],
    }


@pytest.mark.parametrize(
    "fields",
    [
        sampled(kind="removal", removed=3),
        digits(model={"kind": "least_squares"}),
        digits({"public_size": 9}, model={"kind": "tree"}, pretrain={}, training={"trainable": ["head"]}),
        digits(model={"kind": "timm", "name": "resnet18.a1_in1k"}, training={"restarts": {"every": 2, "noise": {}}}),
        digits({"transforms": [{"kind": "backbone", "model": "resnet8", "pretrain": {"dataset": "cifar100"}}]}),
    ],
)
def test_a_stored_spec_resolves_to_itself(fields):
    stored = resolved(fields)
    assert resolved(stored.model_dump(mode="json")) == stored


@pytest.mark.parametrize(
    ("fields", "rate"),
    [
        (digits({"dataset": "cifar10"}), 0.01),
        (digits({"dataset": "cifar100"}), 0.01),
        (digits({"dataset": "cifar10", "transforms": [BACKBONE]}), 0.1),
        (digits({"dataset": "cifar10", "transforms": [{"kind": "grayscale"}]}), 0.01),
        (digits({"dataset": "cifar10"}, model={"kind": "resnet20"}), 0.1),
        (digits({"dataset": "cifar10"}, training={"learning_rate": 0.1}), 0.1),
    ],
)
def test_raw_cifar_pixels_get_a_lower_default_rate(fields, rate):
    assert resolved(fields).training.learning_rate == rate


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (sampled(count=8, kind="halves"), [("record", "isotropic")]),
        (sampled(count=6, kind="halves"), [("replica", "eigen")]),
        (sampled(kind="random", size=5), [("replica", "eigen")]),
        (sampled(kind="removal", removed=5), [("replica", "eigen")]),
        (sampled(kind="identical"), []),
        (digits(privacy=[]), []),
        (digits(privacy=[{"protects": "subset"}]), [("subset", "isotropic")]),
    ],
)
def test_the_default_privacy_is_what_the_replicas_support(fields, expected):
    assert [(entry.protects, entry.shape) for entry in resolved(fields).privacy] == expected


@pytest.mark.parametrize(("fields", "loc", "words"), BAD_SPECS)
def test_a_bad_spec_is_refused_with_its_field_and_remedy(fields, loc, words):
    with pytest.raises(steadyfit.SpecError) as refusal:
        steadyfit.run(fields)
    [error] = refusal.value.errors
    assert ".".join(map(str, error.loc)) == loc
    assert words in error.msg


def test_all_faults_are_reported_together():
    with pytest.raises(steadyfit.SpecError) as refusal:
        parse_spec(digits(sede=1, replicas={"count": 0}, training={"epochs": 0}))
    assert {error.loc for error in refusal.value.errors} == {("sede",), ("replicas", "count"), ("training", "epochs")}


def test_a_spec_that_was_edited_by_copying_is_checked_again():
    spec = parse_spec(digits())
    for update, field in [({"weight_decy": 0.5}, "weight_decy"), ({"learning_rate": -0.1}, "learning_rate")]:
        with pytest.raises(steadyfit.SpecError, match=f"training.{field}"):
            steadyfit.run(spec.model_copy(update={"training": spec.training.model_copy(update=update)}))
    assert parse_spec(spec.model_copy(update={"training": {"epochs": 2}})).training.epochs == 2


def test_numpy_numbers_and_paths_are_taken_as_they_are_meant():
    spec = parse_spec(digits({"dataset": Path("a.npz")}, seed=np.int64(3), training={"momentum": np.float32(0.5)}))
    assert spec == parse_spec(digits({"dataset": "a.npz"}, seed=3, training={"momentum": 0.5}))


@pytest.mark.parametrize(
    "fields", [digits({"transforms": [BACKBONE]}), digits({"augment": ["flip"]}), digits(model={"kind": "cnn"})]
)
def test_what_takes_images_is_refused_on_a_table(fields):
    with pytest.raises(steadyfit.SpecError, match=r"holds features.* uint8"):
        resolved(fields, pixels=None, shape=(64,))


@pytest.mark.parametrize(
    ("name", "pretrained", "norm"), [("resnet18", False, "group"), ("timm/resnet18.a1_in1k", True, "frozen")]
)
def test_a_timm_name_with_a_tag_means_its_weights_and_their_statistics(name, pretrained, norm):
    model = resolved(digits(model={"kind": "timm", "name": name})).model
    assert (model.pretrained, model.norm) == (pretrained, norm)


@pytest.mark.parametrize("levels", [2, 4])
@pytest.mark.parametrize("classes", [2, 3, 10, 17, 100])
def test_the_default_hierarchy_fits_any_number_of_classes(classes, levels):
    facts = {"classes": classes, "labels": None}
    stored = resolved(digits(model={"kind": "tree", "levels": levels}), **facts)
    assert leaves(stored.model.hierarchy) == [str(number) for number in range(classes)]
    assert resolved(stored.model_dump(mode="json"), **facts) == stored


def test_a_number_in_a_hierarchy_is_a_label_or_else_a_position():
    assert numbered((7, (3, "5")), ["3", "5", "7"]) == (2, (0, 1))
    assert numbered((2, ("b", 0)), ["a", "b", "c"]) == (2, (1, 0))
    assert "no class 0" in next(hierarchy_faults((0, (3, 5)), ["3", "5", "7"], levels=4))


@pytest.mark.parametrize(
    ("model", "training"),
    [({"norm": "frozen"}, {}), ({"norm": "group"}, {}), ({"norm": "batch"}, {"trainable": "head"})],
)
def test_without_live_batch_norm_rows_can_be_clipped_and_privacy_needs_no_public_ones(model, training):
    clipped = training | {"clipping": {"kind": "sample", "max_norm": 1}}
    assert resolved(digits(model={"kind": "resnet8", **model}, training=clipped)).privacy


def test_public_rows_come_from_the_upload_or_the_spec_and_not_both():
    with pytest.raises(steadyfit.SpecError, match="its own 7 public rows"):
        resolved(digits({"public_size": 5}), public_rows=7)
