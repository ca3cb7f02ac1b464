"""Names for lines and rows: what tells experiments apart, in few words."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from steadyfit.base.messages import field_names
from steadyfit.spec.experiment import Spec
from steadyfit_app.experiments.views import Experiment
from steadyfit_app.sweeps.views import SweepSummary

_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")
_FIELDS_IN_A_LABEL = 3
LONGEST_LABEL = 70


def name_of(named: Experiment | SweepSummary) -> str:
    kind = "Experiment" if isinstance(named, Experiment) else "Sweep"
    return one_line(named.name or "") or f"{kind} {named.id[:8]}"


def one_line(text: str) -> str:
    """XML has no way to write a control character or a noncharacter, so an SVG file with one would not open.

    An override of the writing direction would turn round the figures that follow a name.
    """
    return _UNWRITABLE.sub(" ", text).strip()


def shortened(text: str) -> str:
    """From the middle, since names often differ only at their end."""
    half = LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def in_order(values: Sequence[Any]) -> list[Any]:
    """Each value once: the numbers rising, then the rest as they came."""
    distinct = {json.dumps(value): value for value in values}.values()
    return [*sorted(set(filter(is_number, distinct))), *(value for value in distinct if not is_number(value))]


def value_text(value: object) -> str:
    """A spec's value, as one would write it in YAML."""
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
    mantissa, exponent = math.frexp(budget)
    return f"1/{2 ** (1 - exponent)}" if mantissa == 0.5 and -16 < exponent < 1 else value_text(budget)


def flat_fields(spec: Spec) -> dict[str, Any]:
    """By dotted path. The name is left out, since it changes no result."""
    return dict(_leaves(spec.model_dump(mode="json", exclude={"name"}), ()))


def _leaves(value: Any, path: tuple[object, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(each, dict) for each in value)):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(each, (*path, key))
    else:
        yield ".".join(map(str, path)), value


def differing_fields(specs: Sequence[Spec]) -> list[dict[str, Any]]:
    """For each spec, its value of every field that is not the same in all: None where it lacks the field."""
    flat = [flat_fields(spec) for spec in specs]
    paths = dict.fromkeys(path for fields in flat for path in fields)
    # `clipping: null` beside `clipping.kind: batch` is told by the latter, and a data set's hash by its name.
    sections = {path[:end] for path in paths for end, letter in enumerate(path) if letter == "."}
    varied = [p for p in paths if p not in sections and any(fields.get(p) != flat[0].get(p) for fields in flat)]
    told = [path for path in varied if not (path == "data.sha256" and "data.dataset" in varied)]
    return [{path: fields.get(path) for path in told} for fields in flat]


def values_text(values: dict[str, Any]) -> str:
    """As `weight_decay = 0.01, count = 8`. A field keeps its whole path only where its last word would not do."""
    named = zip(field_names([*values]), values.values(), strict=True)
    return ", ".join(f"{name} = {value_text(value)}" for name, value in named)


def experiment_labels(experiments: Sequence[Experiment], values: Sequence[dict[str, Any]]) -> list[str]:
    """Each one's name, unless all have the same, and then what sets it apart."""
    paths, names = _telling(values), [one_line(experiment.name or "") for experiment in experiments]
    more = ", …" if len(paths) < len(values[0]) else ""
    labels = []
    for experiment, name, own in zip(experiments, names, values, strict=True):
        apart = values_text({path: own[path] for path in paths}) + more
        if not paths or (name and more and names.count(name) == 1):
            labels.append(name_of(experiment))
        else:
            labels.append(f"{name}: {apart}" if name and len(set(names)) > 1 else apart)
    return _distinct(labels, experiments)


def _telling(values: Sequence[dict[str, Any]]) -> list[str]:
    """All the fields if they are few, and otherwise the first that each tell more experiments apart."""
    if len(values[0]) <= _FIELDS_IN_A_LABEL:
        return list(values[0])
    paths: list[str] = []
    groups = 1
    for path in values[0]:
        if (finer := len({value_text([own[each] for each in (*paths, path)]) for own in values})) > groups:
            paths, groups = [*paths, path], finer
    return paths[:_FIELDS_IN_A_LABEL]


def value_labels(experiments: Sequence[Experiment], values: Sequence[dict[str, Any]]) -> list[str]:
    """Of a sweep's experiments."""
    labels = [values_text(own) or name_of(experiment) for experiment, own in zip(experiments, values, strict=True)]
    return _distinct(labels, experiments)


def _distinct(labels: Sequence[str], experiments: Sequence[Experiment]) -> list[str]:
    counts = Counter(map(shortened, labels))
    return [
        f"{label} ({experiment.id[:8]})" if counts[shortened(label)] > 1 else label
        for label, experiment in zip(labels, experiments, strict=True)
    ]
