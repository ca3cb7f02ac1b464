"""The parts that show data sets with their ledgers, and the form that uploads one."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from steadyfit.base import gaussian_dp
from steadyfit.spec.privacy import USUAL_DELTA
from steadyfit_app import limits
from steadyfit_app.context import TheService
from steadyfit_app.datasets.preview import preview_upload
from steadyfit_app.datasets.routes import get_dataset, list_datasets
from steadyfit_app.datasets.uploads import Upload
from steadyfit_app.pagination import NameCursor
from steadyfit_app.releases.ledger import get_ledger
from steadyfit_app.ui.responses import PARTS, ROWS, html_response
from steadyfit_store.datasets import NAME, dataset_names

router = APIRouter(prefix=PARTS)

_EXPLAINED_EPSILONS = (0.25, 1, 4)


@router.get("/datasets")
def datasets_part(service: TheService, cursor: NameCursor = None) -> HTMLResponse:
    """Render a page of the list of data sets."""
    return html_response("datasets.html", page=list_datasets(service, ROWS, cursor), cursor=cursor)


@router.get("/datasets/{name}")
def dataset_part(name: str, service: TheService) -> HTMLResponse:
    """Render a data set, with its ledger and the form that trains a private model on it."""
    dataset = get_dataset(name, service)
    ledger = get_ledger(name, service) if dataset.status == "succeeded" else None
    bounds = {each: gaussian_dp.bound_of(gaussian_dp.mu_for(each, USUAL_DELTA)) for each in _EXPLAINED_EPSILONS}
    return html_response("dataset.html", dataset=dataset, ledger=ledger, bounds=bounds, delta=USUAL_DELTA)


@router.get("/upload")
def upload_part(service: TheService) -> HTMLResponse:
    """Render the form of an upload."""
    with service.store.database.reading() as session:
        names = dataset_names(session)
    return html_response("upload.html", names=names, name_rule=NAME.pattern, max_bytes=limits.UPLOAD_BYTES)


@router.post("/upload")
def upload_preview_part(upload: Upload, service: TheService) -> HTMLResponse:
    """Render how the files of that form would be read. Nothing is kept."""
    preview = preview_upload(service, upload.files, upload.reading(is_preview=True))
    return html_response("upload_preview.html", preview=preview)
