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

# An experiment's place in a sorted list: its value, if it has one, and its number.
_SortKey = tuple[str | float | None, int]


def search(
    session: Session, filters: Sequence[str], sort: str | None, limit: int, cursor: str | None
) -> tuple[list[int], str | None]:
    """Return the numbers of one page's experiments, and the next page's cursor. Raises `SearchError`."""
    passing = select(_EACH.experiment).where(*(_condition(parse_filter(text)) for text in filters))
    if not sort:
        numbers = _newest(session, passing, limit + 1, None if cursor is None else _decode_number(cursor))
        return numbers[:limit], str(numbers[limit - 1]) if len(numbers) > limit else None

    field, is_falling = find_field(sort.removeprefix("-"), "sort"), sort.startswith("-")
    after = None if cursor is None else _decode_cursor(cursor, sort, field)
    keys: list[_SortKey]
    if after and after[0] is None:  # the page before ended among those without a value
        keys, before = [], after[1]
    else:
        keys, before = _sorted(session, passing, limit + 1, field, is_falling, after), None
    if missing := limit + 1 - len(keys):  # those without a value come last
        lacking = passing.where(_condition(Filter(field, "=", None)))
        keys += [(None, number) for number in _newest(session, lacking, missing, before)]
    next_cursor = _encode_cursor(sort, keys[limit - 1]) if len(keys) > limit else None
    return [number for _, number in keys[:limit]], next_cursor


def _newest(session: Session, passing: Select[int], count: int, before: int | None) -> list[int]:
    """Return the numbers of up to `count` passing experiments, newest first, from just under `before`."""
    query = passing.where(_EACH.field == "id", *([] if before is None else [_EACH.experiment < before]))
    return list(session.connection().scalars(query.order_by(_EACH.experiment.desc()).limit(count)))


def _sorted(
    session: Session, passing: Select[int], count: int, field: SearchField, is_falling: bool, after: _SortKey | None
) -> list[_SortKey]:
    """Return the sort keys of up to `count` passing experiments that have a value of `field`, following `after`.

    A field in a list is sorted by its first member.
    """
    name, key = "id", _computed_from_jobs(field.name)
    if key is None:
        name, key = field.name, _EACH.start if field.type == "text" else _EACH.number
    query = passing.add_columns(key).where(_EACH.field == name, _EACH.position == 0, key.is_not(None))
    if after:
        value, number = after
        query = query.where(key <= value if is_falling else key >= value, or_(key != value, _EACH.experiment < number))
    query = query.order_by(key.desc() if is_falling else key.asc(), _EACH.experiment.desc()).limit(count)
    return [(value, number) for number, value in session.connection().execute(query)]


def _condition(filter: Filter) -> ColumnElement[bool]:
    """Return a filter as SQL. A field in a list matches if any member does, and `!=` is the opposite of `=`."""
    if (computed := _computed_from_jobs(filter.field.name)) is not None:
        holds = _test_of_computed(filter, computed)
    else:
        holds = _EACH.experiment.in_(_matches(filter))
    # A bare IN would be planned as a join. Postgres cannot tell how many rows of one field pass, and the join that it
    # picks for too few takes quadratic time. This way it reads each filter's matches once, into a hash table.
    is_negated = (filter.operator == "!=") != (filter.value is None)
    return holds.is_not(true()) if is_negated else holds.is_(true())


def _matches(filter: Filter) -> SelectBase:
    """Return a query for the experiments that have a value which matches, taking `!=` as `=`."""
    own = select(_OTHER.experiment).where(_OTHER.field == filter.field.name)
    if filter.operator != "~":
        return own.where(*_tests(filter))
    part, texts = str(filter.value).casefold(), (_OTHER.start, _OTHER.folded)
    return union_all(*(own.where(text.is_not(None), text.contains(part, autoescape=True)) for text in texts))


def _tests(filter: Filter) -> list[ColumnElement[bool]]:
    """Return the conditions on a row of `field_values` for a comparison. `null` asks only that the row exists."""
    match filter.value:
        case None:
            return []
        case str():
            kept = text_columns(filter.value)
            return [_OTHER.start == kept["start"], _OTHER.text == kept["text"]]
        case _ if filter.operator in _ORDERINGS:
            return [_ORDERINGS[filter.operator](_OTHER.number, float(filter.value))]
        case int() if filter.value >= LARGEST_EXACT:
            return [_OTHER.number == float(filter.value), or_(_OTHER.text.is_(None), _OTHER.text == str(filter.value))]
        case _:
            return [_OTHER.number == float(filter.value)]


def _test_of_computed(filter: Filter, text: ColumnElement[str]) -> ColumnElement[bool]:
    if filter.value is None:
        return text.is_not(None)
    if filter.operator == "~":
        return text.contains(str(filter.value).casefold(), autoescape=True)
    return text == filter.value


@cache
def _computed_from_jobs(field: str) -> ColumnElement[Any] | None:
    """Return SQL for `status` or `error.code`, as an experiment shows them, and None for any other field.

    These two change with every claim, so they are not copied to `field_values`.
    """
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


def _decode_number(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 10 and int(cursor) < 2**31):
        raise _invalid_cursor()
    return int(cursor)


def _encode_cursor(sort: str, key: _SortKey) -> str:
    return base64.urlsafe_b64encode(json.dumps([sort, *key]).encode()).decode()


def _decode_cursor(cursor: str, sort: str, field: SearchField) -> _SortKey:
    try:
        its_sort, value, number = json.loads(base64.urlsafe_b64decode(cursor))
    except (ValueError, TypeError, RecursionError):
        raise _invalid_cursor() from None
    is_text, is_number = isinstance(value, str) and printable(value) == value, isinstance(value, float)
    fits = value is None or (is_text if field.type == "text" else is_number and math.isfinite(value))
    if its_sort != sort or not fits:
        raise _invalid_cursor()
    return value, _decode_number(str(number))


def _invalid_cursor() -> SearchError:
    return SearchError("cursor", "This is not the `next` of a page with the same `sort`. Start again without it.")
