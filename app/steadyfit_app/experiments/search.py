"""The parameters of a search for experiments."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field

from steadyfit_app.pagination import Page
from steadyfit_store.fields import SearchField, search_fields
from steadyfit_store.filters import SearchError

router = APIRouter(tags=["experiments"])

_FILTER = (
    "A field of GET /v1/fields, then one of `= != < <= > >=` or `~` (contains), then a value or `null`: for example "
    "`summary.accuracy>0.8`, `tags=baseline` or `training.batch_size=null`."
)
Filters = Annotated[Sequence[Annotated[str, Field(max_length=1000)]], Query(max_length=20, description=_FILTER)]
Sort = Annotated[str | None, Query(max_length=200, description="A field, rising; or falling, with a `-` before it.")]


async def refuse_other_parameters(request: Request) -> None:
    """Refuse an unknown query parameter, since `?status=failed` would otherwise return every experiment."""
    for name in request.query_params.keys() - {"filter", "sort", "limit", "cursor"}:
        raise SearchError(name, f"There is no parameter {name!r}. To filter, write `filter=FIELD=VALUE`.")


@router.get("/v1/fields")
def list_fields() -> Page[SearchField]:
    """Every field that experiments can be filtered and sorted on, on one page."""
    return Page[SearchField](items=list(search_fields().values()))
