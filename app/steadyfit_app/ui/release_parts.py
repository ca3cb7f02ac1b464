"""The parts that show releases, and what a new one would spend."""

import logging
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.tasks.metrics import METRICS, metrics_of
from steadyfit_app.access import HasLabScope
from steadyfit_app.context import Service, TheService
from steadyfit_app.datasets.views import show_dataset
from steadyfit_app.experiments.views import show_experiment
from steadyfit_app.pagination import NumberCursor
from steadyfit_app.privatizations.routes import get_privatization
from steadyfit_app.releases.description import Description, describe_stored
from steadyfit_app.releases.ledger import datasets_with, get_ledger
from steadyfit_app.releases.preview import preview_release
from steadyfit_app.releases.routes import get_release, list_releases
from steadyfit_app.releases.views import Release
from steadyfit_app.ui.responses import PARTS, ROWS, html_response
from steadyfit_store.artifacts import MissingArtifactError, StorageRefusedError, StorageUnavailableError
from steadyfit_store.ledger_contents import contents_with
from steadyfit_store.tables import ExperimentRow, PrivatizationRow, ReleaseRow

log = logging.getLogger(__name__)

router = APIRouter(prefix=PARTS)


@router.get("/releases")
def releases_part(service: TheService, has_lab_scope: HasLabScope, cursor: NumberCursor = None) -> HTMLResponse:
    """Render a page of the list of releases, as far as the token may see them."""
    page = list_releases(service, has_lab_scope, ROWS, cursor)
    return html_response("releases.html", page=page, cursor=cursor, **_around(service, page.items, has_lab_scope))


@router.get("/releases/{id}")
def release_part(id: str, service: TheService, has_lab_scope: HasLabScope) -> HTMLResponse:
    """Render one release."""
    release = get_release(id, service, has_lab_scope)
    return html_response("release.html", release=release, **_around(service, [release], has_lab_scope))


@router.get("/privatizations/{id}/release")
def release_preview_part(id: str, service: TheService) -> HTMLResponse:
    """Render what a release of this privatization would spend and leave, with the button that makes it."""
    privatization = get_privatization(id, service)
    with service.store.database.reading() as session:
        preview, experiment = preview_release(session, id), show_experiment(session, privatization.experiment_id)
        dataset = show_dataset(session, experiment.spec.data.dataset)
    found: dict[str, object] = {
        "privatization": privatization,
        "experiment": experiment,
        "metrics": metrics_of(dataset.task),
    }
    found["left"] = _left
    return html_response("release_preview.html", preview=preview, ledger=get_ledger(dataset.name, service), **found)


def _left(cap: float, total: float) -> str:
    """Return the room under a cap to four digits. It is rounded down, as the total is rounded up."""
    room = Context(prec=4, rounding=ROUND_FLOOR).subtract(Decimal(repr(cap)), Decimal(f"{total:.12g}"))
    return f"{float(room):g}" if room > 0 else "nothing"


def _around(service: Service, releases: Sequence[Release], has_lab_scope: bool) -> dict[str, Any]:
    """Return what the releases' cards show beside their certificates. Outside the lab, that is what their files say."""
    # The baseline's metrics tell the class shares of the private rows, and a data set's name may tell anything.
    in_the_lab = releases if has_lab_scope else ()
    results = select(PrivatizationRow.id, PrivatizationRow.result)
    results = results.where(PrivatizationRow.id.in_([each.privatization_id for each in in_the_lab]))
    experiments = select(ExperimentRow.id, ExperimentRow.name, ExperimentRow.spec["data"]["dataset"].as_string())
    experiments = experiments.where(ExperimentRow.id.in_([each.experiment_id for each in in_the_lab]))
    stored = select(ReleaseRow.id, ReleaseRow.sha256, ReleaseRow.artifact)
    with service.store.database.reading() as session:
        rows = session.execute(stored.where(ReleaseRow.id.in_([each.id for each in releases]))).all()
        found = {
            "privatizations": {id: result for id, result in session.execute(results) if result},
            "experiments": {id: {"name": name, "dataset": data} for id, name, data in session.execute(experiments)},
            "ledgers": _ledger_names(session, {id: content for id, content, _ in rows if has_lab_scope}),
        }
    descriptions = _descriptions(service, {id: key for id, _, key in rows if key})
    return found | {"descriptions": descriptions, "has_lab_scope": has_lab_scope, "metrics": METRICS.values()}


def _descriptions(service: Service, keys: dict[str, str]) -> dict[str, Description]:
    """Describe the releases whose files can be read. The others keep their certificates, and a download says why."""
    found = {}
    for release_id, key in keys.items():
        try:
            found[release_id] = describe_stored(service.store.artifacts, key)
        except (MissingArtifactError, ValueError, KeyError) as error:
            log.warning("The file of the release %s cannot be read: %s", release_id, error)
        except (StorageUnavailableError, StorageRefusedError):
            break  # each of the others would wait as long
    return found


def _ledger_names(session: Session, contents: dict[str, str]) -> dict[str, str]:
    """Return for each release a data set that shows its ledger, if one is still stored: its own before any other."""
    names = {
        content: datasets_with(session, [content]) or datasets_with(session, contents_with(session, content))
        for content in set(contents.values())
    }
    return {release_id: names[content][0] for release_id, content in contents.items() if names[content]}
