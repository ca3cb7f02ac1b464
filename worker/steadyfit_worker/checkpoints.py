"""An experiment's latest checkpoint, from which a job that was stopped goes on."""

import logging
import time

from safetensors import SafetensorError
from sqlalchemy.orm import Session

from steadyfit.devices import choose_device
from steadyfit.training.checkpoint import Checkpoint
from steadyfit_store.artifacts import MissingArtifactError
from steadyfit_worker.attempt import Attempt

log = logging.getLogger(__name__)

_LEAST_SECONDS_APART = 1.0
# The most of a job's time that is spent on writing them.
_SHARE_OF_TIME = 0.05


class Checkpoints:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._artifacts = attempt, attempt.store.artifacts
        self._key = attempt.transact(lambda session: attempt.experiment(session).checkpoint_artifact)
        self._due = time.monotonic() + _LEAST_SECONDS_APART

    def latest(self) -> Checkpoint | None:
        if self._key is None:
            return None
        try:
            return Checkpoint.from_bytes(self._artifacts.path(self._key).read_bytes(), choose_device())
        except (MissingArtifactError, SafetensorError) as error:
            log.warning("Training starts over, since its checkpoint cannot be read: %s", error)
            return None

    def offer(self, checkpoint: Checkpoint) -> None:
        """Store it in place of the last one, if that is old enough."""
        if (started := time.monotonic()) < self._due:
            return
        key = self._attempt.put_artifact(f"epoch-{checkpoint.state.epoch}.safetensors", checkpoint.to_bytes())

        def publish(session: Session) -> None:
            self._attempt.experiment(session).checkpoint_artifact = key

        self._attempt.transact(publish)
        self.discard()
        self._key = key
        self._due = started + max((time.monotonic() - started) / _SHARE_OF_TIME, _LEAST_SECONDS_APART)

    def discard(self) -> None:
        """Remove the last one's file, once no row names it."""
        if self._key is not None:
            self._artifacts.discard(self._key)
