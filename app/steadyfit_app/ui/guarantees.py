"""Guarantees in their stored words, parted into what they promise and what they leave out."""

import re
from dataclasses import dataclass

from steadyfit.guarantees.pac import how_sure
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy, Protects
from steadyfit_app.charts.labels import values_text
from steadyfit_app.charts.selection import Selection

_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")


@dataclass(frozen=True)
class Guarantee:
    protects: Protects
    left_out: tuple[str, ...]
    promises: dict[str, str]
    """For each, which experiments make it; empty if all do."""


def guarantees_of(subject: Selection) -> list[Guarantee]:
    """Of each experiment's first result for each secret. What many have in common is said once."""
    groups: dict[tuple[Protects, tuple[str, ...]], dict[str, list[int]]] = {}
    for place, run in enumerate(subject.runs):
        firsts: dict[Protects, str] = {}
        for each in run.privatizations:
            if each.guarantee:
                firsts.setdefault(each.protects, each.guarantee)
        for protects, text in firsts.items():
            promise, rest = _parted(text, protects, run.experiment.spec)
            groups.setdefault((protects, rest), {}).setdefault(promise, []).append(place)
    return [
        Guarantee(protects, rest, {promise: _whose(subject, places) for promise, places in promises.items()})
        for (protects, rest), promises in groups.items()
    ]


def _whose(subject: Selection, places: list[int]) -> str:
    """By the value that they alone have, if there is one."""
    if len(places) == len(subject.runs):
        return ""
    for column, value in subject.values[places[0]].items() if len(places) > 1 else ():
        if places == [place for place, values in enumerate(subject.values) if values[column] == value]:
            return values_text({column: value})
    return "; ".join(subject.labels[place] for place in places)


def _parted(text: str, protects: Protects, spec: Spec) -> tuple[str, tuple[str, ...]]:
    """A text in another version's words stays whole."""
    promise, first, rest = text.partition(how_sure(Privacy(protects=protects), spec))
    return promise.strip(), tuple(_BETWEEN_SENTENCES.split(first + rest)) if first else ()
