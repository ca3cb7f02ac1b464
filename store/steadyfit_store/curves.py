"""Read curves of any length, a batch of points at a time.

Each batch after the first is a transaction of its own, so a slow reader holds no connection. A stored curve only ever
changes at its end, and always to the same values, so the batches fit together.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session, aliased

from steadyfit.stability.results import CurvePoint
from steadyfit_store.database import Database
from steadyfit_store.jobs import ExperimentGone
from steadyfit_store.tables import CurvePointRow, ExperimentRow

BATCH_SIZE = 2000
_FIELDS = tuple(CurvePoint.model_fields)
_POINTS = select(CurvePointRow.experiment_id, *(getattr(CurvePointRow, name) for name in _FIELDS))

# A point, after the id of its experiment.
OwnedPoint = tuple[str, CurvePoint]


class _Extent(NamedTuple):
    """How far an experiment's curve had come when the reading began."""

    experiment_id: str
    points: int
    last_epoch: int


def read_curves(database: Database, session: Session, experiment_ids: Sequence[str]) -> Iterator[OwnedPoint]:
    """Return the points that `session` sees, in the order of these experiments and then by epoch.

    The first batch is read in `session`, which may then be closed. A later one raises `ExperimentGone` if one of its
    experiments has been deleted meanwhile.
    """
    counting = select(CurvePointRow.experiment_id, func.count(), func.max(CurvePointRow.epoch))
    counting = counting.where(CurvePointRow.experiment_id.in_(experiment_ids)).group_by(CurvePointRow.experiment_id)
    extents = {row.experiment_id: _Extent(*row) for row in session.execute(counting)}
    groups = _grouped([extents[id] for id in experiment_ids if id in extents])
    if not groups:
        return iter(())
    first = _batch(session, groups[0], -1)
    return chain(first, _following(database, groups, first))


def points_before_last(session: Session, experiment_ids: Sequence[str]) -> list[CurvePoint]:
    """Return the last point but one of each curve, which has metrics only if every point has them."""
    other = aliased(CurvePointRow)
    epochs = select(other.epoch).where(other.experiment_id == ExperimentRow.id).correlate(ExperimentRow)
    epoch = epochs.order_by(other.epoch.desc()).offset(1).limit(1).scalar_subquery()
    query = _POINTS.join(ExperimentRow, ExperimentRow.id == CurvePointRow.experiment_id)
    rows = session.execute(query.where(ExperimentRow.id.in_(experiment_ids), CurvePointRow.epoch == epoch))
    return [CurvePoint.model_validate(row) for row in rows.mappings()]


def _grouped(extents: Sequence[_Extent]) -> list[list[_Extent]]:
    """Group neighbouring curves that fit into one batch together. A longer curve is a group alone."""
    groups: list[list[_Extent]] = []
    room = 0
    for extent in extents:
        if extent.points > room:
            groups.append([])
            room = BATCH_SIZE
        groups[-1].append(extent)
        room -= extent.points
    return groups


def _following(database: Database, groups: Sequence[list[_Extent]], first: list[OwnedPoint]) -> Iterator[OwnedPoint]:
    """Yield the points of all batches after the first."""
    for position, group in enumerate(groups):
        after = _goes_on_after(group, first) if position == 0 else -1
        while after is not None:
            with database.reading() as session:
                ids = [extent.experiment_id for extent in group]
                if session.scalar(select(func.count()).where(ExperimentRow.id.in_(ids))) != len(ids):
                    raise ExperimentGone
                batch = _batch(session, group, after)
            yield from batch
            after = _goes_on_after(group, batch)


def _goes_on_after(group: Sequence[_Extent], batch: Sequence[OwnedPoint]) -> int | None:
    """Return the batch's last epoch if the group has more to read, and otherwise None."""
    has_more = len(group) == 1 and len(batch) == BATCH_SIZE and batch[-1][1].epoch < group[0].last_epoch
    return batch[-1][1].epoch if has_more else None


def _batch(session: Session, group: Sequence[_Extent], after: int) -> list[OwnedPoint]:
    """Return the group's points after an epoch: all of them, or of a curve that is alone, one batch."""
    last = {extent.experiment_id: extent.last_epoch for extent in group}
    query = _POINTS.where(CurvePointRow.experiment_id.in_(last), CurvePointRow.epoch > after)
    query = query.where(CurvePointRow.epoch <= max(last.values())).order_by(CurvePointRow.epoch)
    points = defaultdict(list)
    for id, *values in session.execute(query.limit(BATCH_SIZE if len(group) == 1 else None)).all():
        points[id].append(CurvePoint.model_validate(dict(zip(_FIELDS, values, strict=True))))
    return [(id, point) for id in last for point in points[id] if point.epoch <= last[id]]
