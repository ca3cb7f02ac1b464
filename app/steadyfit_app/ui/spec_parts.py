"""The parts that start work: the spec editor, and the presets."""

import json
from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.presets.setting import ScaleName
from steadyfit.spec.commented import commented_lines
from steadyfit.spec.experiment import Spec
from steadyfit.spec.files import parse_spec
from steadyfit.spec.reading import parse_fields, parse_json
from steadyfit.spec.sweep import SweepSpec, expand
from steadyfit_app import limits
from steadyfit_app.context import Service, TheService
from steadyfit_app.datasets.views import show_dataset
from steadyfit_app.experiments.views import find_experiment
from steadyfit_app.presets.routes import list_presets
from steadyfit_app.presets.views import PresetChoices, cases_of, find_preset
from steadyfit_app.problems import Refusal
from steadyfit_app.sweeps.routes import checked_points
from steadyfit_app.sweeps.views import find_sweep
from steadyfit_app.ui import drafts
from steadyfit_app.ui.responses import PARTS, html_response
from steadyfit_store.datasets import dataset_names, resolve_spec
from steadyfit_store.tables import ExperimentRow, SweepPointRow

router = APIRouter(prefix=PARTS)

_NO_EXACT_COPY = (
    "No grid gives exactly that sweep's experiments: it came from a preset, or some of them have been deleted. This "
    "text holds what they share. Check it before you start it."
)


@router.get("/new")
def editor_part(
    service: TheService,
    kind: Literal["experiment", "sweep"] = "experiment",
    dataset: str | None = None,
    experiment: str | None = None,
    sweep: str | None = None,
    preset: str | None = None,
    case: Annotated[int, Query(ge=1)] = 1,
    scale: ScaleName = "small",
) -> HTMLResponse:
    """Render the editor, with a copy of an experiment, a sweep or a preset's case, or else a first spec."""
    caveat = None
    with service.store.database.reading() as session:
        if experiment:
            row = find_experiment(session, experiment)
            fields = drafts.copy_of(Spec.model_validate(row.spec)) | {"name": row.name}
        elif sweep:
            fields, is_exact = _copy_of_sweep(session, sweep)
            caveat = None if is_exact else _NO_EXACT_COPY
        elif preset:
            cases = cases_of(session, find_preset(preset), _choices(session, scale, dataset))
            if case > len(cases):
                raise Refusal(404, "not_found", f"The preset has no case {case} here. Choose one on its page.")
            fields = drafts.copy_of(cases[case - 1].spec)
        else:
            first = drafts.first_sweep if kind == "sweep" else drafts.first_experiment
            fields = first(show_dataset(session, dataset or "digits"))
    return html_response("editor.html", text=drafts.as_text(fields), caveat=caveat, dataset=dataset)


@router.post("/new")
async def editor_check_part(request: Request, service: TheService) -> HTMLResponse:
    """Render what is wrong with the YAML in the body, or else what it would start. Nothing is stored."""
    return await run_in_threadpool(_checked, service, await request.body())


@router.get("/presets")
def presets_part() -> HTMLResponse:
    """Render the list of presets."""
    return html_response("presets.html", presets=list_presets().items)


@router.get("/presets/{name}")
def preset_part(name: str, service: TheService, scale: ScaleName = "small", dataset: str | None = None) -> HTMLResponse:
    """Render a preset's cases at one scale and on one data set, or why that data set suits none."""
    preset, cases, error = find_preset(name), [], None
    with service.store.database.reading() as session:
        choices, names = _choices(session, scale, dataset), dataset_names(session)
        try:
            cases = cases_of(session, preset, choices)
        except SpecError as refusal:
            error = " ".join(dict.fromkeys(each.msg for each in refusal.errors))
    chosen = choices.model_dump(exclude_none=True)
    return html_response("preset.html", preset=preset, chosen=chosen, cases=cases, error=error, names=names)


def _choices(session: Session, scale: ScaleName, dataset: str | None) -> PresetChoices:
    return PresetChoices(scale=scale, dataset=show_dataset(session, dataset).name if dataset else None)


def _copy_of_sweep(session: Session, sweep_id: str) -> tuple[drafts.Fields, bool]:
    """Return a base and a grid for a stored sweep, which keeps neither, and whether they give exactly its specs."""
    sweep = find_sweep(session, sweep_id)
    query = select(SweepPointRow.values, ExperimentRow.spec).filter_by(sweep_id=sweep_id)
    query = query.join(ExperimentRow, ExperimentRow.id == SweepPointRow.experiment_id).order_by(SweepPointRow.position)
    rows = session.execute(query).all()
    specs = [Spec.model_validate(spec) for _, spec in rows]
    grid = {
        column: [*{json.dumps(values[at]): values[at] for values, _ in rows}.values()]
        for at, column in enumerate(sweep.columns)
    }
    base = drafts.shared_fields([*map(drafts.copy_of, specs)])
    fields = {"name": sweep.name, "base": base, "grid": grid} | ({"metric": sweep.metric} if sweep.metric else {})
    # Where the sweep gave no privacy entries, each point has the default for its model and sampling.
    with_default_privacy = fields | {"base": {name: value for name, value in base.items() if name != "privacy"}}
    for candidate in (fields, with_default_privacy):
        with suppress(SpecError):
            points = expand(SweepSpec.model_validate(candidate), partial(resolve_spec, session))
            if [point.spec for point in points] == specs:
                return candidate, True
    return fields, False


def _checked(service: Service, text: bytes) -> HTMLResponse:
    """Check the text as the API checks the JSON that the page would send for it."""
    try:
        body = _as_json(parse_fields(text, "the text"))
        limits.check_depth(fields := parse_json(body))
        is_sweep = isinstance(fields, dict) and not {"base", "grid"}.isdisjoint(fields)
        with service.store.database.reading() as session:
            specs = _sweep_specs(session, fields) if is_sweep else [resolve_spec(session, parse_spec(fields))]
        limits.check_curves(specs, within=("base",) if is_sweep else ())
    except SpecError as refusal:
        return html_response("editor_check.html", errors=refusal.errors)
    explained = "\n".join(commented_lines(specs[0], drafts.copy_of(specs[0]), ""))
    return html_response("editor_check.html", errors=(), body=body, is_sweep=is_sweep, specs=specs, explained=explained)


def _sweep_specs(session: Session, fields: object) -> list[Spec]:
    try:
        sweep = SweepSpec.model_validate(fields)
    except ValidationError as failure:
        raise SpecError([FieldError(error["loc"], error["msg"]) for error in failure.errors()]) from None
    return [point.spec for point in checked_points(sweep, session)]


def _as_json(fields: object) -> str:
    """Raises `SpecError` as soon as the JSON is too long, since YAML's aliases can make a few lines endless."""
    pieces, length = [], 0
    try:
        for piece in json.JSONEncoder(default=str).iterencode(fields):
            if (length := length + len(piece)) > limits.JSON_BYTES:
                raise ValueError(f"it is longer than the limit of {limits.JSON_BYTES:,} bytes")
            pieces.append(piece)
        parse_json(body := "".join(pieces))  # 1 and "1" are two keys in YAML, and one here
    except (ValueError, TypeError, RecursionError) as error:
        raise SpecError([FieldError((), f"This cannot be sent as JSON: {error}. Write it more plainly.")]) from None
    return body
