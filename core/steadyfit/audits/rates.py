"""A membership attack's accuracy, AUC and true-positive rates, with 95% confidence intervals."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit
from sklearn.metrics import auc, roc_curve

from steadyfit.audits.report import Attack, Estimate, RocPoint
from steadyfit.base.arrays import Floats, Indices, Mask

ROC_RATES: list[float] = np.geomspace(1e-4, 1, 25).tolist()


def rate_attack(log_ratios: Floats, members: Mask, exposed: Indices, tests: int = 1) -> Attack:
    """Score an attack's `log_ratios` against the true `members`. Both are [targets, records].

    `exposed` lists the most exposed records. The intervals share their risk with those of so many `tests`.
    """
    curves = [
        roc_curve(truth, scores, drop_intermediate=False)[:2]
        for truth, scores in zip(members, log_ratios, strict=True)
        if truth.any() and not truth.all()
    ]
    fewest_nonmembers = (~members).sum(axis=1).min()

    def true_positives_at(rate: float) -> Estimate | None:
        if fewest_nonmembers * rate < 1 or len(curves) < 2:
            return None
        return estimate(
            np.array([true_positives[false_positives <= rate].max() for false_positives, true_positives in curves]),
            int(members.sum()),
            tests,
        )

    areas = [auc(*curve) for curve in curves] if len(curves) > 1 else [0.5, 0.5]
    found = ((rate, true_positives_at(rate)) for rate in ROC_RATES)
    return Attack(
        accuracy=guessed(log_ratios, members, tests),
        auc=estimate(np.array(areas), members.size, tests),
        tpr_at_1_percent=true_positives_at(0.01),
        tpr_at_01_percent=true_positives_at(0.001),
        exposed_accuracy=guessed(log_ratios[:, exposed], members[:, exposed], tests),
        roc=[RocPoint(fpr=rate, tpr=each.value) for rate, each in found if each],
    )


def guessed(log_ratios: Floats, members: Mask, tests: int) -> Estimate:
    """Return the share of right guesses, with members and others weighted so that a constant guess scores one half."""
    share = members.mean() if members.any() and not members.all() else 0.5
    credit = ((log_ratios > 0) == members) * 0.5 / np.where(members, share, 1 - share)
    return estimate(credit.mean(axis=1), credit.size, tests)


def estimate(rates: Floats, trials: int, tests: int = 1) -> Estimate:
    """Return the mean of `rates`, one for each target, with its 95% interval. `trials` counts all the guesses.

    Guesses at one target share its noise, so the interval is Student's over the targets. Where those happen to agree
    that is too narrow, so it is widened to Wilson's over the guesses. The intervals of so many `tests` hold together.
    """
    level = 1 - 0.025 / tests
    value = float(np.clip(rates.mean(), 0, 1))
    student = stdtrit(len(rates) - 1, level) * rates.std(ddof=1) / math.sqrt(len(rates))
    pull = ndtri(level) ** 2 / trials
    centre, wilson = (value + pull / 2) / (1 + pull), math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    low, high = min(value - student, centre - wilson), max(value + student, centre + wilson)
    return Estimate(value=value, low=max(low, 0), high=min(high, 1))
