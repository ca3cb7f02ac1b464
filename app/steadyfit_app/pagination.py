"""Pages of lists, and the cursors that lead from one page to the next."""

from collections.abc import Callable, Sequence
from typing import Annotated, Generic, TypeVar

from fastapi import Query
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from steadyfit.base.frozen import FrozenModel

Item = TypeVar("Item")
Row = TypeVar("Row")

DEFAULT_LIMIT = 100
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on this page.")]
_CURSOR = "The `next` of the page before; leave it out for the first page."
NumberCursor = Annotated[int | None, Query(ge=0, lt=2**31, description=_CURSOR)]
NameCursor = Annotated[str | None, Query(description=_CURSOR)]


class Page(FrozenModel, Generic[Item]):
    """One page of a list."""

    items: list[Item]
    """The items on this page."""
    next: str | None = None
    """Pass this as `cursor` to get the next page; null on the last."""


def cut_page(rows: Sequence[Row], limit: int, cursor: Callable[[Row], object]) -> tuple[Sequence[Row], str | None]:
    """Return the page and its `next`, from up to `limit + 1` rows: the extra one shows that more follow."""
    return rows[:limit], str(cursor(rows[limit - 1])) if len(rows) > limit else None


def newest_first(
    session: Session, query: Select[Row], number: InstrumentedAttribute[int], limit: int, cursor: int | None
) -> tuple[Sequence[Row], str | None]:
    """Return a page of the query's rows by falling `number`, and its `next`."""
    if cursor is not None:
        query = query.where(number < cursor)
    fetched = session.scalars(query.order_by(number.desc()).limit(limit + 1)).all()
    return cut_page(fetched, limit, lambda row: getattr(row, number.key))
