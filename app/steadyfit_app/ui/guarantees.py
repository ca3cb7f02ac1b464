"""Guarantees in their stored words, parted into what they promise and what they leave out."""

import re
from dataclasses import dataclass, field

from steadyfit.privacy.guarantees import how_sure
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy, Protects
from steadyfit_app.charts.subject import Subject

_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")


@dataclass(frozen=True)
class Guarantee:
    protects: Protects
    left_out: tuple[str, ...]
    promises: dict[str, list[str]] = field(default_factory=dict)
    """For each, the labels of the experiments that make it."""


def guarantees_of(subject: Subject) -> list[Guarantee]:
    """Of each experiment's first result for each secret. What many have in common is said once."""
    guarantees: dict[tuple[Protects, tuple[str, ...]], Guarantee] = {}
    for run, label in zip(subject.runs, subject.labels, strict=True):
        firsts: dict[Protects, str] = {}
        for each in run.privatizations:
            if each.guarantee:
                firsts.setdefault(each.protects, each.guarantee)
        for protects, text in firsts.items():
            promise, rest = _parted(text, protects, run.experiment.spec)
            guarantee = guarantees.setdefault((protects, rest), Guarantee(protects, rest))
            guarantee.promises.setdefault(promise, []).append(label)
    return list(guarantees.values())


def _parted(text: str, protects: Protects, spec: Spec) -> tuple[str, tuple[str, ...]]:
    """A text in another version's words stays whole."""
    promise, first, rest = text.partition(how_sure(Privacy(protects=protects), spec))
    return promise.strip(), tuple(_BETWEEN_SENTENCES.split(first + rest)) if first else ()
