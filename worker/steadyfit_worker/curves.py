"""Store a curve as it is measured. A transaction for each epoch would take longer than a linear model's epoch."""

import math
import time

from steadyfit.base.progress import Progress
from steadyfit.stability.results import CurvePoint
from steadyfit_store.experiments import store_points
from steadyfit_worker.attempt import Attempt

_SECONDS_APART = 0.5


class CurveWriter:
    def __init__(self, attempt: Attempt, epochs: int) -> None:
        self._attempt, self._epochs = attempt, epochs
        self._waiting: list[tuple[CurvePoint, list[float]]] = []
        self._stored_at = -math.inf

    def add(self, point: CurvePoint, eigenvalues: list[float]) -> None:
        self._waiting.append((point, eigenvalues))
        self.flush_if_due()

    def flush_if_due(self) -> None:
        if time.monotonic() - self._stored_at >= _SECONDS_APART:
            self.flush()

    def flush(self) -> None:
        """Call it before a checkpoint, from which these epochs would not be measured again, and at any end."""
        if points := self._waiting:
            attempt, self._waiting = self._attempt, []
            progress = Progress(stage="training", done=points[-1][0].epoch, total=self._epochs)
            attempt.transact(lambda session: store_points(session, attempt.claim.owner_id, points), progress)
            self._stored_at = time.monotonic()
