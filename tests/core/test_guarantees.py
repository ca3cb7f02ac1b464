import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyfit.data.catalog import BUILTIN
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.replicas import Random
from tests.support.data import digits


def guarantee(replicas=(), **entry):
    return guarantee_of(Privacy(**entry), Spec(**digits(replicas=dict(replicas))))


@pytest.mark.parametrize(
    ("budget", "bound"), [(1 / 1024, 0.5221), (1 / 128, 0.5624), (1 / 16, 0.6749), (1 / 4, 0.8379), (math.log(2), 1)]
)
def test_membership_bounds(budget, bound):
    assert guarantee(budget=budget).membership_bound == pytest.approx(bound, abs=5e-5)


@given(st.floats(1e-9, 0.69))
def test_the_membership_bound_uses_up_the_budget(budget):
    p = guarantee(budget=budget).membership_bound
    assert p * math.log(2 * p) + (1 - p) * math.log(2 * (1 - p)) == pytest.approx(budget, rel=1e-5)


def test_only_halves_has_a_membership_bound():
    random = guarantee({"sampling": {"kind": "random", "size": 5}}, protects="subset")
    assert random.membership_bound is None
    assert "guess" not in str(random.statement(BUILTIN["digits"], 1.0))


@pytest.mark.parametrize(
    ("protects", "phrases"),
    [
        ("record", ["on average", "1438 records", "bounds no single record", "an estimate", "other records"]),
        ("subset", ["whole subset", "an estimate"]),
        ("replica", ["these 16 trained replicas", "an index and nothing else"]),
    ],
)
def test_a_guarantee_says_what_it_leaves_out(protects, phrases):
    text = str(guarantee(protects=protects).statement(BUILTIN["digits"], 1.0))
    assert "no noise" not in text
    for phrase in [*phrases, "0.0078125 nats", "56.25%", "not differential privacy", "in the pool", "recipe"]:
        assert phrase in text


def test_a_refutation_holds_for_the_same_promise_and_recipe_at_no_more_noise():
    refuted = guarantee(budget=0.01)

    def falls(noise_norm, spec=None, **entry):
        ours = guarantee(**{"budget": 0.01} | entry)
        return replace(ours, spec=ours.spec.model_copy(update=spec or {})).falls_with(refuted, noise_norm, 1)

    more = {"replicas": refuted.spec.replicas.model_copy(update={"count": 64})}
    slower = {"training": refuted.spec.training.model_copy(update={"epochs": 3})}
    assert all([falls(1, draws=9), falls(0.9999, budget=0.010001), falls(1.0001, budget=0.009999)])
    assert all([falls(0.2, budget=1), falls(1.05, {"seed": 1, "name": "again"}), falls(0.9, more)])
    assert falls(1, {"data": refuted.spec.data.model_copy(update={"sha256": "0" * 64, "pool_size": 1438})})
    assert not any([falls(2, budget=0.0025), falls(1.05, more), falls(1, slower), falls(1, shape="diagonal")])
    assert not guarantee(protects="replica").falls_with(guarantee(protects="replica"), 1, 1)


def test_subset_noise_under_random_sampling_says_how_often_its_estimate_failed():
    ours = guarantee(protects="subset")
    replicas = ours.spec.replicas.model_copy(update={"sampling": Random(kind="random", size=9)})
    sampled = replace(ours, spec=ours.spec.model_copy(update={"replicas": replicas}))
    said = ["51 to 60%" in " ".join(each.left_out_of_a_release(BUILTIN["digits"])) for each in (ours, sampled)]
    assert said == [False, True]
