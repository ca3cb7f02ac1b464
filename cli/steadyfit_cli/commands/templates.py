"""The specs that `steadyfit init` starts from."""

from functools import cache
from typing import Any, NamedTuple

import steadyfit
from steadyfit.base.messages import did_you_mean
from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.presets.catalog import PRESETS, needs_images, ready_cases
from steadyfit.presets.setting import ScaleName
from steadyfit.spec.applied import applied_fields
from steadyfit.spec.commented import comment, commented_lines
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.files import parse_spec
from steadyfit.spec.sweep import SweepSpec

_GRID = "  training.weight_decay: [0.001, 0.01, 0.1]"
_AUTO_GRID = "  privacy.0.epsilon: [0.5, 1, 2]"
_ABOUT_AUTO = "# For a model to publish, with a proved guarantee and nothing to tune, use `steadyfit init --auto`."
_MAX_VALIDATION_ROWS = 5000


def template(
    dataset: str | None, preset: str | None, case: int, scale: ScaleName, *, is_sweep: bool, is_auto: bool
) -> str:
    """Return the YAML that `steadyfit init` writes. It needs a service only for an uploaded data set's size."""
    preface: list[str] = []
    size_of = cache(_size)  # so that the service is asked once
    if preset is None:
        data: dict[str, Any] = {"dataset": "digits" if dataset is None else dataset}
        if is_sweep:
            data["validation_size"] = min(size_of(data["dataset"]).records // 5, _MAX_VALIDATION_ROWS)
        spec = parse_spec({"data": data} | ({"model": {"kind": "auto"}} if is_auto else {}))
        preface = [] if is_auto else [_ABOUT_AUTO]
    else:
        spec, preface = _of_preset(preset, case, scale, dataset)
    shown = applied_fields(spec.model_dump(mode="json"))
    if is_auto:  # it takes a fixed number of steps
        del shown["training"]
    if is_sweep:
        about = {name: comment(field.description or "", "") for name, field in SweepSpec.model_fields.items()}
        lines = [*about["name"], "name: null", "", *about["base"], "base:", *commented_lines(spec, shown, "  "), ""]
        metric = "auc" if size_of(spec.data.dataset).classes == 2 else "null"
        lines += [*about["grid"], "grid:", _AUTO_GRID if is_auto else _GRID, "", *about["metric"], f"metric: {metric}"]
    else:
        lines = [*commented_lines(spec, shown, "")]
    usage = "# Queue this with `steadyfit submit FILE`. A field that is left out gets its default."
    return "\n".join([usage, *preface, "", *lines, ""])


def builtin(name: str) -> DatasetInfo:
    """Describe a built-in data set. Raises `SpecError` for any other, since only the service knows those."""
    if name not in BUILTIN:
        raise unknown_dataset(name, [], "start the service")
    return BUILTIN[name]


class _Size(NamedTuple):
    """A data set's classes, and the records that a spec's sizes count: training rows, or their persons."""

    records: int
    classes: int | None


def _size(dataset: str) -> _Size:
    """Return the size of a built-in data set, or ask the service for that of an upload."""
    if dataset in BUILTIN:
        return _Size(BUILTIN[dataset].train_rows, BUILTIN[dataset].classes)
    with steadyfit.Client() as client:
        found = client.wait(client.dataset(dataset))
    return _Size(found.persons or found.train_rows, found.classes)


def _of_preset(name: str, case: int, scale: ScaleName, dataset: str | None) -> tuple[steadyfit.Spec, list[str]]:
    """Return the spec of a preset's case, counted from 1, and comment lines that list all its cases."""
    known = {preset.name: preset for preset in PRESETS}
    if name not in known:
        raise steadyfit.InputError(f"There is no preset {name!r}.{did_you_mean(name, known)} Use: {', '.join(known)}.")
    try:  # the service may have features stored that spare the preset its backbone
        with steadyfit.Client() as client:
            served = client.preset(name, scale=scale, dataset=dataset).cases
        cases = [(each.label, parse_spec(each.spec)) for each in served]
    except steadyfit.UnreachableError:
        if dataset not in (None, *BUILTIN):
            raise
        cases = [(each.label, each.spec) for each in ready_cases(known[name], scale, dataset, builtin)]
    if not cases:
        raise needs_images(known[name], dataset)
    listed = [f"{number}: {label}" for number, (label, _) in enumerate(cases, start=1)]
    if case > len(cases):
        raise steadyfit.InputError("\n  ".join([f"{name} has no case {case}. Choose one of:", *listed]))
    about = f"Case {case} of the preset {name}, at the {scale} scale. {known[name].claim} Its cases, for --case:"
    return cases[case - 1][1], [*comment(about, ""), *(f"#   {line}" for line in listed)]
