"""Between a budget of mutual information and a bound on an attacker's success."""

import math


def guess_bound(budget: float, choices: int) -> float:
    """The best chance p to guess one of these equally likely choices from `budget` nats, by Fano's inequality.

    For a fair coin, that is the largest p with p ln 2p + (1-p) ln 2(1-p) ≤ budget.
    """
    if budget >= math.log(choices):
        return 1.0
    low, high = 1 / choices, 1.0
    while low < (p := (low + high) / 2) < high:
        edge = choices * p - 1
        leak = p * math.log1p(edge) + (1 - p) * math.log1p(-edge / (choices - 1))
        low, high = (p, high) if leak <= budget else (low, p)
    return high


def budget_with_bound(bound: float) -> float:
    """The budget, in nats, at which a guess at a fair coin is right at most `bound` of the time."""
    edge = 2 * bound - 1
    return bound * math.log1p(edge) + (1 - bound) * math.log1p(-edge) if bound < 1 else math.log(2)


def true_positive_bound(budget: float, false_positive_rate: float) -> float:
    """The largest true positive rate of a guess at a fair coin that tells at most `budget` nats about it."""

    def entropy(p: float) -> float:
        return -sum(each * math.log(each) for each in (p, 1 - p) if each > 0)

    low, high = false_positive_rate, 1.0
    while low < (rate := (low + high) / 2) < high:
        leak = entropy((rate + false_positive_rate) / 2) - (entropy(rate) + entropy(false_positive_rate)) / 2
        low, high = (rate, high) if leak <= budget else (low, rate)
    return high
