"""A job's latest checkpoint, from which it goes on after it was stopped."""

import math
import time

from safetensors import SafetensorError
from sqlalchemy.orm import Session

from steadyfit.base.devices import choose_device
from steadyfit.stability.checkpoint import Checkpoint
from steadyfit_store import jobs, shards
from steadyfit_store.artifacts import MissingArtifactError
from steadyfit_store.jobs import ClaimLost
from steadyfit_worker.attempt import Attempt

UNREADABLE = (MissingArtifactError, SafetensorError, KeyError)

_LEAST_SECONDS_APART, _MOST_SECONDS_APART = 1.0, 600.0
# The most of a job's time that is spent on writing them.
_SHARE_OF_TIME = 0.05


def read_checkpoint(attempt: Attempt, key: str) -> Checkpoint:
    """Raises one of `UNREADABLE`."""
    return Checkpoint.from_bytes(attempt.read(key), choose_device())


class Checkpoints:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._due = time.monotonic() + _LEAST_SECONDS_APART
        # The quickest so far, since any one write may have sat through an outage or a pause.
        self._seconds_a_write = math.inf

    @property
    def is_due(self) -> bool:
        return self._attempt.should_give_way or time.monotonic() >= self._due

    def offer(self, checkpoint: Checkpoint) -> None:
        """Store it if it is due. If the job should give way, also hand it back, and raise `ClaimLost`."""
        if self.is_due:
            self.store(checkpoint)
            if self._attempt.should_give_way:
                self._attempt.end(lambda session: jobs.requeue(session, self._attempt.claim))
                raise ClaimLost

    def store(self, checkpoint: Checkpoint) -> None:
        attempt, started = self._attempt, time.monotonic()
        key = attempt.put_scratch(f"before-epoch-{checkpoint.next_epoch}", checkpoint.to_bytes())

        def publish(session: Session) -> str | None:
            job = attempt.job(session)
            earlier, job.checkpoint_artifact = job.checkpoint_artifact, key
            if job.kind == "train":
                shards.forget(session, job.owner_id)
            return earlier

        if (earlier := attempt.transact(publish)) and earlier != key:
            attempt.discard(earlier)
        self._seconds_a_write = min(self._seconds_a_write, time.monotonic() - started)
        apart = min(self._seconds_a_write / _SHARE_OF_TIME, _MOST_SECONDS_APART)
        self._due = started + max(apart, _LEAST_SECONDS_APART)
