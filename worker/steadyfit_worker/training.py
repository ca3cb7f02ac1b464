"""The job that trains an experiment's replicas."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from steadyfit.devices import describe_environment
from steadyfit.input_stability import measure_input_stability
from steadyfit.results import CurvePoint, Progress, round_deviations
from steadyfit.spec.experiment import Spec
from steadyfit.training.diagnosis import warnings_about
from steadyfit.training.train import train
from steadyfit_store.experiments import curve
from steadyfit_store.tables import CurvePointRow
from steadyfit_worker.attempt import Attempt
from steadyfit_worker.checkpoints import Checkpoints
from steadyfit_worker.inputs import prepare


def train_experiment(attempt: Attempt) -> None:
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
    data = prepare(attempt, spec)
    input_stability = measure_input_stability(spec, data).model_dump()
    attempt.transact(store_input_stability)
    checkpoints = Checkpoints(attempt)
    replicas = train(spec, data, store_point, checkpoints.offer, checkpoints.latest())
    attempt.discard_earlier("replicas.safetensors")
    key = attempt.put_artifact("replicas.safetensors", replicas.to_bytes())
    attempt.finish(publish)
    checkpoints.discard()
