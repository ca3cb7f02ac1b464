import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyfit.base.errors import SpecError
from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.spec.files import parse_spec
from steadyfit.spec.resolve import resolve
from steadyfit.spec.sweep import MAX_ERRORS, SweepSpec, expand

DIGITS = {"data": {"dataset": "digits"}}
BATCH = {"kind": "batch", "max_norm": 1}


def builtin(name):
    if name not in BUILTIN:
        raise unknown_dataset(name, [], "upload it")
    return BUILTIN[name]


def resolved(spec):
    return resolve(spec, builtin)


def specs(grid, **base):
    return [point.spec for point in expand(SweepSpec(base=DIGITS | base, grid=grid), resolved)]


def errors(grid, **base):
    with pytest.raises(SpecError) as refusal:
        specs(grid, **base)
    return refusal.value.errors


def test_each_point_is_the_spec_written_out_and_the_first_key_varies_slowest():
    base = DIGITS | {"training": {"epochs": 3, "weight_decay": 9}}
    sweep = SweepSpec(base=base, grid={"training.weight_decay": [0, 0.1], "training.clipping": [None, BATCH]})
    untouched = copy.deepcopy(sweep)
    combinations = [[0, None], [0, BATCH], [0.1, None], [0.1, BATCH]]
    written = [DIGITS | {"training": {"epochs": 3, "weight_decay": w, "clipping": c}} for w, c in combinations]
    assert expand(sweep, resolved) == [(v, resolved(parse_spec(w))) for v, w in zip(combinations, written, strict=True)]
    assert sweep == untouched


def test_defaults_follow_each_points_own_fields_and_the_grid_may_give_a_required_one():
    points = expand(SweepSpec(grid={"data.dataset": ["digits", "cifar10"], "replicas.count": [4, 8]}), resolved)
    filled_in = [(spec.training.learning_rate, spec.privacy[0].protects) for _, spec in points]
    assert filled_in == [(0.1, "replica"), (0.1, "record"), (0.01, "replica"), (0.01, "record")]


def test_a_key_into_privacy_changes_that_entry_of_the_base_or_of_the_default():
    [given_entries] = specs({"privacy.1.budget": [0.5]}, privacy=[{"budget": 1}, {"protects": "replica"}])
    assert [(entry.protects, entry.budget) for entry in given_entries.privacy] == [("record", 1), ("replica", 0.5)]
    by_default = [spec.privacy[0] for spec in specs({"privacy.0.budget": [0.5], "replicas.count": [4, 8]})]
    assert [(entry.protects, entry.budget) for entry in by_default] == [("replica", 0.5), ("record", 0.5)]
    shapes = [spec.privacy[0].shape for spec in specs({"privacy.0.protects": ["record", "replica"]})]
    assert shapes == ["isotropic", "eigen"]


@pytest.mark.parametrize(
    "kinds",
    [{"training.clipping": [{"kind": "batch"}, {"kind": "sample"}]}, {"training.clipping.kind": ["batch", "sample"]}],
)
def test_keys_can_build_one_section_together_in_any_order(kinds):
    made = [spec.training.clipping for spec in specs({"training.clipping.max_norm": [1, 2]} | kinds)]
    assert [(c.max_norm, c.kind) for c in made] == [(1, "batch"), (1, "sample"), (2, "batch"), (2, "sample")]


@pytest.mark.parametrize(
    ("grid", "base", "loc", "words"),
    [
        ({}, {}, (), "at least one field"),
        ({"seed": []}, {}, ("seed",), "at least one value"),
        ({f"k{n}": [1] for n in range(51)}, {}, (), "at most 50 keys"),
        ({"privacy[0].budget": [1]}, {}, ("privacy[0].budget",), "`privacy.0.budget`"),
        ({"training.wieght_decay": [1, 2]}, {}, ("training.wieght_decay",), "Did you mean 'weight_decay'?"),
        ({"traning.epochs": [1, 2]}, {}, ("traning.epochs",), "Did you mean 'training'?"),
        ({"training": [{}], "training.clping.kind": ["batch"]}, {}, ("training.clping.kind",), "'clipping'?"),
        ({"training.epochs": [1, 0], "seed": [1, 2]}, {}, ("training.epochs", 1), "greater than or equal to 1"),
        ({"training.epochs": [1, True]}, {}, ("training.epochs", 1), "whole number"),
        ({"training.momentum": [0, 0.5, 0.0]}, {}, ("training.momentum", 2), "repeats value 0"),
        ({"training.clipping": [None, BATCH | {"max_nrm": 1}]}, {}, ("training.clipping", 1, "max_nrm"), "'max_norm'?"),
        ({"data.dataset": ["digits", "cifar-10"]}, {}, ("data.dataset", 1), "Did you mean 'cifar10'?"),
        ({"training.clipping.max_norm": [1, 2]}, {}, ("training.clipping.max_norm",), "set `training.clipping.kind`"),
        ({"replicas.sampling.size": [9]}, {}, ("replicas.sampling.size",), "set `replicas.sampling.kind`"),
        ({"privacy.1.budget": [1, 2]}, {}, ("privacy.1.budget",), "no entry 1: it has 1, counted from 0"),
        ({"data.transforms.0.model": ["a"]}, {}, ("data.transforms.0.model",), "no entry 0"),
        ({"privacy.budget": [1]}, {}, ("privacy.budget",), "as in `privacy.0.budget`"),
        ({"data.0": [1]}, {}, ("data.0",), "`data` is not a list"),
        ({"seed.x": [1]}, {"seed": 3}, ("seed.x",), "`seed` is a single value"),
        ({"seed.x": [1]}, {}, ("seed.x",), "`seed`: Give a whole number"),
        ({"training.clipping": [BATCH], "training.clipping.max_norm": [2]}, {}, ("training.clipping", 0), "one place"),
        ({"training.clipping": [None], "training.clipping.max_norm": [2]}, {}, ("training.clipping", 0), "no place"),
    ],
)
def test_a_fault_of_the_grid_is_told_once_at_its_key_or_value(grid, base, loc, words):
    [error] = errors(grid, **base)
    assert error.loc == ("grid", *loc)
    assert words in error.msg
    assert "This happens" not in error.msg


def test_faults_of_the_base_and_of_several_values_come_together():
    found = errors({"training.momentum": [0, 1, 2], "seed": [0, 1]}, replicas={"count": 9})
    at_fault = [("grid", "training.momentum", 1), ("grid", "training.momentum", 2), ("base", "replicas", "count")]
    assert [error.loc for error in found] == at_fault
    assert found[-1].msg.endswith("Use 10.")


def test_an_error_of_only_some_combinations_says_which():
    [in_base] = errors({"seed": [0, 1], "replicas.count": [2, 8]}, privacy=[{}])
    assert in_base.loc == ("base", "privacy", 0, "protects")
    assert in_base.msg.endswith("This happens when `replicas.count` is 2.")

    samplings = [{"kind": "halves"}, {"kind": "identical"}]
    [in_grid] = errors({"replicas.count": [8, 9], "seed": [0, 1], "replicas.sampling": samplings})
    assert in_grid.loc == ("grid", "replicas.count", 1)
    assert in_grid.msg.endswith('This happens when `replicas.sampling` is {"kind": "halves"}.')

    sizes = {"data.validation_size": [0, 100], "data.pool_size": [None, 1338]}
    [scattered] = errors(sizes, replicas={"sampling": {"kind": "random", "size": 1400}})
    assert scattered.msg.endswith(
        "in 3 combinations, such as when `data.validation_size` is 0 and `data.pool_size` is 1338."
    )


def test_many_errors_are_cut_short():
    found = errors({"seed": list(range(-100, 0))})
    assert len(found) == MAX_ERRORS + 1
    assert found[-1].msg.startswith("And 80 more.")


def test_the_size_limit_is_exact_and_is_checked_without_expanding():
    assert len(specs({"seed": list(range(500)), "training.nesterov": [True, False]})) == 1000
    [error] = errors({"seed": list(range(143)), "training.epochs": list(range(1, 8))})
    assert "1,001 experiments (143 × 7 values)" in error.msg
    assert "split" in error.msg
    assert [error.loc for error in errors({f"k{n}": list(range(100)) for n in range(50)})] == [("grid",)]


_NAMES = st.sampled_from(["data", "training", "clipping", "kind", "privacy", "replicas", "seed", "budget", "0", "1"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_NAMES, inner, max_size=2),
    max_leaves=4,
)
_KEYS = st.lists(_NAMES, min_size=1, max_size=3).map(".".join)


@given(st.dictionaries(_KEYS, st.lists(_VALUES, min_size=1, max_size=2), max_size=3), st.dictionaries(_NAMES, _VALUES))
def test_any_sweep_is_expanded_or_refused_at_a_place_in_its_body(grid, base):
    try:
        specs(grid, **base)
        found = []
    except SpecError as refusal:
        found = refusal.errors[:MAX_ERRORS]
    for loc in [error.loc for error in found]:
        assert loc[0] == "base" or loc == ("grid",) or loc[1] in grid


@pytest.mark.parametrize(
    "grid",
    [{"model.kind": ["auto", "linear"]}, {"model": [{"kind": "auto"}, {"kind": "linear"}]}],
    ids=["kind", "model"],
)
def test_beside_auto_the_bases_settings_are_for_the_other_models(grid):
    base = DIGITS | {"training": {"epochs": 7, "measure_every": 5, "clipping": {"kind": "sample", "max_norm": 1}}}
    sweep = SweepSpec(base=base, grid=grid | {"privacy.0.epsilon": [2]})
    auto, other = (point.spec for point in expand(sweep, resolved))
    assert (auto.training.clipping, auto.training.measure_every) == (None, 5)
    assert (other.training.clipping.max_norm, other.training.epochs) == (1, 7)
    assert auto.privacy == other.privacy == parse_spec(DIGITS | {"privacy": [{"epsilon": 2}]}).privacy


@pytest.mark.parametrize(
    ("base", "grid"),
    [
        ({"training": {"momentum": 0.5}}, {"model.kind": ["auto"]}),
        ({}, {"model.kind": ["auto", "linear"], "training.momentum": [0.5]}),
    ],
)
def test_a_setting_that_is_meant_for_auto_is_refused(base, grid):
    with pytest.raises(SpecError, match="nothing to set"):
        expand(SweepSpec(base=DIGITS | base, grid=grid), resolved)
