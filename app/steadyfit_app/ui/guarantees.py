"""The guarantees that a page shows, grouped so that what many experiments have in common is said once."""

from collections.abc import Iterator
from dataclasses import dataclass

from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.guarantees.guarantee import Guarantee, PrivacyLoss, Statement
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy, Protects
from steadyfit_app.charts.labels import values_text
from steadyfit_app.charts.runs import Run
from steadyfit_app.charts.selection import Selection
from steadyfit_app.privatizations.views import Privatization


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
    is_at_a_level = bool(selection.level) and not selection.is_single
    for place, run in enumerate(selection.runs):
        for protects, statement in _statements(run, is_at_a_level):
            groups.setdefault((protects, statement.left_out), {}).setdefault(statement.promise, []).append(place)
    return [
        GuaranteeGroup(protects, left_out, {promise: _whose(selection, places) for promise, places in promises.items()})
        for (protects, left_out), promises in groups.items()
    ]


def _statements(run: Run, is_at_a_level: bool) -> Iterator[tuple[Protects, Statement]]:
    """The statement of the privatization that is shown and, unless at a level, of the first for each other secret."""
    seen = set()
    for each in [*filter(None, [run.privatized]), *([] if is_at_a_level else run.privatizations)]:
        if each.noise_norm is not None and each.protects not in seen:
            seen.add(each.protects)
            yield each.protects, _guarantee(each, run.experiment.spec).statement(run.dataset, each.noise_norm)


def _guarantee(done: Privatization, spec: Spec) -> Guarantee:
    """The guarantee of a finished privatization. Under differential privacy, its bound is the accountant's."""
    fields = done.model_dump(include=set(Privacy.model_fields))
    if not (done.epsilon and done.delta and done.membership_bound):
        return guarantee_of(Privacy(**fields), spec)
    loss = PrivacyLoss(done.epsilon, done.delta, done.membership_bound)
    return guarantee_of(Privacy(**fields | {"budget": None}), spec, loss)


def _whose(selection: Selection, places: list[int]) -> str:
    """A name for the experiments at these places: the value that they alone have, or else their labels."""
    if len(places) == len(selection.runs):
        return ""
    for column, value in selection.values[places[0]].items() if len(places) > 1 else ():
        if places == [place for place, values in enumerate(selection.values) if values[column] == value]:
            return values_text({column: value})
    return "; ".join(selection.labels[place] for place in places)
