"""From a budget of mutual information to a bound on an attacker's success."""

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
