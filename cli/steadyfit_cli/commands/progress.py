"""Wait for work, with its progress on standard error."""

import math
import time
from datetime import timedelta

import rich.progress
from rich.table import Column
from rich.text import Text

import steadyfit
from steadyfit.client.answers import Answer, kind_of, noun
from steadyfit_cli.terminal import console, note, one_line
from steadyfit_cli.views.work import with_commands

_SECONDS_BETWEEN_LINES = 30
_USUAL_WAIT_SECONDS = 2


def follow(client: "steadyfit.Client", work: Answer, timeout: float | None = None, *, quiet: bool = False) -> Answer:
    """Wait for the work, with a progress bar unless `quiet`, and return its final state even if it failed."""
    try:
        if quiet:
            return client.wait(work, timeout=timeout)
        with _Bar() as bar:
            return client.wait(work, timeout=timeout, on_progress=lambda state: bar.show(state, *_step(client, state)))
    except steadyfit.WorkError as error:
        return error.work
    except KeyboardInterrupt:
        again = f"datasets {work.name}" if kind_of(work) == "datasets" else f"watch {work.id}"
        note(f"The work on the {noun(kind_of(work))} goes on. See `steadyfit {again}`.")
        raise


def _step(client: "steadyfit.Client", work: Answer) -> tuple[str, float, int]:
    """Return the work's current stage, the units finished, and the total of units, which is 0 if unknown."""
    if kind_of(work) == "sweeps":
        ended = work.count - work.counts.queued - work.counts.running
        running = client.experiments(f"sweep_id={work.id}", "status=running") if work.counts.running else []
        trained = sum(each.summary.epoch / each.spec.training.epochs for each in running if each.summary)
        return "experiments", ended + min(trained, 0.99 * len(running), work.count - ended), work.count
    if progress := work.get("progress"):
        return progress.stage, progress.done, progress.total
    return f"{noun(kind_of(work))} {work.status}", 0, 0


class _TimeLeft(rich.progress.ProgressColumn):
    """A column of the bar that shows the estimated time left, once there is an estimate."""

    def render(self, task: rich.progress.Task) -> Text:
        seconds = task.time_remaining
        return Text(f"{timedelta(seconds=math.ceil(seconds))} left" if seconds else "")


class _Bar(rich.progress.Progress):
    """One bar, which starts anew at each stage. In a log it is a line at each stage, and then twice a minute."""

    def __init__(self) -> None:
        words = rich.progress.TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold"))
        errors = console(stderr=True)
        super().__init__(
            *(words, rich.progress.BarColumn(), rich.progress.TimeElapsedColumn(), _TimeLeft()),
            console=errors,
            transient=True,
            disable=not errors.is_interactive,
            speed_estimate_period=math.inf,  # an epoch may take many minutes
        )
        self._stage: tuple[str, int] | None = None
        self._moved_at = time.monotonic()
        self._logged: tuple[object, float] = None, 0

    def show(self, work: Answer, stage: str, done: float, total: int) -> None:
        """Update the bar, and add what the work waits for once it has waited for longer than usual."""
        if self._stage != (stage, total):
            for old in self.task_ids:
                self.remove_task(old)
            self.add_task(stage, total=total or None, completed=done)  # type: ignore[arg-type]
            self._stage = stage, total
        waits_for, now = work.get("waiting_for"), time.monotonic()
        if not waits_for:
            self._moved_at = now
        is_held_up = now - self._moved_at > _USUAL_WAIT_SECONDS
        words = f"{stage} {int(done)}/{total}" if total else stage
        words = one_line(f"{words}. Waits for: {with_commands(str(waits_for))}" if is_held_up else words)
        [task] = self.tasks
        self.update(task.id, completed=done, description=words)
        news = self._stage, is_held_up
        if self.disable and (news != self._logged[0] or now - self._logged[1] > _SECONDS_BETWEEN_LINES):
            note("  ".join(filter(None, [words, _TimeLeft().render(task).plain])))
            self._logged = news, now
