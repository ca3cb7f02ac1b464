"""What each kind of job does. Only job processes import this module, and torch with it."""

from typing import assert_never

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, joinedload

from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN
from steadyfit.data.dataset import Dataset
from steadyfit.data.prepare import Prepared
from steadyfit.devices import describe_environment
from steadyfit.input_stability import measure_input_stability
from steadyfit.privacy.privatize import privatize
from steadyfit.replicas import TrainedReplicas
from steadyfit.results import CurvePoint, Progress, round_deviations
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.training.diagnosis import warnings_about
from steadyfit.training.train import train
from steadyfit_store.datasets import load_upload
from steadyfit_store.experiments import curve
from steadyfit_store.tables import CurvePointRow, PrivatizationRow
from steadyfit_worker.attempt import Attempt, through_outage
from steadyfit_worker.checkpoints import Checkpoints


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

    def begin(session: Session) -> Spec:
        row = attempt.experiment(session)
        row.environment = environment
        return Spec.model_validate(row.spec)

    def store_input_stability(session: Session) -> None:
        attempt.experiment(session).input_stability = input_stability

    def store_point(point: CurvePoint, eigenvalues: list[float]) -> None:
        def replace(session: Session) -> None:
            # An earlier attempt may have come further than where this one started.
            stale = CurvePointRow.experiment_id == experiment_id, CurvePointRow.epoch >= point.epoch
            session.execute(delete(CurvePointRow).where(*stale))
            if point.epoch == 0:  # its checkpoint was not used, and has now lost its curve
                attempt.experiment(session).checkpoint_artifact = None
            session.add(CurvePointRow(experiment_id=experiment_id, eigenvalues=eigenvalues, **point.model_dump()))

        attempt.transact(replace, Progress(stage="training", done=point.epoch, total=spec.training.epochs))

    def publish(session: Session) -> None:
        row, points = attempt.experiment(session), curve(session, experiment_id)
        row.replicas_artifact, row.checkpoint_artifact = key, None
        row.warnings, row.round_deviations = warnings_about(points), round_deviations(points)

    environment = describe_environment().model_dump()
    spec = attempt.transact(begin)
    data = _prepare(attempt, spec)
    input_stability = measure_input_stability(spec, data).model_dump()
    attempt.transact(store_input_stability)
    checkpoints = Checkpoints(attempt)
    replicas = train(spec, data, store_point, checkpoints.offer, checkpoints.latest())
    key = attempt.put_artifact("replicas.safetensors", replicas.to_bytes())
    attempt.finish(publish)
    checkpoints.discard()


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
    folders = attempt.store.settings

    def load(name: str) -> Dataset:
        if name in BUILTIN:
            return load_builtin(name, folders, attempt.report)
        return through_outage(lambda: load_upload(attempt.store, name))

    return Prepared(spec.data, spec.seed, load, folders, attempt.report)
