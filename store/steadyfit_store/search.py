"""Find a page of experiments. Pages go on from the last one's sort value, so new experiments shift none."""

import base64
import json
import math
import operator
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, case, exists, func, or_, select
from sqlalchemy.orm import Session, aliased

from steadyfit.spelling import printable
from steadyfit_store.fields import SearchField
from steadyfit_store.filters import Filter, SearchError, find_field, parse_filter
from steadyfit_store.jobs import ACTIVE
from steadyfit_store.overviews import LARGEST_EXACT
from steadyfit_store.tables import FieldValueRow, JobRow, Status

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# Text is sorted by its start, which keeps a cursor short.
_SORTED_CHARACTERS = 200

# One narrow row for each experiment, with its number and, as `text`, its id.
_EACH = aliased(FieldValueRow)

_Place = tuple[str | float | None, int]


def search(
    session: Session, filters: Sequence[str], sort: str | None, limit: int, cursor: str | None
) -> tuple[list[int], str | None]:
    """The experiments' numbers, and the next page's cursor. Raises `SearchError`."""
    number = _EACH.experiment
    conditions = [_condition(parse_filter(text)) for text in filters]
    query = select(number).where(_EACH.field == "id", *conditions).limit(limit + 1)
    if not sort:
        after = [] if cursor is None else [number < _read_number(cursor)]
        numbers = list(session.scalars(query.where(*after).order_by(number.desc())))
        return numbers[:limit], str(numbers[limit - 1]) if len(numbers) > limit else None

    field, is_falling = find_field(sort.removeprefix("-"), "sort"), sort.startswith("-")
    query, key = _with_key(query, field)
    if field.type == "text" and session.get_bind().dialect.name == "postgresql":
        key = key.collate("C")  # by code point, as SQLite does
    if cursor is not None:
        query = query.where(_after(_read_place(cursor, sort, field), key, is_falling))
    order = (key.desc() if is_falling else key.asc()).nulls_last()
    rows = session.execute(query.add_columns(key).order_by(order, number.desc())).all()
    following = json.dumps([sort, *reversed(rows[limit - 1])]).encode() if len(rows) > limit else None
    return [row[0] for row in rows[:limit]], base64.urlsafe_b64encode(following).decode() if following else None


def _condition(rule: Filter) -> ColumnElement[bool]:
    """A field in a list matches if any member does. `!=` is the opposite of `=`."""
    is_negated, row = (rule.operator == "!=") != (rule.value is None), FieldValueRow
    if (computed := _from_jobs(rule.field)) is not None:
        holds = and_(computed.is_not(None), *_tests(rule, computed, computed, computed))
        return ~holds if is_negated else holds
    tests = [row.field == rule.field.name, *_tests(rule, row.number, row.text, row.folded)]
    # IN reads the field's values in one run. NOT IN can take quadratic time on Postgres.
    if is_negated:
        return ~exists().where(row.experiment == _EACH.experiment, *tests)
    return _EACH.experiment.in_(select(row.experiment).where(*tests))


def _tests(rule: Filter, number: Any, text: Any, folded: Any) -> list[ColumnElement[bool]]:
    match rule.value:
        case None:
            return []
        case str() if rule.operator == "~":
            return [folded.contains(rule.value.casefold(), autoescape=True)]
        case str():
            return [text == rule.value]
        case _ if rule.operator in _ORDERINGS:
            return [_ORDERINGS[rule.operator](number, float(rule.value))]
        case int() if rule.value >= LARGEST_EXACT:
            return [number == float(rule.value), or_(text.is_(None), text == str(rule.value))]
        case _:
            return [number == float(rule.value)]


def _from_jobs(field: SearchField) -> ColumnElement[Any] | None:
    """These change with every claim, so they are not copied. Each is as the experiment shows it."""

    def has_job(*statuses: Status) -> ColumnElement[bool]:
        return _EACH.text.in_(select(JobRow.owner_id).where(JobRow.status.in_(statuses)))

    own = JobRow.owner_id == _EACH.text
    if field.name == "status":
        return case(
            (has_job(*ACTIVE), case((exists().where(own, JobRow.status != "queued"), "running"), else_="queued")),
            (has_job("failed"), "failed"),
            (has_job("cancelled"), "cancelled"),
            else_="succeeded",
        )
    if field.name == "error.code":
        cause = select(JobRow.error_code).where(own, JobRow.status == "failed").order_by(JobRow.id).limit(1)
        ends = (has_job("failed"), cause.scalar_subquery()), (has_job("cancelled"), "cancelled")
        return case((has_job(*ACTIVE), None), *ends)
    return None


def _with_key(query: Select[int], field: SearchField) -> tuple[Select[int], ColumnElement[Any]]:
    """A field in a list is sorted by its first member."""
    if (computed := _from_jobs(field)) is not None:
        return query, computed
    first = aliased(FieldValueRow)
    own = and_(first.field == field.name, first.experiment == _EACH.experiment, first.position == 0)
    key = func.substr(first.folded, 1, _SORTED_CHARACTERS) if field.type == "text" else first.number.expression
    return query.outerjoin(first, own), key


def _after(place: _Place, key: ColumnElement[Any], is_falling: bool) -> ColumnElement[bool]:
    value, is_older = place[0], _EACH.experiment < place[1]
    if value is None:
        return and_(key.is_(None), is_older)
    return or_(key < value if is_falling else key > value, and_(key == value, is_older), key.is_(None))


def _read_number(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) <= 10 and int(cursor) < 2**31):
        raise _foreign_cursor()
    return int(cursor)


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
