"""The guarantees that a page shows, grouped so that what many experiments have in common is said once."""

from collections.abc import Iterator
from dataclasses import dataclass

from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.guarantees.guarantee import Statement
from steadyfit.spec.privacy import Privacy, Protects
from steadyfit_app.charts.labels import values_text
from steadyfit_app.charts.runs import Run
from steadyfit_app.charts.selection import Selection


@dataclass(frozen=True)
class GuaranteeGroup:
    """Guarantees that protect the same secret and leave out the same things."""

    protects: Protects
    left_out: tuple[str, ...]
    promises: dict[str, str]
    """For each promise, which experiments make it; empty if all do."""


def guarantee_groups(selection: Selection) -> list[GuaranteeGroup]:
    """The guarantees of the selected experiments, in order of first appearance."""
    groups: dict[tuple[Protects, tuple[str, ...]], dict[str, list[int]]] = {}
    for place, run in enumerate(selection.runs):
        for protects, statement in _statements(run):
            groups.setdefault((protects, statement.left_out), {}).setdefault(statement.promise, []).append(place)
    return [
        GuaranteeGroup(protects, left_out, {promise: _whose(selection, places) for promise, places in promises.items()})
        for (protects, left_out), promises in groups.items()
    ]


def _statements(run: Run) -> Iterator[tuple[Protects, Statement]]:
    """The statement of the experiment's first finished privatization for each secret."""
    seen = set()
    for each in run.privatizations:
        if each.noise_norm is not None and each.protects not in seen:
            seen.add(each.protects)
            entry = Privacy.model_validate(each.model_dump(include=set(Privacy.model_fields)))
            yield each.protects, guarantee_of(entry, run.experiment.spec).statement(run.dataset, each.noise_norm)


def _whose(selection: Selection, places: list[int]) -> str:
    """A name for the experiments at these places: the value that they alone have, or else their labels."""
    if len(places) == len(selection.runs):
        return ""
    for column, value in selection.values[places[0]].items() if len(places) > 1 else ():
        if places == [place for place, values in enumerate(selection.values) if values[column] == value]:
            return values_text({column: value})
    return "; ".join(selection.labels[place] for place in places)
