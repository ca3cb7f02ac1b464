"""The parameters of a search for experiments, and the names, tags and notes that people find them by."""

import unicodedata
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import AfterValidator, Field

from steadyfit.spec.base import Label, Section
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


def _as_tag(text: str) -> str:
    if not text.strip() or "," in text or any(unicodedata.category(character) == "Cc" for character in text):
        raise ValueError("Write a tag as some words on one line, without commas.")
    return text.strip()


def _has_no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Remove the NUL characters.")
    return text


_Tag = Annotated[str, Field(max_length=100), AfterValidator(_as_tag)]


class Edit(Section):
    """What people have written about an experiment."""

    name: Label = None
    """Null removes it."""
    tags: Annotated[tuple[_Tag, ...], Field(max_length=100), AfterValidator(lambda tags: (*dict.fromkeys(tags),))] = ()
    """All its tags, in place of those that it has."""
    notes: Annotated[str, Field(max_length=20_000), AfterValidator(_has_no_nul)] = ""
    """Any text."""


async def refuse_other_parameters(request: Request) -> None:
    """Refuse an unknown query parameter, since `?status=failed` would otherwise return every experiment."""
    for name in request.query_params.keys() - {"filter", "sort", "limit", "cursor"}:
        raise SearchError(name, f"There is no parameter {name!r}. To filter, write `filter=FIELD=VALUE`.")


@router.get("/v1/fields")
def list_fields() -> Page[SearchField]:
    """Every field that experiments can be filtered and sorted on, on one page."""
    return Page[SearchField](items=list(search_fields().values()))
