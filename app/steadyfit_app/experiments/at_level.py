"""List experiments with their privatization at one level as `privatized`, in place of that of their first entry.

The index holds only the first entry, so filters and sorts on `privatized` are applied here, as `search` applies them.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.tasks.metrics import Metric, metrics_of
from steadyfit_app.experiments.views import Experiment, show_experiments
from steadyfit_app.pagination import Page
from steadyfit_app.sweeps.levels import Level, LevelRequest, best_shape, level_of, levels_of
from steadyfit_store.database import Database
from steadyfit_store.filters import SearchError, find_field, parse_filter
from steadyfit_store.schema import rebuild_stale_copies
from steadyfit_store.search import search
from steadyfit_store.summaries import Privatized, with_standing
from steadyfit_store.tables import ExperimentRow, PrivatizationRow

_PREFIX = "privatized."
_ALL = 2**31 - 2
# The summed budget of restarts bounds nothing, so it is at no level.
_FINISHED = (
    select(ExperimentRow.number, PrivatizationRow.id, PrivatizationRow.result)
    .join(PrivatizationRow.experiment)
    .where(PrivatizationRow.result.is_not(None))
    .where(ExperimentRow.spec["training"]["restarts"]["every"].as_string().is_(None))
    .order_by(PrivatizationRow.number)
)


class PageAtLevel(NamedTuple):
    """A page of experiments, and the level of their `privatized`. That is None if no experiment has a result at it."""

    page: Page[Experiment]
    level: Level | None


def page_at_level(
    database: Database,
    asked: LevelRequest,
    metric: Metric | None,
    filters: Sequence[str],
    sort: str,
    limit: int,
    cursor: str | None,
) -> PageAtLevel:
    """Return a page of a search. Of several shapes, the best by `metric` counts. Raises `SearchError`."""
    if cursor is not None and not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 10):
        raise SearchError("cursor", "This is not the next page of a list at a budget. Start again without it.")
    start, parsed = int(cursor or 0), {text: parse_filter(text) for text in filters}
    own = {text: each for text, each in parsed.items() if each.field.name.startswith(_PREFIX)}
    field = find_field(sort.removeprefix("-"), "sort").name if sort else ""
    is_sorted_here = field.startswith(_PREFIX)
    rebuild_stale_copies(database)
    with database.reading() as session:
        level, shown = _privatized_at(session, asked, metric)
        others = [text for text in parsed if text not in own]
        numbers, _ = search(session, others, None if is_sorted_here else sort, _ALL, None)
        numbers = [n for n in numbers if all(f.passes(_values(shown.get(n), f.field.name)) for f in own.values())]
        if is_sorted_here:
            numbers = _sorted(numbers, shown, field, is_falling=sort.startswith("-"))
        listed = numbers[start : start + limit]
        rows = {
            row.number: row for row in session.scalars(select(ExperimentRow).where(ExperimentRow.number.in_(listed)))
        }
        experiments = show_experiments(session, [rows[number] for number in listed])
    items = [each.model_copy(update={"privatized": shown.get(n)}) for n, each in zip(listed, experiments, strict=True)]
    following = str(start + limit) if len(numbers) > start + limit else None
    return PageAtLevel(Page[Experiment](items=items, next=following), level)


def levels_by_experiment(session: Session, experiments: Sequence[Experiment]) -> dict[str, list[Level]]:
    """Return the levels at which each of these experiments has a result, by its id."""
    query = _FINISHED.add_columns(ExperimentRow.id).where(ExperimentRow.id.in_([each.id for each in experiments]))
    found = defaultdict(list)
    for _, id, result, experiment_id in session.execute(query):
        found[experiment_id].append(Privatized(id=id, **with_standing(result)))
    return {each.id: levels_of(found[each.id]) for each in experiments}


def _privatized_at(
    session: Session, asked: LevelRequest, metric: Metric | None
) -> tuple[Level | None, dict[int, Privatized]]:
    """Return the level that fits, and the privatization that counts at it by its experiment's number."""
    query = _FINISHED
    for name in ("budget", "epsilon"):
        if size := getattr(asked, name):  # a range, since a database need not read a number to the last bit
            query = query.where(PrivatizationRow.result[name].as_float().between(size * 0.999, size * 1.001))
    found = session.execute(query)
    near = [(number, Privatized(id=id, **with_standing(result))) for number, id, result in found if result]
    known = [each for _, each in near]
    if not asked.fitting(known):
        return None, {}
    level, mistake = asked.among(known)
    if mistake:
        raise SearchError("budget", mistake)
    shapes = defaultdict(list)
    for number, each in near:
        if level_of(each) == level:
            shapes[number].append(each)
    return level, {n: best for n, own in shapes.items() if (best := best_shape(own, _metric_for(own[0], metric)))}


def _metric_for(result: Privatized, metric: Metric | None) -> Metric:
    """Return `metric` if the result's task has it, and otherwise that task's default."""
    offered = metrics_of("regression" if result.accuracy is None else "classification")
    return metric if metric and metric in offered else offered[0]


def _values(result: Privatized | None, field: str) -> list[Any]:
    """Return the values of a field under `privatized`: none, one, or a list's members."""
    value: Any = result
    for name in field.removeprefix(_PREFIX).split("."):
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value if isinstance(value, list) else [] if value is None else [value]


def _sorted(numbers: Sequence[int], shown: dict[int, Privatized], field: str, *, is_falling: bool) -> list[int]:
    """Sort experiments that come newest first. Ties keep that order, and those without a value come last."""
    firsts = {number: values[0] for number in numbers if (values := _values(shown.get(number), field))}
    keys = {number: first.casefold() if isinstance(first, str) else first for number, first in firsts.items()}
    return sorted(keys, key=keys.__getitem__, reverse=is_falling) + [number for number in numbers if number not in keys]
