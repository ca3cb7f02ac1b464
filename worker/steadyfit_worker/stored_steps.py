"""The steps of an audit, a baseline or a privacy curve, which are a job's progress and its checkpoints."""

import logging

import safetensors.numpy

from steadyfit.base.arrays import Array
from steadyfit.base.progress import Progress, Stage
from steadyfit.base.steps import Steps
from steadyfit.stability.ensemble import Ensemble
from steadyfit_worker.attempt import Attempt
from steadyfit_worker.checkpoints import UNREADABLE, Checkpoints
from steadyfit_worker.inputs import open_ensemble

log = logging.getLogger(__name__)


def resume(attempt: Attempt, stage: Stage | None) -> tuple[Ensemble, Steps]:
    """Return the job's ensemble, and its steps as far as an earlier attempt has come.

    The steps are counted under `stage`. With None, the work reports its own progress.
    """
    checkpoints = Checkpoints(attempt)

    def on_step(steps: Steps) -> None:
        if stage:
            attempt.report(Progress(stage=stage, done=steps.done, total=steps.total))
        if steps.done < steps.total:
            checkpoints.offer(steps)

    def on_progress(progress: Progress) -> None:
        attempt.report(Progress(stage=stage, done=steps.done, total=steps.total) if stage and steps.total else progress)

    steps = Steps(_finished(attempt), on_step)
    return open_ensemble(attempt, on_progress), steps


def _finished(attempt: Attempt) -> dict[str, Array]:
    key = attempt.transact(attempt.job).checkpoint_artifact
    try:
        return safetensors.numpy.load(attempt.read(key)) if key else {}
    except UNREADABLE as error:
        log.warning("The job starts over, since its checkpoint cannot be read: %s", error)
        return {}
