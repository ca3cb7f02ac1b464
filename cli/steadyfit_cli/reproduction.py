"""`steadyfit reproduce`: run presets in this process, and show our figures beside the paper's."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.text import Text

import steadyfit
from steadyfit.base.folders import Folders
from steadyfit.client.answers import Answer
from steadyfit.data.local import LocalDatasets
from steadyfit.presets.catalog import ReadyCase, needs_images, ready_cases, select_presets
from steadyfit.presets.figures import figures
from steadyfit.presets.preset import Measure, Preset
from steadyfit.presets.setting import ScaleName
from steadyfit.spec.transforms import Backbone
from steadyfit_cli.display import new_table, progress_bar
from steadyfit_cli.views.caveats import caveats_of
from steadyfit_cli.views.metrics import BASELINE, default_metric, score_of
from steadyfit_cli.views.warnings import WARNINGS_HEADER, Footnotes

# Each measure's heading, the factor that it is shown at, and its format.
_COLUMNS: dict[Measure, tuple[str, int, str]] = {
    "accuracy": ("accuracy %", 100, ".1f"),
    "accuracy_gain": ("gain", 100, "+.1f"),
    "deviation": ("deviation", 1, ".3g"),
    "percent_deviation": ("% of norm", 1, ".3g"),
    "total_deviation": ("rounds' sum", 1, ".3g"),
    "sqrt_eigenvalue_sum": ("sqrt eig. sum", 1, ".3g"),
    "noise_cost": ("noise cost", 100, ".1f"),
}

_Outcome = steadyfit.Result | steadyfit.SteadyfitError


@dataclass(frozen=True)
class _Finished:
    case: ReadyCase
    outcome: _Outcome


def reproduce(name: str | None, scale: ScaleName, dataset: str | None, as_json: bool) -> bool:
    """Whether every case succeeded. All are checked before any runs, and one that fails does not stop the others."""
    presets, lookup = select_presets(name), LocalDatasets(Folders(), lambda _: None).info
    planned = {preset: ready_cases(preset, scale, dataset, lookup) for preset in presets}
    if not any(planned.values()):
        raise needs_images(presets[0], dataset)
    outcomes: dict[steadyfit.Spec, _Outcome] = {}
    reports = []
    for preset, cases in planned.items():
        if not cases:
            print(f"Left out: {needs_images(preset, dataset).errors[0].msg}", file=sys.stderr)
            continue
        finished = [_Finished(case, _run_once(case, outcomes)) for case in cases]
        reports.append(_as_data(preset, scale, finished))
        if not as_json:
            _print(preset, scale, finished)
    if as_json:
        print(json.dumps(reports))
    return all(isinstance(outcome, steadyfit.Result) for outcome in outcomes.values())


def _run_once(case: ReadyCase, outcomes: dict[steadyfit.Spec, _Outcome]) -> _Outcome:
    """Presets share their baselines."""
    spec = case.spec.model_copy(update={"name": None})
    if spec not in outcomes:
        try:
            with progress_bar(title=case.spec.name) as on_progress:
                outcomes[spec] = steadyfit.run(spec, on_progress=on_progress)
        except (steadyfit.DivergedError, steadyfit.ReplicaError, steadyfit.SpecError) as error:
            outcomes[spec] = error
    return outcomes[spec]


def _as_data(preset: Preset, scale: ScaleName, finished: Sequence[_Finished]) -> dict[str, Any]:
    cases: list[dict[str, Any]] = []
    for each in finished:
        case: dict[str, Any] = {
            "label": each.case.label,
            "spec": each.case.spec.model_dump(mode="json"),
            "paper": each.case.paper,
        }
        if isinstance(each.outcome, steadyfit.Result):
            result = each.outcome.model_dump(mode="json", exclude={"spec"})
            cases.append(case | {"ours": figures(each.outcome), "result": result, "error": None})
        else:
            error = {"code": each.outcome.code, "detail": str(each.outcome)}
            cases.append(case | {"ours": None, "result": None, "error": error})
    return {"name": preset.name, "section": preset.section, "scale": scale, "claim": preset.claim, "cases": cases}


def _print(preset: Preset, scale: ScaleName, finished: Sequence[_Finished]) -> None:
    # Wide enough that no cell is ever folded: the terminal wraps what it must.
    console = Console(highlight=False, markup=False, emoji=False, width=1000)
    console.print(f"\n{preset.section or 'Our own:'} {preset.name}, at the {scale} scale", style="bold")
    console.print(f"The paper: {preset.claim}" if preset.section else preset.claim)
    inputs = ", ".join(dict.fromkeys(_inputs(each.case.spec) for each in finished))
    has_figures = any(measure in each.case.paper for each in finished for measure in preset.measures)
    brackets = " The paper's figures are in brackets." if has_figures else ""
    console.print(f"Ours: {inputs}; size is replicas x rows x epochs.{brackets}")
    results = {
        each.case.label: Answer(each.outcome.model_dump())
        for each in finished
        if isinstance(each.outcome, steadyfit.Result)
    }
    metric = default_metric(result.summary for result in results.values())
    footnotes = Footnotes((label, _warnings(result)) for label, result in results.items())
    # The paper has only accuracy, so a regression's metric needs a column of its own.
    own = [metric] * (metric not in _COLUMNS)
    table = new_table(
        ["", "size", *(_COLUMNS[measure][0] for measure in preset.measures), *own, BASELINE, WARNINGS_HEADER]
    )
    notes: list[str] = []
    for each in finished:
        case, outcome, result = each.case, each.outcome, results.get(each.case.label)
        ours = figures(outcome) if isinstance(outcome, steadyfit.Result) else {}
        cells = [score_of(result and result.summary, name) for name in own]
        cells += [score_of(result, metric, "baseline_"), footnotes.marks(_warnings(result) if result else ())]
        measures = (_cell(measure, ours, case.paper) for measure in preset.measures)
        table.add_row(Text(case.label), _size(case.spec), *measures, *(cell or "-" for cell in cells))
        if result is None:
            notes.append(f"{case.label}: FAILED. {outcome}")
        elif (entries := result.privatizations) and not case.spec.training.restarts:
            kept = ", ".join(f"{score_of(entry, metric)} at {entry.budget:g} nats" for entry in entries)
            notes.append(f"{case.label}: of {score_of(entries[0], metric, 'clean_')}, noise leaves {kept}.")
    console.print(table)
    protected = {entry.protects for result in results.values() for entry in result.privatizations}
    has_restarts = bool(protected) and any(each.case.spec.training.restarts for each in finished)
    for note in [*notes, *footnotes.paragraphs(), *caveats_of(protected, has_restarts)]:
        console.print(note)


def _warnings(result: Answer) -> list[str]:
    """Return the warnings of a result's replicas, and of all its noised models."""
    return [*result.warnings, *(warning for entry in result.privatizations for warning in entry.warnings)]


def _inputs(spec: steadyfit.Spec) -> str:
    backbones = [transform.model for transform in spec.data.transforms if isinstance(transform, Backbone)]
    return " through ".join([spec.data.dataset, *backbones])


def _size(spec: steadyfit.Spec) -> str:
    rows = getattr(spec.replicas.sampling, "size", (spec.data.pool_size or 0) // 2)
    return f"{spec.replicas.count}x{rows}x{spec.training.epochs}"


def _cell(measure: Measure, ours: dict[Measure, float], paper: dict[Measure, float]) -> str:
    _, factor, style = _COLUMNS[measure]
    cell = format(ours[measure] * factor, style) if measure in ours else "-"
    return f"{cell} ({paper[measure] * factor:{style}})" if measure in paper else cell
