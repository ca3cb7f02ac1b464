"""Names for lines and rows: what tells experiments apart, in few words."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from steadyfit.base.messages import epsilon_and_delta, field_names
from steadyfit.spec.applied import applied_fields
from steadyfit.spec.experiment import Spec
from steadyfit_app.experiments.views import Experiment
from steadyfit_app.privatizations.views import Privatization
from steadyfit_app.sweeps.levels import Level
from steadyfit_app.sweeps.views import SweepSummary

_UNSAFE_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")
_FIELDS_IN_A_LABEL = 3
LONGEST_LABEL = 70


def name_of(named: Experiment | SweepSummary) -> str:
    """Return an experiment's or a sweep's name, or the start of its id if it has none."""
    kind = "Experiment" if isinstance(named, Experiment) else "Sweep"
    return one_line(named.name or "") or f"{kind} {named.id[:8]}"


def one_line(text: str) -> str:
    """Return the text with spaces for the characters that would break a chart.

    XML cannot hold a control character or a noncharacter, so an SVG file with one would not open. An override of the
    writing direction would reverse the figures that follow a name.
    """
    return _UNSAFE_CHARACTERS.sub(" ", text).strip()


def shortened(text: str) -> str:
    """Cut a long text to `LONGEST_LABEL` characters in the middle, since names often differ only at their end."""
    half = LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def is_number(value: object) -> bool:
    """Return whether the value is a number and not a boolean."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def in_order(values: Sequence[Any]) -> list[Any]:
    """Return each value once: the numbers rising, then the rest as they came."""
    distinct = {json.dumps(value): value for value in values}.values()
    return [*sorted(set(filter(is_number, distinct))), *(value for value in distinct if not is_number(value))]


def value_text(value: object) -> str:
    """Return a spec's value as one would write it in YAML."""
    match value:
        case str():
            return one_line(value)
        case float():
            return f"{value:.12g}"
        case list():
            return f"[{', '.join(map(value_text, value))}]"
        case {"kind": kind, **rest}:
            return value_text(kind) + (f" {value_text(rest)}" if rest else "")
        case dict():
            return f"{{{', '.join(f'{one_line(key)}: {value_text(each)}' for key, each in value.items())}}}"
        case _:
            return json.dumps(value)


def budget_text(budget: float) -> str:
    """Return a budget as text: a fraction such as 1/128 if it is a small power of two."""
    mantissa, exponent = math.frexp(budget)
    return f"1/{2 ** (1 - exponent)}" if mantissa == 0.5 and -16 < exponent < 1 else value_text(budget)


def noise_text(noise: Privatization) -> str:
    """Return what a privatization or a release protects, with its ε and δ, or its noise's shape and budget."""
    if noise.epsilon is not None and noise.delta is not None:
        return f"{noise.protects}, {epsilon_and_delta(noise.epsilon, noise.delta)}"
    return f"{noise.protects}, {noise.shape}, {budget_text(noise.budget)} nats"


def level_text(level: Level) -> str:
    """Return what a level protects, with its ε and δ, or its budget."""
    if level.epsilon is not None and level.delta is not None:
        return f"{level.protects}, {epsilon_and_delta(level.epsilon, level.delta)}"
    return f"{level.protects}, {budget_text(level.budget or 0)} nats"


def flat_fields(spec: Spec) -> dict[str, Any]:
    """Return a spec's values by dotted path, without its name and the settings that its model does not read."""
    return dict(_leaves(applied_fields(spec.model_dump(mode="json", exclude={"name"})), ()))


def _leaves(value: Any, path: tuple[object, ...]) -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each field under `path`. A list of plain values is one field."""
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(each, dict) for each in value)):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, (*path, key))
    else:
        yield ".".join(map(str, path)), value


def differing_fields(specs: Sequence[Spec]) -> list[dict[str, Any]]:
    """Return, for each spec, its value of every field that is not the same in all: None where it lacks the field."""
    flat = [flat_fields(spec) for spec in specs]
    paths = dict.fromkeys(path for fields in flat for path in fields)
    # `clipping: null` beside `clipping.kind: batch` is told by the latter, and a data set's hash by its name.
    sections = {path[:end] for path in paths for end, letter in enumerate(path) if letter == "."}
    varied = [p for p in paths if p not in sections and any(fields.get(p) != flat[0].get(p) for fields in flat)]
    shown = [path for path in varied if not (path == "data.sha256" and "data.dataset" in varied)]
    # What `auto` lacks is told by its kind.
    if 0 < len(tuned := [fields for fields in flat if fields["model.kind"] != "auto"]) < len(flat):
        told = {p for p in shown if p.startswith(("training.", "data.augment")) and not all(p in each for each in flat)}
        shown = [p for p in shown if p not in told or any(each.get(p) != tuned[0].get(p) for each in tuned)]
    return [{path: fields.get(path) for path in shown} for fields in flat]


def values_text(values: dict[str, Any]) -> str:
    """Return values as in `weight_decay = 0.01, count = 8`, with a whole path only where its last word is unclear."""
    named = zip(field_names([*values]), values.values(), strict=True)
    return ", ".join(f"{name} = {value_text(value)}" for name, value in named)


def experiment_labels(experiments: Sequence[Experiment], values: Sequence[dict[str, Any]]) -> list[str]:
    """Return a unique label for each experiment: its name, unless all have the same, and what sets it apart."""
    paths, names = _distinguishing_fields(values), [one_line(experiment.name or "") for experiment in experiments]
    more = ", …" if len(paths) < len(values[0]) else ""
    labels = []
    for experiment, name, own in zip(experiments, names, values, strict=True):
        difference = values_text({path: own[path] for path in paths}) + more
        if not paths or (name and more and names.count(name) == 1):
            labels.append(name_of(experiment))
        else:
            labels.append(f"{name}: {difference}" if name and len(set(names)) > 1 else difference)
    return unique_labels(labels, [each.id for each in experiments])


def _distinguishing_fields(values: Sequence[dict[str, Any]]) -> list[str]:
    """Return all the fields if they are few, and otherwise the first that each tell more experiments apart."""
    if len(values[0]) <= _FIELDS_IN_A_LABEL:
        return list(values[0])
    paths: list[str] = []
    groups = 1
    for path in values[0]:
        if (finer := len({value_text([own[each] for each in (*paths, path)]) for own in values})) > groups:
            paths, groups = [*paths, path], finer
    return paths[:_FIELDS_IN_A_LABEL]


def value_labels(experiments: Sequence[Experiment], values: Sequence[dict[str, Any]]) -> list[str]:
    """Return a unique label for each of a sweep's experiments, from its values in the grid."""
    labels = [values_text(own) or name_of(experiment) for experiment, own in zip(experiments, values, strict=True)]
    return unique_labels(labels, [each.id for each in experiments])


def unique_labels(labels: Sequence[str], ids: Sequence[str]) -> list[str]:
    """Add the start of the experiment's id to each label that would look like another."""
    counts = Counter(map(shortened, labels))
    return [
        f"{label} ({id[:8]})" if counts[shortened(label)] > 1 else label for label, id in zip(labels, ids, strict=True)
    ]
