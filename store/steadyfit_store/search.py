"""Find a page of experiments. Pages go on from the last one's sort value, so new experiments shift none."""

import base64
import json
import math
import operator
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, SelectBase, case, or_, select, true, union_all
from sqlalchemy.orm import Session

from steadyfit.base.messages import printable
from steadyfit_store.fields import SearchField
from steadyfit_store.filters import Filter, SearchError, find_field, parse_filter
from steadyfit_store.indexing import LARGEST_EXACT, text_columns
from steadyfit_store.jobs import ACTIVE
from steadyfit_store.tables import ExperimentRow, FieldValueRow, JobRow, Status

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

# The rows that a search goes through, one for each experiment: the values of the field it sorts by, or else of `id`.
_EACH = FieldValueRow.__table__.alias("each").c
_OTHER = FieldValueRow.__table__.c

_Place = tuple[str | float | None, int]


def search(
    session: Session, filters: Sequence[str], sort: str | None, limit: int, cursor: str | None
) -> tuple[list[int], str | None]:
    """The experiments' numbers, and the next page's cursor. Raises `SearchError`."""
    passing = select(_EACH.experiment).where(*(_condition(parse_filter(text)) for text in filters))
    if not sort:
        numbers = _newest(session, passing, limit + 1, None if cursor is None else _read_number(cursor))
        return numbers[:limit], str(numbers[limit - 1]) if len(numbers) > limit else None

    field, is_falling = find_field(sort.removeprefix("-"), "sort"), sort.startswith("-")
    after = None if cursor is None else _read_place(cursor, sort, field)
    places: list[_Place]
    if after and after[0] is None:  # the page before ended among those without a value
        places, before = [], after[1]
    else:
        places, before = _in_order(session, passing, limit + 1, field, is_falling, after), None
    if room := limit + 1 - len(places):  # those without a value come last
        lacking = passing.where(_condition(Filter(field, "=", None)))
        places += [(None, number) for number in _newest(session, lacking, room, before)]
    following = _write_place(sort, places[limit - 1]) if len(places) > limit else None
    return [number for _, number in places[:limit]], following


def _newest(session: Session, passing: Select[int], count: int, before: int | None) -> list[int]:
    query = passing.where(_EACH.field == "id", *([] if before is None else [_EACH.experiment < before]))
    return list(session.connection().scalars(query.order_by(_EACH.experiment.desc()).limit(count)))


def _in_order(
    session: Session, passing: Select[int], count: int, field: SearchField, is_falling: bool, after: _Place | None
) -> list[_Place]:
    """Of those that have a value. A field in a list is sorted by its first member."""
    name, key = "id", _from_jobs(field.name)
    if key is None:
        name, key = field.name, _EACH.start if field.type == "text" else _EACH.number
    query = passing.add_columns(key).where(_EACH.field == name, _EACH.position == 0, key.is_not(None))
    if after:
        value, number = after
        query = query.where(key <= value if is_falling else key >= value, or_(key != value, _EACH.experiment < number))
    query = query.order_by(key.desc() if is_falling else key.asc(), _EACH.experiment.desc()).limit(count)
    return [(value, number) for number, value in session.connection().execute(query)]


def _condition(rule: Filter) -> ColumnElement[bool]:
    """A field in a list matches if any member does. `!=` is the opposite of `=`."""
    if (computed := _from_jobs(rule.field.name)) is not None:
        holds = _test_of_computed(rule, computed)
    else:
        holds = _EACH.experiment.in_(_matches(rule))
    # A bare IN would be planned as a join. Postgres cannot tell how many rows of one field pass, and the join that it
    # picks for too few takes quadratic time. This way it reads each filter's matches once, into a hash table.
    is_negated = (rule.operator == "!=") != (rule.value is None)
    return holds.is_not(true()) if is_negated else holds.is_(true())


def _matches(rule: Filter) -> SelectBase:
    own = select(_OTHER.experiment).where(_OTHER.field == rule.field.name)
    if rule.operator != "~":
        return own.where(*_tests(rule))
    part, texts = str(rule.value).casefold(), (_OTHER.start, _OTHER.folded)
    return union_all(*(own.where(text.is_not(None), text.contains(part, autoescape=True)) for text in texts))


def _tests(rule: Filter) -> list[ColumnElement[bool]]:
    match rule.value:
        case None:
            return []
        case str():
            kept = text_columns(rule.value)
            return [_OTHER.start == kept["start"], _OTHER.text == kept["text"]]
        case _ if rule.operator in _ORDERINGS:
            return [_ORDERINGS[rule.operator](_OTHER.number, float(rule.value))]
        case int() if rule.value >= LARGEST_EXACT:
            return [_OTHER.number == float(rule.value), or_(_OTHER.text.is_(None), _OTHER.text == str(rule.value))]
        case _:
            return [_OTHER.number == float(rule.value)]


def _test_of_computed(rule: Filter, text: ColumnElement[str]) -> ColumnElement[bool]:
    if rule.value is None:
        return text.is_not(None)
    return text.contains(str(rule.value).casefold(), autoescape=True) if rule.operator == "~" else text == rule.value


@cache
def _from_jobs(field: str) -> ColumnElement[Any] | None:
    """These change with every claim, so they are not copied. Each is as the experiment shows it."""
    owners = select(ExperimentRow.number).join(JobRow, JobRow.owner_id == ExperimentRow.id)
    own = owners.where(ExperimentRow.number == _EACH.experiment).correlate_except(ExperimentRow, JobRow)

    def has_job(*statuses: Status) -> ColumnElement[bool]:
        return _EACH.experiment.in_(owners.where(JobRow.status.in_(statuses)))

    if field == "status":
        return case(
            (has_job(*ACTIVE), case((own.where(JobRow.status != "queued").exists(), "running"), else_="queued")),
            (has_job("failed"), "failed"),
            (has_job("cancelled"), "cancelled"),
            else_="succeeded",
        )
    if field == "error.code":
        cause = own.with_only_columns(JobRow.error_code).where(JobRow.status == "failed").order_by(JobRow.id).limit(1)
        ends = (has_job("failed"), cause.scalar_subquery()), (has_job("cancelled"), "cancelled")
        return case((has_job(*ACTIVE), None), *ends)
    return None


def _read_number(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 10 and int(cursor) < 2**31):
        raise _foreign_cursor()
    return int(cursor)


def _write_place(sort: str, place: _Place) -> str:
    return base64.urlsafe_b64encode(json.dumps([sort, *place]).encode()).decode()


def _read_place(cursor: str, sort: str, field: SearchField) -> _Place:
    try:
        its_sort, value, number = json.loads(base64.urlsafe_b64decode(cursor))
    except (ValueError, TypeError, RecursionError):
        raise _foreign_cursor() from None
    is_text, is_number = isinstance(value, str) and printable(value) == value, isinstance(value, float)
    fits = value is None or (is_text if field.type == "text" else is_number and math.isfinite(value))
    if its_sort != sort or not fits:
        raise _foreign_cursor()
    return value, _read_number(str(number))


def _foreign_cursor() -> SearchError:
    return SearchError("cursor", "This is not the `next` of a page with the same `sort`. Start again without it.")
