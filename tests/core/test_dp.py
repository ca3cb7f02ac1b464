"""The DP-SGD baseline, against Opacus as its manual uses it and against the Gaussian mechanism's closed form."""

import math

import numpy as np
import pytest
import torch
from opacus import PrivacyEngine
from scipy.stats import norm
from torch.utils.data import DataLoader, TensorDataset

from steadyfit.base.bounds import guess_bound
from steadyfit.baselines.accounting import Accountant
from steadyfit.baselines.dp_baseline import dp_baseline, train_dp
from steadyfit.baselines.report import DpSettings, resolve_dp
from steadyfit.training import row_gradients
from tests.support.data import digits
from tests.support.runs import Plain, Run, ignore, tiny

BOTH_WAYS = pytest.mark.parametrize("pruning", [None, {"amount": 0.2}], ids=["ghost", "rows"])


def trained_with_dp(run, noise=0, number=0, **settings):
    return (
        train_dp(run.ensemble, resolve_dp(DpSettings(**settings), run.spec, len(run.data.pool)), noise, number, ignore)
        .cpu()
        .numpy()
    )


@pytest.mark.filterwarnings("ignore:Secure RNG", "ignore:Full backward hook")
@BOTH_WAYS
def test_without_noise_it_is_what_opacus_trains(pruning, monkeypatch):
    monkeypatch.setattr(row_gradients, "ENTRIES_AT_ONCE", 650 * 10)
    run = Run(tiny("linear", training={"epochs": 4, "weight_decay": 0.1, "pruning": pruning and {"amount": 0}}))
    pool, model = run.data.flat(run.data.pool), Plain(run).module.float()
    loader = DataLoader(TensorDataset(torch.from_numpy(pool.x), torch.from_numpy(pool.y)), batch_size=36)
    sgd = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9, nesterov=True, weight_decay=0.1)
    model, sgd, loader = PrivacyEngine().make_private(
        module=model, optimizer=sgd, data_loader=loader, noise_multiplier=0, max_grad_norm=5.0
    )
    for _ in range(4):
        for x, y in loader:
            sgd.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            sgd.step()
    theirs = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    np.testing.assert_allclose(trained_with_dp(run, max_norm=5), theirs, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "training"),
    [
        ("cnn", {"pruning": {"amount": 0.3}}),
        ("resnet8", {"trainable": "head"}),
        ("linear", {"pruning": {"amount": 0.3, "when": "after"}}),
    ],
    ids=["pruned", "frozen", "pruned after"],
)
def test_it_has_the_experiments_start_data_and_stabilisers(model, training):
    data = {"augment": ["crop"], "augment_copies": 2, "pool_size": 12} if model == "cnn" else {}
    clipped = training | {"clipping": {"kind": "sample", "max_norm": 0.7}}
    run = Run(tiny(model, data, clipped, replicas={"count": 2, "sampling": {"kind": "identical"}}))
    moved = np.linalg.norm(run.theta[0] - run.replicas.initial)
    assert np.linalg.norm(trained_with_dp(run) - run.theta[0]) < 1e-3 * moved


@pytest.mark.parametrize("batch_size", [None, 1])
@BOTH_WAYS
@pytest.mark.slow
def test_each_step_gets_its_noise_once_even_with_no_row_and_pruned_weights_get_none(pruning, batch_size, monkeypatch):
    monkeypatch.setattr(row_gradients, "ENTRIES_AT_ONCE", 650 * 10)
    run = Run(tiny("linear", training={"pruning": pruning}))
    mask = run.replicas.mask if pruning else np.ones(650, dtype=bool)
    settings = {"epochs": 3, "momentum": 0, "learning_rate": 1e-3, "max_norm": 2, "batch_size": batch_size}
    first, second = (trained_with_dp(run, 1000, number, **settings) for number in (0, 1))
    steps, rows = (3 * 36, 1) if batch_size else (3, 36)
    spread = (first - second)[mask].std() / math.sqrt(2)
    assert spread == pytest.approx(1e-3 * 1000 * 2 * math.sqrt(steps) / rows, rel=0.1)
    assert not first[~mask].any()


def gaussian_delta(epsilon, shift):
    return norm.cdf(shift / 2 - epsilon / shift) - math.exp(epsilon) * norm.cdf(-shift / 2 - epsilon / shift)


@pytest.mark.parametrize("budget", [1 / 128, 0.5])
@pytest.mark.slow
def test_both_matches_agree_with_the_gaussian_mechanism_and_err_on_the_safe_side(budget):
    bound = guess_bound(budget, 2)
    accounting = Accountant(rate=1, steps=9, bound=bound)
    assert bound - 0.002 < norm.cdf(3 / accounting.tight_noise() / 2) <= bound
    noise = accounting.generic_noise(1e-5)
    epsilon = accounting.epsilon(noise, 1e-5)
    assert bound - 0.001 < (math.exp(epsilon) + 1e-5) / (math.exp(epsilon) + 1) <= bound
    assert gaussian_delta(epsilon, 3 / noise) <= 1e-5 < gaussian_delta(0.98 * epsilon, 3 / noise)


@pytest.mark.slow
def test_with_sampling_the_tight_match_holds_the_best_attack_to_the_bound():
    rate, steps, rng = 0.1, 30, np.random.default_rng(0)
    noise = Accountant(rate, steps, bound=0.65).tight_noise()
    is_member = rng.random((200_000, 1)) < 0.5
    seen = is_member * (rng.random((200_000, steps)) < rate) + noise * rng.normal(size=(200_000, steps))
    log_ratios = np.log(1 - rate + rate * np.exp((2 * seen - 1) / (2 * noise**2))).sum(axis=1, keepdims=True)
    assert ((log_ratios > 0) == is_member).mean() == pytest.approx(0.65, abs=0.004)


@pytest.mark.slow
def test_the_tight_match_has_less_noise_and_keeps_more_accuracy():
    run = Run(digits(data={"dataset": "digits", "validation_size": 100}))
    generic, tight = dp_baseline(run.ensemble, resolve_dp(DpSettings(epochs=10, learning_rate=0.3), run.spec, 1338))
    assert (generic.matched, generic.epsilon) == ("generic", pytest.approx(0.251, abs=0.001))
    assert (tight.matched, tight.epsilon) == ("tight", pytest.approx(1.19, abs=0.02))
    assert tight.accuracy > generic.accuracy + 0.05 > 0.3
    assert tight.validation_accuracy > generic.validation_accuracy
