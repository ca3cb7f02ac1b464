"""What each kind of job does. Only job processes import this module, and torch with it."""

from typing import assert_never

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, joinedload

from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN
from steadyfit.data.prepare import Prepared
from steadyfit.devices import describe_environment
from steadyfit.privacy.privatize import privatize
from steadyfit.replicas import TrainedReplicas
from steadyfit.results import CurvePoint, Progress
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.training.diagnosis import warnings_about
from steadyfit.training.train import train
from steadyfit_store.datasets import load_upload
from steadyfit_store.experiments import curve, get_experiment
from steadyfit_store.tables import CurvePointRow, ExperimentRow, PrivatizationRow
from steadyfit_worker.attempt import Attempt, through_outage


def handle(attempt: Attempt) -> None:
    match attempt.claim.kind:
        case "train":
            _train(attempt)
        case "privatize":
            _privatize(attempt)
        case _:
            assert_never(attempt.claim.kind)


def _train(attempt: Attempt) -> None:
    experiment_id = attempt.claim.owner_id

    def experiment(session: Session) -> ExperimentRow:
        row = get_experiment(session, experiment_id)
        assert row is not None
        return row

    def start_afresh(session: Session) -> Spec:
        session.execute(delete(CurvePointRow).where(CurvePointRow.experiment_id == experiment_id))
        row = experiment(session)
        row.environment = environment
        return Spec.model_validate(row.spec)

    def store_point(point: CurvePoint, eigenvalues: list[float]) -> None:
        row = CurvePointRow(experiment_id=experiment_id, eigenvalues=eigenvalues, **point.model_dump())
        progress = Progress(stage="training", done=point.epoch, total=spec.training.epochs)
        attempt.transact(lambda session: session.merge(row), progress)

    def publish(session: Session) -> None:
        row = experiment(session)
        row.replicas_artifact, row.warnings = key, warnings_about(curve(session, experiment_id))

    environment = describe_environment().model_dump()
    spec = attempt.transact(start_afresh)
    replicas = train(spec, _prepare(attempt, spec), store_point, attempt.report)
    key = attempt.put_artifact("replicas.safetensors", replicas.to_bytes())
    attempt.finish(publish)


def _privatize(attempt: Attempt) -> None:
    def privatization(session: Session) -> PrivatizationRow:
        mine = select(PrivatizationRow).where(PrivatizationRow.job_id == attempt.claim.job_id)
        return session.scalars(mine.options(joinedload(PrivatizationRow.experiment))).one()

    def publish(session: Session) -> None:
        privatization(session).result = result.model_dump()

    row = attempt.transact(privatization)
    assert row.experiment.replicas_artifact is not None
    replicas = TrainedReplicas.load(attempt.store.artifacts.path(row.experiment.replicas_artifact))
    spec = Spec.model_validate(row.experiment.spec)
    result = privatize(spec, _prepare(attempt, spec), replicas, Privacy.model_validate(row.entry))
    attempt.finish(publish)


def _prepare(attempt: Attempt, spec: Spec) -> Prepared:
    name, folders = spec.data.dataset, attempt.store.settings
    if name in BUILTIN:
        dataset = load_builtin(name, folders, attempt.report)
    else:
        dataset = through_outage(lambda: load_upload(attempt.store, name))
    return Prepared(dataset, spec.data, folders, attempt.report)
