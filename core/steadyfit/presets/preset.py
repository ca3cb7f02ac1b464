"""The types that describe a preset, and the privacy entries that presets share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from steadyfit.presets.setting import Setting

Measure = Literal[
    "accuracy",
    "accuracy_gain",
    "deviation",
    "percent_deviation",
    "total_deviation",
    "sqrt_eigenvalue_sum",
    "noise_cost",
]


@dataclass(frozen=True)
class Case:
    """One experiment. Its label and the paper's figures are those of the paper's scale, whatever scale it runs at."""

    label: str
    spec: dict[str, Any]
    paper: dict[Measure, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Preset:
    """A named group of experiments that together test one claim."""

    name: str
    section: str | None
    """Its section in the paper, or None if it is not from the paper."""
    claim: str
    """What the paper finds, or else what the preset is."""
    measures: tuple[Measure, ...]
    """The measures that bear on the claim."""
    cases: Callable[[Setting], Iterator[Case]]


def paper_budgets(replicas: int) -> list[float]:
    """Return the budgets at which to try the paper's noise, since the paper names none.

    At the first, the noise is about as large as the replicas' own spread.
    """
    return [(replicas - 1) / 2, 1 / 4, 1 / 128]


def eigen_noise(replicas: int, draws: int) -> list[dict[str, Any]]:
    """Return the privacy entries of the paper's noise, along the replicas' eigenvectors, at each of those budgets."""
    return [{"protects": "replica", "shape": "eigen", "budget": b, "draws": draws} for b in paper_budgets(replicas)]
