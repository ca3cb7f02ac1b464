"""The paper's experiments: read them, and queue them as a sweep."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Response
from fastapi.openapi.models import Example
from sqlalchemy.orm import Session

from steadyfit.presets.catalog import PRESETS
from steadyfit.spec.sweep import Point
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.context import TheService
from steadyfit_app.idempotency import Idempotency
from steadyfit_app.pagination import Page
from steadyfit_app.presets.views import (
    Preset,
    PresetCase,
    PresetChoices,
    PresetSummary,
    cases_of,
    find_preset,
    summary_of,
)
from steadyfit_app.problems import problem_responses
from steadyfit_app.sweeps.submission import queue_sweep
from steadyfit_app.sweeps.views import Sweep
from steadyfit_app.workers import QueueChoice

router = APIRouter(prefix="/v1/presets", tags=["presets"], route_class=JsonRoute)

_NAMES = {"digits": Example(summary="group-clipping", value="group-clipping")}
_EXAMPLES = {
    "digits": Example(summary="Digits: only shows that all runs", value={"scale": "tiny", "dataset": "digits"})
}
Name = Annotated[str, Path(description="The preset's name.", openapi_examples=_NAMES)]


@router.get("")
def list_presets() -> Page[PresetSummary]:
    """All presets, in the paper's order, on one page."""
    return Page(items=[summary_of(preset) for preset in PRESETS])


@router.get("/{name}", responses=problem_responses(404))
def get_preset(name: Name, choices: Annotated[PresetChoices, Query()], service: TheService) -> Preset:
    """A preset's specs, each beside the paper's figures."""
    preset = find_preset(name)
    with service.store.database.reading() as session:
        cases = [PresetCase(label=c.label, spec=c.spec, paper=c.paper) for c in cases_of(session, preset, choices)]
    return Preset(**dict(summary_of(preset)), cases=cases)


@router.post("/{name}/sweeps", status_code=202, responses=problem_responses(404))
def submit_preset(
    name: Name,
    choices: Annotated[PresetChoices, Body(openapi_examples=_EXAMPLES)],
    idempotency: Idempotency,
    service: TheService,
    response: Response,
    queue: QueueChoice = "default",
) -> Sweep:
    """Queue all of a preset's experiments as one sweep, whose only varied column is `case`."""
    preset = find_preset(name)

    def points(session: Session) -> list[Point]:
        return [Point([case.label], case.spec) for case in cases_of(session, preset, choices)]

    label = f"{preset.name} ({choices.scale})"
    sweep = queue_sweep(service, idempotency, choices, points, name=label, columns=["case"], queue=queue)
    response.headers["Location"] = f"/v1/sweeps/{sweep.id}"
    return sweep
