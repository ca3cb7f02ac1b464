"""Load a job's inputs: its data, and its experiment's stored replicas."""

from steadyfit.base.progress import OnProgress
from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN
from steadyfit.data.dataset import Dataset
from steadyfit.experiment.preparation import prepare_data
from steadyfit.spec.experiment import Spec
from steadyfit.stability.ensemble import Ensemble
from steadyfit.stability.replicas import TrainedReplicas
from steadyfit.transforms.prepared_data import PreparedData
from steadyfit_store.datasets import load_upload
from steadyfit_worker.attempt import Attempt, retry_during_outage


def prepare(attempt: Attempt, spec: Spec, on_progress: OnProgress | None = None) -> PreparedData:
    """Load the spec's data set and fit its transforms, reporting progress to `on_progress` or the attempt."""
    folders = attempt.store.settings

    def load(name: str) -> Dataset:
        if name in BUILTIN:
            return load_builtin(name, folders, attempt.report)
        return retry_during_outage(lambda: load_upload(attempt.store, name))

    return prepare_data(spec.data, spec.seed, load, folders, on_progress or attempt.report)


def open_ensemble(attempt: Attempt, on_progress: OnProgress | None = None) -> Ensemble:
    """Restore the trained ensemble of the attempt's experiment from its stored replicas."""

    def load() -> TrainedReplicas:
        assert experiment.replicas_artifact is not None
        with attempt.store.artifacts.local(experiment.replicas_artifact) as path:
            return TrainedReplicas.load(path)

    experiment = attempt.transact(attempt.experiment)
    replicas = retry_during_outage(load)
    spec = Spec.model_validate(experiment.spec)
    return Ensemble.restore(spec, prepare(attempt, spec, on_progress), replicas)
