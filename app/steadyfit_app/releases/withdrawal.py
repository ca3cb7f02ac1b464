"""The route that withdraws a release."""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import Field, field_validator

from steadyfit.base.messages import printable
from steadyfit.spec.base import Section
from steadyfit_app.access import TokenName
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.context import TheService
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.releases.examples import WITHDRAWAL_EXAMPLES
from steadyfit_app.releases.views import Release, find_release, show_release
from steadyfit_app.work import Id
from steadyfit_store.ledger import counts, withdraw

router = APIRouter(prefix="/v1", tags=["releases"], route_class=JsonRoute)


class Withdrawal(Section):
    """Why a release is to be served no more."""

    reason: str = Field(min_length=1, max_length=1000)
    """It is kept in the ledger. A `release` token does not see it."""

    @field_validator("reason")
    @classmethod
    def _is_text(cls, reason: str) -> str:
        if not reason.strip():
            raise ValueError("Say why the release is withdrawn.")
        if printable(reason) != reason:
            raise ValueError("The reason holds a NUL, or is not valid Unicode. Write it as plain text.")
        return reason.strip()


@router.post("/releases/{id}/withdraw", responses=problem_responses(404, 409))
def withdraw_release(
    id: Id,
    body: Annotated[Withdrawal, Body(openapi_examples=WITHDRAWAL_EXAMPLES)],
    service: TheService,
    token_name: TokenName,
) -> Release:
    """Stop serving a release's model and card, for good. Its budget stays spent, since copies may be out.

    Sending the same reason again changes nothing.
    """
    with service.store.database.writing() as session:
        row = find_release(session, id, unfinished_too=True)
        if not counts(row):
            detail = f"The release has no model, since its status is {row.job.status}. There is nothing to withdraw."
            raise Refusal(409, "not_released", detail)
        withdraw(session, row, body.reason, token_name)
        if row.withdrawal_reason != body.reason:
            detail = "The release has already been withdrawn, for another reason. The ledger keeps the first."
            raise Refusal(409, "already_withdrawn", detail)
        return show_release(row)
