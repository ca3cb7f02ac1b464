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
from steadyfit_app.audits.routes import Audit
from steadyfit_app.evaluations import common_fields
from steadyfit_app.experiments.views import Experiment
from steadyfit_app.privatizations.views import Privatization, show
from steadyfit_app.work import Work
from steadyfit_store.datasets import look_up
from steadyfit_store.jobs import ACTIVE
from steadyfit_store.tables import CurvePointRow, EvaluationRow, PrivatizationRow

# More would not show at a chart's size, and would slow the browser.
POINTS_IN_A_CHART, POINTS_IN_A_LINE = 25_000, 2_000


class Point(NamedTuple):
    """What is drawn of a curve point, in far less memory."""

    epoch: int
    round: int
    deviation: float
    percent_deviation: float
    total_deviation: float
    accuracy: float
    accuracy_std: float
    validation_accuracy: float | None


class Baseline(Work):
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
    audits: list[Audit] = field(default_factory=list)
    baselines: list[Baseline] = field(default_factory=list)

    @property
    def has_diverged(self) -> bool:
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
    def privatized(self) -> Privatization | None:
        """The privatization of the spec's first privacy entry, once it has succeeded."""
        first = self.privatizations[0] if reported_privacy(self.experiment.spec) else None
        return first if first and first.status == "succeeded" else None


def stride(points: int, lines: int) -> int:
    """The step between the points that are drawn, in a chart of so many lines of so many points."""
    return max(math.ceil(points / min(POINTS_IN_A_LINE, POINTS_IN_A_CHART // lines)), 1)


def read_runs(session: Session, experiments: Sequence[Experiment]) -> list[Run]:
    """The runs of these experiments, in their order."""
    datasets = {name: look_up(session, name) for name in {each.spec.data.dataset for each in experiments}}
    runs = {each.id: Run(each, datasets[each.spec.data.dataset]) for each in experiments}
    _read_curves(session, runs)
    _read_spectra(session, runs)
    _read_privatizations(session, runs)
    _read_evaluations(session, runs)
    return list(runs.values())


def _read_curves(session: Session, runs: dict[str, Run]) -> None:
    ids_by_step = defaultdict(list)
    for id, run in runs.items():
        if latest := run.experiment.summary:
            every = run.experiment.spec.training.measure_every
            skip = stride(latest.epoch // every, len(runs))
            run.is_thinned = skip > 1
            ids_by_step[every * skip if run.is_thinned else 1].append(id)
    query = select(CurvePointRow.experiment_id, *(getattr(CurvePointRow, name) for name in Point._fields))
    for step, ids in ids_by_step.items():
        chosen = query.where(CurvePointRow.experiment_id.in_(ids), CurvePointRow.epoch % step == 0)
        for id, *values in session.execute(chosen.order_by(CurvePointRow.epoch)):
            runs[id].curve.append(Point(*values))
    for run in runs.values():
        if (latest := run.experiment.summary) and not (run.curve and run.curve[-1].epoch == latest.epoch):
            run.curve.append(Point(*(getattr(latest, name) for name in Point._fields)))


def _read_spectra(session: Session, runs: dict[str, Run]) -> None:
    ids_by_epoch = defaultdict(list)
    for id, run in runs.items():
        if run.curve:
            ids_by_epoch[run.curve[-1].epoch].append(id)
    for epoch, ids in ids_by_epoch.items():
        query = select(CurvePointRow.experiment_id, CurvePointRow.eigenvalues).filter_by(epoch=epoch)
        for id, eigenvalues in session.execute(query.where(CurvePointRow.experiment_id.in_(ids))):
            runs[id].eigenvalues = eigenvalues


def _read_privatizations(session: Session, runs: dict[str, Run]) -> None:
    query = select(PrivatizationRow).where(PrivatizationRow.experiment_id.in_(runs))
    for row in session.scalars(query.options(joinedload(PrivatizationRow.job)).order_by(PrivatizationRow.number)):
        runs[row.experiment_id].privatizations.append(show(row))


def _read_evaluations(session: Session, runs: dict[str, Run]) -> None:
    query = select(EvaluationRow).where(EvaluationRow.experiment_id.in_(runs))
    for row in session.scalars(query.options(joinedload(EvaluationRow.job)).order_by(EvaluationRow.number)):
        run, fields = runs[row.experiment_id], common_fields(row) | (row.result or {})
        if row.job.kind == "audit":
            run.audits.append(Audit(**fields, **row.request, privatization_id=row.privatization_id))
        elif row.job.kind == "dp_baseline":
            run.baselines.append(Baseline(**fields, settings=DpSettings.model_validate(row.request)))
