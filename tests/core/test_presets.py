import pytest

import steadyfit
from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.presets.catalog import PRESETS, ready_cases, select_presets
from steadyfit.presets.setting import SCALES

CIFAR = BUILTIN["cifar10"]
FEATURES = CIFAR.model_copy(update={"sha256": "f", "pixels": None, "shape": (342,)})
OTHERS = {
    "table": FEATURES.model_copy(update={"train_rows": 40, "test_rows": 9, "classes": 2, "labels": ("no", "yes")}),
    "with-public": BUILTIN["digits"].model_copy(update={"sha256": "p", "public_rows": 70}),
}


def cases(name, scale="paper", dataset=None, stored=OTHERS):
    def lookup(name):
        if name not in BUILTIN | stored:
            raise unknown_dataset(name, stored, "upload it")
        return (BUILTIN | stored)[name]

    return {case.label: case for preset in select_presets(name) for case in ready_cases(preset, scale, dataset, lookup)}


@pytest.mark.parametrize("dataset", [None, "cifar100", "digits", *OTHERS])
@pytest.mark.parametrize("scale", SCALES)
def test_every_preset_is_valid_at_every_scale_on_any_data(scale, dataset):
    empty = {preset.name for preset in PRESETS if not cases(preset.name, scale, dataset)}
    assert empty == ({"tree-nets", "layer-freezing", "pruning-clipping"} if dataset == "table" else set())


def test_every_figure_of_the_paper_has_a_column():
    for preset in PRESETS:
        assert {measure for case in cases(preset.name).values() for measure in case.paper} <= set(preset.measures)


def test_the_papers_scale_has_the_papers_settings():
    dynamic = cases("4.3.6")["8 rounds"].spec
    assert (dynamic.replicas.count, dynamic.replicas.sampling.size) == (16, 10_000)
    assert (dynamic.training.rounds, dynamic.training.restarts.every) == (8, 16)
    removal = cases("removal-series")["2,500 of 10,000 removed"].spec
    assert (removal.replicas.sampling.size, removal.replicas.sampling.removed) == (10_000, 2500)
    combined = cases("4.4")["ResNet20, combined"].spec
    assert (combined.data.public_size, combined.replicas.sampling.size, combined.model.norm) == (5000, 25_000, "batch")
    training = combined.training
    assert (training.epochs, training.weight_decay, training.pruning.amount) == (100, 0.01, 0.3)
    assert [entry.budget for entry in combined.privacy] == [(8 - 1) / 2, 1 / 4, 1 / 128]


def test_the_cifar100_transform_is_trained_here_unless_its_features_are_stored():
    def data(**options):
        return cases("group-clipping", **options)["unclipped"].spec.data

    stored = {"cifar10-cifar100-features": FEATURES}
    assert data().transforms[0].pretrain.dataset == "cifar100"
    assert (data(stored=stored).dataset, data(stored=stored).transforms) == ("cifar10-cifar100-features", ())
    assert data(stored=stored, dataset="cifar10") == data()
    assert data(dataset="digits").transforms[0].model == "timm/resnet18.a1_in1k"


def test_presets_are_chosen_by_name_or_by_section():
    assert [preset.name for preset in select_presets("4.3.1")] == ["point-removal", "removal-series"]
    assert [len(select_presets(name)) for name in ("4.3", "4.2", "weight-decay", None)] == [7, 2, 1, 13]
    with pytest.raises(steadyfit.SpecError, match="Did you mean 'weight-decay'"):
        select_presets("weight_decay")
