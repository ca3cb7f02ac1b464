import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyfit.data.catalog import BUILTIN
from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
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


def test_the_noise_is_the_same_whatever_the_number_of_draws():
    ours = guarantee(budget=0.5, draws=4)
    assert ours.has_the_noise_of(Privacy(budget=0.5, draws=9))
    for other in ({"budget": 0.25}, {"shape": "diagonal"}, {"protects": "subset"}):
        assert not ours.has_the_noise_of(Privacy(**{"budget": 0.5} | other))
