"""Checks that refuse work on replicas whose file is gone.

They wait for the storage, so call them before opening a write transaction.
"""

from steadyfit_app.experiments.views import find_experiment
from steadyfit_app.privatizations.views import find_privatization
from steadyfit_store.store import Store


def check_replicas_of(store: Store, experiment_id: str) -> None:
    """Raise `MissingArtifactError` if the experiment has stored replicas and their file is gone."""
    with store.database.reading() as session:
        key = find_experiment(session, experiment_id).replicas_artifact
    if key is not None:
        store.artifacts.size(key)


def check_replicas_behind(store: Store, privatization_id: str) -> None:
    """Apply `check_replicas_of` to the experiment that a privatization belongs to."""
    with store.database.reading() as session:
        experiment_id = find_privatization(session, privatization_id).experiment_id
    check_replicas_of(store, experiment_id)
