"""A job's data, and its experiment's stored replicas."""

from steadyfit.data.builtin import load_builtin
from steadyfit.data.catalog import BUILTIN
from steadyfit.data.dataset import Dataset
from steadyfit.data.prepare import Prepared
from steadyfit.privacy.trained import Trained
from steadyfit.replicas import TrainedReplicas
from steadyfit.spec.experiment import Spec
from steadyfit_store.datasets import load_upload
from steadyfit_worker.attempt import Attempt, through_outage


def prepare(attempt: Attempt, spec: Spec) -> Prepared:
    folders = attempt.store.settings

    def load(name: str) -> Dataset:
        if name in BUILTIN:
            return load_builtin(name, folders, attempt.report)
        return through_outage(lambda: load_upload(attempt.store, name))

    return Prepared(spec.data, spec.seed, load, folders, attempt.report)


def open_trained(attempt: Attempt) -> Trained:
    def load() -> TrainedReplicas:
        assert experiment.replicas_artifact is not None
        with attempt.store.artifacts.local(experiment.replicas_artifact) as path:
            return TrainedReplicas.load(path)

    experiment = attempt.transact(attempt.experiment)
    replicas = through_outage(load)
    spec = Spec.model_validate(experiment.spec)
    return Trained(spec, prepare(attempt, spec), replicas)
