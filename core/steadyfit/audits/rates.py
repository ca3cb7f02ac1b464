"""A membership attack's accuracy, AUC and true-positive rates, with 95% confidence intervals."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit
from sklearn.metrics import auc, roc_curve

from steadyfit.audits.report import Attack, Estimate
from steadyfit.base.arrays import Floats, Indices, Mask


def rate_attack(log_ratios: Floats, members: Mask, prior: float, exposed: Indices) -> Attack:
    """Score an attack's `log_ratios` against the true `members`. Both are [targets, records].

    `prior` is a record's chance to be a member, and `exposed` lists the most exposed records.
    """
    # Weighted so that always guessing the likelier answer scores one half.
    credit = ((log_ratios > 0) == members) * np.where(members, 0.5 / prior, 0.5 / (1 - prior))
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
        )

    areas = [auc(*curve) for curve in curves] if len(curves) > 1 else [0.5, 0.5]
    return Attack(
        accuracy=estimate(credit.mean(axis=1), credit.size),
        auc=estimate(np.array(areas), members.size),
        tpr_at_1_percent=true_positives_at(0.01),
        tpr_at_01_percent=true_positives_at(0.001),
        exposed_accuracy=estimate(credit[:, exposed].mean(axis=1), len(credit) * len(exposed)),
    )


def estimate(rates: Floats, trials: int) -> Estimate:
    """Return the mean of `rates`, one for each target, with its 95% interval. `trials` counts all the guesses.

    Guesses at one target share its noise, so the interval is Student's over the targets. Where those happen to agree
    that is too narrow, so it is widened to Wilson's over the guesses.
    """
    value = float(np.clip(rates.mean(), 0, 1))
    student = stdtrit(len(rates) - 1, 0.975) * rates.std(ddof=1) / math.sqrt(len(rates))
    pull = ndtri(0.975) ** 2 / trials
    centre, wilson = (value + pull / 2) / (1 + pull), math.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    low, high = min(value - student, centre - wilson), max(value + student, centre + wilson)
    return Estimate(value=value, low=max(low, 0), high=min(high, 1))
