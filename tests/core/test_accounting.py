"""That the curator's noise is what its account says, and that the account gives the ε of dp-accounting."""

import math

import dp_accounting
import numpy as np
import pytest
from scipy.special import ndtr, ndtri, softmax

from steadyfit.base import gaussian_dp
from steadyfit.base.randomness import SeededRandomness
from steadyfit.data.dataset import Examples
from steadyfit.dp.accounting import SampledSteps, Spending, compose, noise_multiplier_for
from steadyfit.dp.curator import Curator
from steadyfit.dp.grid import selection_epsilon
from steadyfit.releases.file import read_release
from steadyfit.spec.privacy import Privacy
from tests.support.runs import Run
from tests.support.tables import patients
from tests.support.transcripts import transcribe

AUTO = {"model": {"kind": "auto"}}
SGD = {"epochs": 2, "clipping": {"kind": "sample", "max_norm": 1}}


def accountants_epsilon(delta, mus=(), sampled=()):
    accountant, gaussian = dp_accounting.pld.PLDAccountant(), dp_accounting.GaussianDpEvent
    accountant.compose(gaussian(1 / math.hypot(*mus)))
    for rate, noise, count in sampled:
        accountant.compose(dp_accounting.PoissonSampledDpEvent(rate, gaussian(noise)), count)
    return accountant.get_epsilon(delta)


@pytest.fixture
def curator():
    return Curator(Examples(np.zeros((1, 1)), np.zeros(1, int)), None, SeededRandomness(0, "test"))


@pytest.mark.parametrize(("epsilon", "delta"), [(0.05, 1e-3), (1, 1e-5), (8, 1e-9), (60, 1e-5)])
def test_gaussian_steps_have_the_epsilon_of_dp_accounting(epsilon, delta):
    mu = gaussian_dp.mu_for(epsilon, delta)
    assert 1 / mu == pytest.approx(dp_accounting.get_sigma_gaussian(epsilon, delta), rel=1e-6)
    assert epsilon <= Spending(mu=mu).loss(delta).epsilon <= epsilon + 2e-6


def test_the_categories_delta_comes_out_of_delta_and_adds_to_the_bound():
    spending = Spending(mu=0.266, categories_delta=1e-6)
    loss = spending.loss(1e-5)
    assert loss.epsilon == pytest.approx(dp_accounting.get_epsilon_gaussian(1 / 0.266, 9e-6), abs=2e-6)
    assert loss.membership_bound == pytest.approx(ndtr(0.133) + 5e-7, abs=1e-12)
    assert compose([spending] * 2) == (pytest.approx(1.45, abs=0.01), pytest.approx(1.2e-5))


@pytest.mark.parametrize("steps", [(0.01, 0.8, 100), (0.2, 6, 50)])
@pytest.mark.slow
def test_sampled_steps_have_the_epsilon_of_dp_accounting(steps):
    sampled = SampledSteps(**dict(zip(("rate", "noise_multiplier", "count"), steps, strict=True)))
    spending = Spending(mu=0.1, sampled=(sampled,))
    assert spending.loss(1e-5).epsilon == pytest.approx(accountants_epsilon(1e-5, [0.1], [steps]), rel=0.005)
    assert compose([spending] * 2)[0] == pytest.approx(accountants_epsilon(1e-5, [0.1] * 2, [steps] * 2), rel=0.005)


def test_the_noise_of_sampled_steps_is_nearly_the_least_that_meets_epsilon():
    noise = noise_multiplier_for(1, 1e-5, 0.1, 0.1, 30)
    assert 0.99 < accountants_epsilon(1e-5, [0.1], [(0.1, noise, 30)]) <= 1


@pytest.mark.parametrize("mu", [0.01, 0.3, 3])
def test_no_test_tells_two_choices_apart_better_than_two_gaussians(mu):
    """Each candidate's score rises by 0 to 1. The hardest case is two candidates, with even odds halfway."""
    rng, epsilon, excesses = np.random.default_rng(0), selection_epsilon(mu), []
    cases = [(rng.normal(size=size), rng.uniform(size=size).round(size % 2)) for size in rng.integers(2, 8, 500)]
    for scores, rises in [(np.array([0.5, 0]), np.array([0, 1])), *cases]:
        order = np.argsort(rises)
        before, after = (np.cumsum(softmax(-epsilon * each)[order])[:-1] for each in (scores, scores + rises))
        is_precise = (before > 1e-9) & (after < 1 - 1e-9)
        excesses.append((ndtri(after[is_precise]) - ndtri(before[is_precise])).max(initial=0) / mu)
    assert excesses[0] == pytest.approx(1)
    assert max(excesses) <= 1 + 1e-6


def test_a_choice_has_the_chances_of_the_exponential_mechanism(curator):
    scores = np.array([0, 1, 3.0])
    chosen = np.bincount(curator._choose_least([scores] * 20_000, 0.5)) / 20_000
    assert chosen == pytest.approx(softmax(-selection_epsilon(0.5) * scores), abs=0.01)


def test_a_sum_has_noise_of_its_sensitivity_over_mu(curator):
    assert curator._add_noise(np.zeros(40_000), 3, 0.5).std() == pytest.approx(6, rel=0.02)
    assert curator._add_noise_to_sample(np.zeros(40_000), 3, 0.1, 4).std() == pytest.approx(12, rel=0.02)
    assert curator.spending == Spending(mu=0.5, sampled=(SampledSteps(rate=0.1, noise_multiplier=4, count=1),))


def test_a_category_of_one_record_is_kept_with_the_chance_delta(curator):
    kept = curator._keep_frequent(dict.fromkeys(map(str, range(100_000)), 1), 0.2, 0.01)
    assert len(kept) / 100_000 == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    ("rows", "recipe"),
    [(400, AUTO), (4000, AUTO), (400, {"training": SGD}), (400, {"training": SGD | {"batch_size": 100}})],
    ids=["auto", "auto with pairs", "full batch", "sampled batches"],
)
@pytest.mark.slow
def test_the_certificates_epsilon_is_that_of_every_question_that_was_asked(rows, recipe, tmp_path):
    patients(rows).to_csv(tmp_path / "ward.csv", index=False)
    entry, data = Privacy(epsilon=2), {"dataset": str(tmp_path / "ward.csv"), "read": {"label": "outcome"}}
    transcript = transcribe(Run({"data": data, "replicas": {"count": 2}, **recipe}), entry)
    assert bool(transcript.named("cell_sums")) == (rows > 400)
    settings = [question.settings for question in transcript.questions]
    steps = [(each["rate"], each["noise_multiplier"]) for each in settings if "rate" in each]
    mus = [each["mu"] for each in settings if "mu" in each] + [1 / noise for rate, noise in steps if rate == 1]
    sampled = [(*step, steps.count(step)) for step in set(steps) if step[0] < 1]
    (tmp_path / "model").write_bytes(transcript.content)
    certificate = read_release(tmp_path / "model")[0].certificate
    for_categories = sum(each.get("delta", 0) for each in settings)
    assert for_categories == pytest.approx(1e-6)
    expected = accountants_epsilon(certificate.delta - for_categories, mus, sampled)
    assert (certificate.epsilon, certificate.epsilon <= 2) == (pytest.approx(expected, rel=0.002), True)
