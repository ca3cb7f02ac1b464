"""Format values as people read them. None stays None."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from steadyfit.base.messages import bound_percent, epsilon_and_delta
from steadyfit.spec.writing import as_yaml

_SHORT_ID = 8


def short(id: str) -> str:
    """Return the first characters of an id, which commands accept in its place."""
    return id[:_SHORT_ID]


def score(metric: str, value: float | None, std: float | None = None) -> str | None:
    """Format a metric's value, and its standard deviation if given, as in "91.20% +/- 0.35" or "68,512 +/- 140"."""
    if value is None:
        return None
    if metric.endswith("accuracy"):
        return f"{value:.2%}" + ("" if std is None else f" +/- {100 * std:.2f}")
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.4g}" + ("" if std is None else f" +/- {std:.2g}")
    decimals = max(3 - math.floor(math.log10(abs(value))), 0)  # four significant digits
    return " +/- ".join(f"{each:,.{decimals}f}" for each in (value, std) if each is not None)


def bound(fraction: float | None) -> str | None:
    """Format a bound as a percentage, rounded up so that it still holds."""
    return None if fraction is None else bound_percent(fraction)


def figure(number: float | None) -> str | None:
    """Format a number to four significant digits."""
    return None if number is None else f"{number:.4g}"


def nats(budget: float) -> str:
    """Format a budget as 1/128 or 0.01. It is never rounded, so that it can be typed back."""
    mantissa, exponent = math.frexp(budget)
    return f"1/{2 ** (1 - exponent)}" if mantissa == 0.5 and -20 < exponent <= 0 else repr(budget).removesuffix(".0")


def total_nats(total: float) -> str:
    """Format a sum of budgets as 1/128, or to six digits."""
    exact = nats(total)
    return exact if "/" in exact else f"{total:.6g}"


def proved(entry: Mapping[str, Any]) -> str | None:
    """Format the ε and δ of a privatization or a release, or return None if it has a budget in their place."""
    return epsilon_and_delta(entry["epsilon"], entry["delta"]) if entry.get("epsilon") else None


def local_time(time: str | None) -> str | None:
    """Format an ISO 8601 time to the minute, in this machine's time zone."""
    return None if time is None else f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def setting(value: object) -> str:
    """Format a field's value for a table, where text needs no quotes."""
    return value if isinstance(value, str) else as_yaml(value)
