"""A job's latest checkpoint, from which it goes on after it was stopped."""

import math
import time
from typing import Protocol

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


class _State(Protocol):
    @property
    def name(self) -> str: ...
    def to_bytes(self) -> bytes: ...


def read_checkpoint(attempt: Attempt, key: str) -> Checkpoint:
    """Load a stored checkpoint onto this worker's device. Raises one of `UNREADABLE`."""
    return Checkpoint.from_bytes(attempt.read(key), choose_device())


class Checkpoints:
    """Stores an attempt's checkpoints, as often as a small share of its time allows."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._due = time.monotonic() + _LEAST_SECONDS_APART
        # The quickest so far, since any one write may have sat through an outage or a pause.
        self._write_seconds = math.inf

    @property
    def is_due(self) -> bool:
        """Whether a checkpoint should be stored now: enough time has passed, or the job has been told to yield."""
        return self._attempt.should_yield or time.monotonic() >= self._due

    def offer(self, checkpoint: _State) -> None:
        """Store the checkpoint if one is due. If the job must yield, also queue it again, and raise `ClaimLost`."""
        if self.is_due:
            self.store(checkpoint)
            if self._attempt.should_yield:
                self._attempt.end(lambda session: jobs.requeue(session, self._attempt.claim))
                raise ClaimLost

    def store(self, checkpoint: _State) -> None:
        """Store the checkpoint in place of the job's earlier one, and set when the next is due."""
        attempt, started = self._attempt, time.monotonic()
        key = attempt.put_scratch(checkpoint.name, checkpoint.to_bytes())

        def publish(session: Session) -> str | None:
            job = attempt.job(session)
            earlier, job.checkpoint_artifact = job.checkpoint_artifact, key
            if job.kind == "train":
                shards.delete_shards(session, job.owner_id)
            return earlier

        if (earlier := attempt.transact(publish)) and earlier != key:
            attempt.discard(earlier)
        self._write_seconds = min(self._write_seconds, time.monotonic() - started)
        interval = min(self._write_seconds / _SHARE_OF_TIME, _MOST_SECONDS_APART)
        self._due = started + max(interval, _LEAST_SECONDS_APART)
