"""Store a curve as it is measured. A transaction for each epoch would take longer than a linear model's epoch."""

import math
import time

from steadyfit.base.progress import Progress
from steadyfit.stability.results import CurvePoint
from steadyfit_store.experiments import store_points
from steadyfit_worker.attempt import Attempt

_SECONDS_APART = 0.5


class CurveWriter:
    """Buffers an attempt's curve points, and stores them together with its progress."""

    def __init__(self, attempt: Attempt, epochs: int) -> None:
        self._attempt, self._epochs = attempt, epochs
        self._buffer: list[tuple[CurvePoint, list[float]]] = []
        self._stored_at = -math.inf

    def add(self, point: CurvePoint, eigenvalues: list[float]) -> None:
        """Buffer a point, and store the buffer if that is due."""
        self._buffer.append((point, eigenvalues))
        self.flush_if_due()

    def flush_if_due(self) -> None:
        """Store the buffer if enough time has passed since it was last stored."""
        if time.monotonic() - self._stored_at >= _SECONDS_APART:
            self.flush()

    def flush(self) -> None:
        """Store the buffer now. Call it at any end, and before a checkpoint, after which no epoch is measured again."""
        if points := self._buffer:
            attempt, self._buffer = self._attempt, []
            progress = Progress(stage="training", done=points[-1][0].epoch, total=self._epochs)
            attempt.transact(lambda session: store_points(session, attempt.claim.owner_id, points), progress)
            self._stored_at = time.monotonic()
