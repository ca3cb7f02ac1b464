"""Delete experiments, sweeps and data sets, with their files."""

import logging

from fastapi import APIRouter

from steadyfit_app.context import Service, TheService
from steadyfit_app.datasets.large import sketch_if_earlier
from steadyfit_app.datasets.views import DatasetName, show_dataset
from steadyfit_app.experiments.views import find_experiment
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.sweeps.views import find_sweep
from steadyfit_app.work import Id
from steadyfit_store import deletion
from steadyfit_store.artifacts import StorageUnavailableError
from steadyfit_store.database import OUTAGE
from steadyfit_store.datasets import NAME
from steadyfit_store.sweeps import experiment_ids

log = logging.getLogger(__name__)

router = APIRouter(prefix="/v1", responses=problem_responses(404))


@router.delete("/experiments/{id}", status_code=204, tags=["experiments"])
def delete_experiment(id: Id, service: TheService) -> None:
    """Stop it, and delete it for good with its files, privatizations, audits and baselines.

    Its releases stay, and so does what they have spent in the ledger. A bound that an audit has refuted stays refuted.
    """
    with service.store.database.writing() as session:
        deletion.delete_experiments(session, [find_experiment(session, id).id])
    _remove_files(service)


@router.delete("/sweeps/{id}", status_code=204, tags=["sweeps"])
def delete_sweep(id: Id, service: TheService) -> None:
    """Delete the sweep and every experiment of it, as DELETE /v1/experiments/{id} does."""
    with service.store.database.writing() as session:
        deletion.delete_experiments(session, session.scalars(experiment_ids(find_sweep(session, id).id)).all())
    _remove_files(service)


@router.delete("/datasets/{name}", status_code=204, tags=["data sets"], responses=problem_responses(409))
def delete_dataset(name: DatasetName, service: TheService) -> None:
    """Delete an upload that no experiment reads, and the features cached of it.

    Its releases stay, and so does its ledger. If that has a release or a cap, a sketch of a table's rows stays too, so
    that a later file with most of them joins the ledger.
    """
    if NAME.fullmatch(name):
        sketch_if_earlier(service.store, name)
    with service.store.database.writing() as session:
        if show_dataset(session, name).builtin:
            raise Refusal(409, "builtin_dataset", f"{name!r} comes with steadyfit. Only uploads can be deleted.")
        deletion.delete_dataset(session, name)
    _remove_files(service)


def _remove_files(service: Service) -> None:
    try:
        deletion.collect_garbage(service.store)
    except (*OUTAGE, OSError, StorageUnavailableError) as error:
        log.warning("Deleted files could not be removed yet, so a worker will do it: %s", error)
