"""Change an experiment's name, tags and notes, without losing a change that someone else made meanwhile."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from steadyfit.base.errors import FieldError
from steadyfit.spec.base import Label, Section
from steadyfit_app.experiments.views import find_experiment
from steadyfit_app.problems import Refusal
from steadyfit_store.indexing import reindex
from steadyfit_store.jobs import ExperimentGone
from steadyfit_store.tables import ExperimentRow


def _as_tag(text: str) -> str:
    if not text.strip() or "," in text or any(unicodedata.category(character) == "Cc" for character in text):
        raise ValueError("Write a tag as some words on one line, without commas.")
    return text.strip()


def _has_no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Remove the NUL characters.")
    return text


_Tag = Annotated[str, Field(max_length=100), AfterValidator(_as_tag)]


class ExpectedValues(Section):
    """An experiment's name, tags or notes as they were last read. One that is left out is not checked."""

    name: str | None = None
    """Null if it had none."""
    tags: tuple[str, ...] = ()
    """All of them, in their order."""
    notes: str = ""
    """The whole text."""


class Edit(Section):
    """What people have written about an experiment."""

    name: Label = None
    """Null removes it."""
    tags: Annotated[tuple[_Tag, ...], Field(max_length=100), AfterValidator(lambda tags: (*dict.fromkeys(tags),))] = ()
    """All its tags, in place of those that it has."""
    notes: Annotated[str, Field(max_length=20_000), AfterValidator(_has_no_nul)] = ""
    """Any text."""
    expected: ExpectedValues | None = Field(default=None, exclude_if=lambda expected: expected is None)
    """What you last read. If any of it has changed since, nothing is saved and the answer is 409."""


def apply_edit(session: Session, experiment_id: str, edit: Edit) -> None:
    """Save the fields that the edit gives. Raises a 409 `Refusal` if one is no longer what it expects."""
    changes = edit.model_dump(mode="json", exclude_unset=True)
    expected = changes.pop("expected", {})
    query = select(ExperimentRow.name, ExperimentRow.tags, ExperimentRow.notes)
    query = query.filter_by(id=find_experiment(session, experiment_id).id).with_for_update(key_share=True)
    if (stored := session.execute(query).mappings().one_or_none()) is None:
        raise ExperimentGone
    # A field that already has its new value loses nothing, so a request may be sent again.
    if changed := [field for field, seen in expected.items() if stored[field] not in (seen, changes.get(field, seen))]:
        remedy = "Read the experiment again, and send what it has now as `expected`."
        detail = f"The experiment's {' and '.join(changed)} changed meanwhile, so nothing was saved. {remedy}"
        errors = [FieldError(("expected", field), f"This has changed. {remedy}") for field in changed]
        raise Refusal(409, "edit_conflict", detail, errors)
    if changes:
        session.execute(update(ExperimentRow).filter_by(id=experiment_id).values(changes))
        reindex(session, [experiment_id])
