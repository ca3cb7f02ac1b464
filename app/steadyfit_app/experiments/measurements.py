"""What an experiment measured: curves, eigenvalues, its input's stability and the replicas themselves."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from sqlalchemy import select

from steadyfit.base.frozen import FrozenModel
from steadyfit.stability.results import CURVE_FIELDS, CurvePoint, Stability
from steadyfit_app.context import TheService
from steadyfit_app.csv_files import CSV_RESPONSES, Format
from steadyfit_app.downloads import Download
from steadyfit_app.experiments.views import find_experiment, replicas_key
from steadyfit_app.metric_columns import OF_A_CURVE, metric_cells, metric_columns, metrics_in
from steadyfit_app.pagination import Page
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.streamed import streamed_csv, streamed_page
from steadyfit_app.work import Id
from steadyfit_store.curves import points_before_last, read_curves
from steadyfit_store.tables import CurvePointRow

router = APIRouter(prefix="/v1/experiments/{id}", tags=["measurements"], responses=problem_responses(404))


class Spectrum(FrozenModel):
    """The eigenvalues of the replicas' covariance at one epoch."""

    epoch: int
    """The epoch that they were measured at."""
    eigenvalues: list[float]
    """One fewer than there are replicas, descending."""


@router.get("/curves", response_model=Page[CurvePoint], responses=CSV_RESPONSES)
def get_curves(id: Id, service: TheService, format: Format = "json") -> Response:
    """Every point measured so far, by epoch, on one page."""
    with service.store.database.reading() as session:
        ids = [find_experiment(session, id).id]
        points = (point for _, point in read_curves(service.store.database, session, ids))
        if format == "json":
            return streamed_page(points)
        metrics = metrics_in(points_before_last(session, ids))  # a classifier's last epoch alone makes no curve
    columns = [*CURVE_FIELDS, *metric_columns(OF_A_CURVE, metrics)]
    rows = (vars(point) | metric_cells(point, OF_A_CURVE, metrics) for point in points)
    return streamed_csv(f"curves-{id}.csv", columns, rows)


@router.get("/eigenvalues", responses=problem_responses(409))
def get_eigenvalues(
    id: Id,
    service: TheService,
    epoch: Annotated[int | None, Query(ge=0, lt=2**31, description="Left out, the latest one measured.")] = None,
) -> Spectrum:
    """The spectrum of the replicas' covariance."""
    with service.store.database.reading() as session:
        query = select(CurvePointRow.epoch, CurvePointRow.eigenvalues).filter_by(
            experiment_id=find_experiment(session, id).id
        )
        if epoch is not None:
            query = query.filter_by(epoch=epoch)
        row = session.execute(query.order_by(CurvePointRow.epoch.desc()).limit(1)).first()
    if row is not None:
        return Spectrum(epoch=row.epoch, eigenvalues=row.eigenvalues)
    if epoch is None:
        raise Refusal(409, "not_measured", "Nothing has been measured yet. See the experiment's `status`.")
    raise Refusal(404, "not_found", f"Epoch {epoch} has not been measured. The curves list those that have.")


@router.get("/input-stability", responses=problem_responses(409))
def get_input_stability(id: Id, service: TheService) -> Stability:
    """How far the transformed data itself varies between subsets. A subset's vector is its class means."""
    with service.store.database.reading() as session:
        measured = find_experiment(session, id).input_stability
    if measured is None:
        detail = "The input is measured once the data is prepared, before training. See the experiment's `status`."
        raise Refusal(409, "not_measured", detail)
    return Stability.model_validate(measured)


@router.get(
    "/replicas",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/octet-stream": {}}}, **problem_responses(409)},
)
def download_replicas(id: Id, service: TheService, download: Download) -> StreamingResponse:
    """A safetensors file: `parameters` [replicas, m], `initial` [m] and `membership` [replicas, training rows].

    These are trained on private rows and carry no noise. They must not leave the lab.
    """
    with service.store.database.reading() as session:
        key = replicas_key(find_experiment(session, id))
    return download(key, f"replicas-{id}.safetensors")
