"""Queue a sweep in two steps: make all its rows outside the transaction, and then insert them together.

Each experiment gets the rows that `add_experiment` would give it.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat

from pydantic import JsonValue
from sqlalchemy import ColumnElement, Text, cast, func, select
from sqlalchemy.orm import InstrumentedAttribute, Session

from steadyfit.spec.experiment import Spec, reported_privacy
from steadyfit_store.bulk import PreparedRows
from steadyfit_store.clock import utc_now
from steadyfit_store.database import Database
from steadyfit_store.datasets import uploads_read, use_datasets
from steadyfit_store.experiments import DEVICE_OF, Queue
from steadyfit_store.indexing import copies_of
from steadyfit_store.jobs import PRIORITY
from steadyfit_store.summaries import summary_of
from steadyfit_store.tables import (
    DatasetUseRow,
    DependencyRow,
    ExperimentRow,
    ExperimentSummaryRow,
    FieldValueRow,
    JobRow,
    PrivatizationRow,
    SubmissionRow,
    SweepPointRow,
    SweepRow,
    new_id,
)


class SweepPlan:
    """All the rows of a sweep, but for the numbers that the database gives to its experiments and jobs.

    Each point has a value for each of `columns`, and a resolved spec. A plan with points can be stored once.
    """

    def __init__(
        self,
        database: Database,
        name: str | None,
        columns: Sequence[str],
        points: Sequence[tuple[Sequence[JsonValue], Spec]],
        queue: Queue = "default",
        metric: str | None = None,
    ) -> None:
        self.id = new_id()
        self._sweep = SweepRow(id=self.id, name=name, columns=list(columns), metric=metric, created_at=utc_now())
        self._device = DEVICE_OF[queue]
        dialect = database.engine.dialect
        self._experiments = PreparedRows(dialect, ExperimentRow)
        self._points = PreparedRows(dialect, SweepPointRow)
        self._uses = PreparedRows(dialect, DatasetUseRow)
        self._jobs = PreparedRows(dialect, JobRow)
        self._dependencies = PreparedRows(dialect, DependencyRow)
        self._privatizations = PreparedRows(dialect, PrivatizationRow)
        self._summaries = PreparedRows(dialect, ExperimentSummaryRow)
        self._values = PreparedRows(dialect, FieldValueRow)
        self._ids: list[str] = []
        self._entry_counts: list[int] = []
        self._value_counts: list[int] = []
        self._first_readers: dict[frozenset[str], tuple[str, Spec]] = {}
        for position, (values, spec) in enumerate(points):
            self._ids.append(own := new_id())
            point = {"sweep_id": self.id, "position": position, "experiment_id": own, "values": list(values)}
            self._points.extend([point])
            self._plan_experiment(own, spec)
            self._plan_jobs(own, spec)
            self._plan_uses(own, spec)

    def store(self, session: Session) -> None:
        """Insert the sweep in this transaction. Raises `SpecError` if one of its data sets has just been deleted."""
        session.add_all([self._sweep, SubmissionRow(id=self.id)])
        self._experiments.insert(session)
        for experiment_id, spec in self._first_readers.values():
            use_datasets(session, experiment_id, spec)
        session.flush()
        for rows in (self._uses, self._points, self._jobs):
            rows.insert(session)

        numbers = _drawn(session, ExperimentRow.number, ExperimentRow.id.in_(self._ids))
        self._summaries.insert(session, experiment=numbers)
        self._values.insert(session, experiment=_repeated(numbers, self._value_counts))

        job_ids = iter(_drawn(session, JobRow.id, JobRow.submission_id == self.id))
        training: list[int] = []
        privatizing: list[int] = []
        for count in self._entry_counts:
            training.append(next(job_ids))
            privatizing.extend(islice(job_ids, count))
        self._dependencies.insert(session, job_id=privatizing, needs_id=_repeated(training, self._entry_counts))
        self._privatizations.insert(session, job_id=privatizing)

    def _plan_experiment(self, experiment_id: str, spec: Spec) -> None:
        """Make the experiment's row, and its copies for lists."""
        fields = {"id": experiment_id, "name": spec.name, "spec": spec.model_dump(mode="json"), "created_at": utc_now()}
        self._experiments.extend([fields])
        row = ExperimentRow(**fields, tags=[], notes="", warnings=[], round_deviations=[])
        summary, values = copies_of(row, summary_of(row, self.id, None), None)
        self._summaries.extend([summary])
        self._values.extend(values)
        self._value_counts.append(len(values))

    def _plan_jobs(self, experiment_id: str, spec: Spec) -> None:
        """Make the training's job, and then a job and a privatization for each privacy entry."""
        entries = reported_privacy(spec)
        job = {"owner_id": experiment_id, "experiment_id": experiment_id, "submission_id": self.id}
        self._jobs.extend([job | {"kind": "train", "priority": PRIORITY["train"], "device": self._device}])
        privatizing = job | {"kind": "privatize", "priority": PRIORITY["privatize"], "device": self._device}
        self._jobs.extend([privatizing] * len(entries))
        self._privatizations.extend(
            {"id": new_id(), "experiment_id": experiment_id, "entry": entry.model_dump()} for entry in entries
        )
        self._entry_counts.append(len(entries))

    def _plan_uses(self, experiment_id: str, spec: Spec) -> None:
        """Note the uploads that it reads. The first to read them goes through `use_datasets`, which locks them."""
        names = frozenset(uploads_read(spec))
        if names in self._first_readers:
            self._uses.extend({"experiment_id": experiment_id, "name": name} for name in names)
        else:
            self._first_readers[names] = experiment_id, spec


def _drawn(session: Session, key: InstrumentedAttribute[int], which: ColumnElement[bool]) -> list[int]:
    """Return the keys of rows that were just inserted, which rise in that order. They come as one row, for speed."""
    listed = session.scalars(select(func.aggregate_strings(cast(key, Text), ",")).where(which)).one()
    return sorted(map(int, listed.split(",")))


def _repeated(numbers: Sequence[int], counts: Sequence[int]) -> Iterator[int]:
    return chain.from_iterable(map(repeat, numbers, counts))
