"""All that has been measured of some experiments, read in a few queries however many they are."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session, joinedload

from steadyfit.baselines.report import DpComparison, DpSettings
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import reported_privacy
from steadyfit.stability.results import CurvePoint
from steadyfit.tasks.diagnostics import Diagnostics
from steadyfit.tasks.metrics import Metric, metrics_of
from steadyfit_app.audits.routes import Audit
from steadyfit_app.evaluations import Evaluation, common_fields
from steadyfit_app.experiments.views import Experiment
from steadyfit_app.metric_columns import Score, score_of
from steadyfit_app.privatizations.views import Privatization, show
from steadyfit_store.datasets import look_up
from steadyfit_store.jobs import ACTIVE
from steadyfit_store.tables import CurvePointRow, EvaluationRow, ExperimentRow, PrivatizationRow

# More would not show at a chart's size, and would slow the browser.
POINTS_IN_A_CHART, POINTS_IN_A_LINE = 25_000, 2_000
# Each has two series, and there are twelve colours.
MOST_DIAGNOSED_RUNS = 6

_SCORE_COLUMNS = ("accuracy", "accuracy_std", "validation_accuracy", "metrics", "metrics_std", "validation_metrics")


class Point(NamedTuple):
    """What is drawn of a curve point, in far less memory."""

    epoch: int
    round: int
    deviation: float
    percent_deviation: float
    total_deviation: float
    score: Score
    """Of the task's first metric: accuracy, or in regression R²."""


class Baseline(Evaluation):
    """What is drawn of a DP-SGD baseline."""

    settings: DpSettings
    comparisons: list[DpComparison] = []  # noqa: RUF012


@dataclass
class Run:
    """An experiment with all that its page and its charts show."""

    experiment: Experiment
    dataset: DatasetInfo
    curve: list[Point] = field(default_factory=list)
    is_thinned: bool = False
    """Whether `curve` leaves out some of the measured epochs. It always has the first and the latest."""
    eigenvalues: list[float] = field(default_factory=list)
    privatizations: list[Privatization] = field(default_factory=list)
    privatized: Privatization | None = None
    """The finished privatization that stands for it: at the selection's level, or else of the spec's first entry."""
    audits: list[Audit] = field(default_factory=list)
    baselines: list[Baseline] = field(default_factory=list)
    diagnostics: dict[str, Diagnostics | None] = field(default_factory=dict)
    """By the id of the experiment, for its replicas, and of a few privatizations. They are None where an earlier
    version stored none, and are read only for the first `MOST_DIAGNOSED_RUNS` runs, once they are trained."""

    @property
    def metrics(self) -> list[Metric]:
        """The metrics of its task, with the default first."""
        return metrics_of(self.dataset.task)

    def baseline_score(self, metric: Metric) -> Score:
        """Return the score of the model that ignores the features.

        An experiment that an earlier version stored has none of its own, but a new privatization of it has.
        """
        known = [self.experiment.baseline_metrics, *(each.baseline_metrics for each in self.privatizations)]
        test, validation = next(filter(None, known), None) or {}, self.experiment.baseline_validation_metrics or {}
        return Score(test.get(metric.name), None, validation.get(metric.name))

    @property
    def has_diverged(self) -> bool:
        """Whether training failed because the replicas overflowed."""
        return self.experiment.error is not None and self.experiment.error.code == "diverged"

    @property
    def is_active(self) -> bool:
        """Whether any of its work is queued or running."""
        works = (self.experiment, *self.privatizations, *self.audits, *self.baselines)
        return any(work.status in ACTIVE for work in works)

    @property
    def final(self) -> CurvePoint | None:
        """The last point, unless training has stopped short of it."""
        latest = self.experiment.summary
        return latest if latest and self.experiment.round_deviations else None

    @property
    def comparable(self) -> list[Privatization]:
        """Its privatizations that are at a level. The summed budget of restarts bounds nothing, and so is at none."""
        return [] if self.experiment.spec.training.restarts else self.privatizations

    @property
    def first(self) -> Privatization | None:
        """The privatization of the spec's first privacy entry, whatever its status."""
        return self.privatizations[0] if reported_privacy(self.experiment.spec) else None


def stride(points: int, lines: int) -> int:
    """The step between the points that are drawn, in a chart of so many lines of so many points."""
    return max(math.ceil(points / min(POINTS_IN_A_LINE, POINTS_IN_A_CHART // lines)), 1)


def read_runs(session: Session, experiments: Sequence[Experiment]) -> list[Run]:
    """The runs of these experiments, in their order, without their `diagnostics`."""
    datasets = {name: look_up(session, name) for name in {each.spec.data.dataset for each in experiments}}
    runs = {each.id: Run(each, datasets[each.spec.data.dataset]) for each in experiments}
    _read_curves(session, runs)
    _read_spectra(session, runs)
    _read_privatizations(session, runs)
    _read_evaluations(session, runs)
    for run in runs.values():
        run.privatized = run.first if run.first and run.first.status == "succeeded" else None
    return list(runs.values())


def read_diagnostics(session: Session, runs: Sequence[Run], *, is_at_a_level: bool) -> None:
    """Fill in the `diagnostics` of the first few runs. At a level, no privatization but `privatized` has them."""
    for run in runs[:MOST_DIAGNOSED_RUNS]:
        if run.final:
            shown = [*filter(None, [run.privatized])] if is_at_a_level else run.privatizations
            _read_diagnostics(session, run, shown, with_latest=len(runs) == 1)


def _read_curves(session: Session, runs: dict[str, Run]) -> None:
    """Fill in each run's `curve`, with no more points than a chart of all the runs can show."""
    ids_by_step = defaultdict(list)
    for id, run in runs.items():
        if latest := run.experiment.summary:
            every = run.experiment.spec.training.measure_every
            if restarts := run.experiment.spec.training.restarts:  # the end of each round is measured too
                every = min(every, restarts.every)
            skip = stride(latest.epoch // every, len(runs))
            run.is_thinned = skip > 1
            ids_by_step[every * skip if run.is_thinned else 1].append(id)
    plain, metrics = Point._fields[:-1], {id: run.metrics[0] for id, run in runs.items()}

    def point(id: str, measured: object) -> Point:
        return Point._make([*(getattr(measured, name) for name in plain), score_of(measured, metrics[id])])

    query = select(CurvePointRow.experiment_id, *(getattr(CurvePointRow, name) for name in (*plain, *_SCORE_COLUMNS)))
    for step, ids in ids_by_step.items():
        chosen = query.where(CurvePointRow.experiment_id.in_(ids), CurvePointRow.epoch % step == 0)
        for row in session.execute(chosen.order_by(CurvePointRow.epoch)):
            runs[row.experiment_id].curve.append(point(row.experiment_id, row))
    for id, run in runs.items():
        if (latest := run.experiment.summary) and not (run.curve and run.curve[-1].epoch == latest.epoch):
            run.curve.append(point(id, latest))


def _read_spectra(session: Session, runs: dict[str, Run]) -> None:
    """Fill in the `eigenvalues` at each run's latest epoch."""
    ids_by_epoch = defaultdict(list)
    for id, run in runs.items():
        if run.curve:
            ids_by_epoch[run.curve[-1].epoch].append(id)
    for epoch, ids in ids_by_epoch.items():
        query = select(CurvePointRow.experiment_id, CurvePointRow.eigenvalues).filter_by(epoch=epoch)
        for id, eigenvalues in session.execute(query.where(CurvePointRow.experiment_id.in_(ids))):
            runs[id].eigenvalues = eigenvalues


def _read_privatizations(session: Session, runs: dict[str, Run]) -> None:
    """Fill in each run's `privatizations`, oldest first."""
    query = select(PrivatizationRow).where(PrivatizationRow.experiment_id.in_(runs))
    for row in session.scalars(query.options(joinedload(PrivatizationRow.job)).order_by(PrivatizationRow.number)):
        runs[row.experiment_id].privatizations.append(show(row))


def _read_diagnostics(session: Session, run: Run, shown: Sequence[Privatization], *, with_latest: bool) -> None:
    """Fill in the `diagnostics` of a run's replicas and of the first of `shown`, and if asked of the two latest.

    Privatizations that an earlier version stored count only if there are no others.
    """
    finished = [each for each in shown if each.guarantee]
    ids = [each.id for each in finished if each.metrics] or [each.id for each in finished[:1]]
    ids = ids[:1] + (ids[1:][-2:] if with_latest else [])
    own = select(ExperimentRow.id, ExperimentRow.diagnostics).filter_by(id=run.experiment.id)
    noised = select(PrivatizationRow.id, PrivatizationRow.diagnostics).where(PrivatizationRow.id.in_(ids))
    for id, stored in (*session.execute(own), *session.execute(noised.order_by(PrivatizationRow.number))):
        run.diagnostics[id] = Diagnostics.model_validate(stored) if stored else None


def _read_evaluations(session: Session, runs: dict[str, Run]) -> None:
    """Fill in each run's `audits` and DP-SGD `baselines`, oldest first."""
    query = select(EvaluationRow).where(EvaluationRow.experiment_id.in_(runs))
    for row in session.scalars(query.options(joinedload(EvaluationRow.job)).order_by(EvaluationRow.number)):
        run, fields = runs[row.experiment_id], common_fields(row) | (row.result or {})
        if row.job.kind == "audit":
            run.audits.append(Audit(**fields, **row.request, privatization_id=row.privatization_id))
        elif row.job.kind == "dp_baseline":
            run.baselines.append(Baseline(**fields, settings=DpSettings.model_validate(row.request)))
