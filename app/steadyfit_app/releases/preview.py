"""What a release would spend, and whether it would be allowed, found without making it."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.guarantees.guarantee import PrivacyLoss
from steadyfit_app.privatizations.views import find_privatization, find_releasable
from steadyfit_app.problems import Refusal
from steadyfit_app.releases.ledger import not_covered
from steadyfit_store.ledger import LedgerError, check_release, composed, counts, plan_release, releases_of, spent
from steadyfit_store.ledger_contents import contents_with
from steadyfit_store.public_rows import public_uses_of
from steadyfit_store.refutations import refuting_audit
from steadyfit_store.tables import PrivatizationRow


@dataclass(frozen=True)
class Totals:
    """A ledger's totals, as `Ledger` names them."""

    epsilon: float
    delta: float
    spent: float
    not_covered: tuple[str, ...]


@dataclass(frozen=True)
class ReleasePreview:
    """A release that has not been made."""

    totals: Totals | None = None
    """What its ledger would then show. None if the privatization cannot be released, whatever the ledger holds."""
    public: tuple[str, ...] = ()
    """What its certificate would take as public."""
    left_out: tuple[str, ...] = ()
    """What its certificate would leave out."""
    promise: str = ""
    refusal: str | None = None
    """Why it would be refused, with the remedy."""


def preview_release(session: Session, privatization_id: str) -> ReleasePreview:
    """Apply the checks that a release must pass, and add it to its ledger's totals. Raises a 404 `Refusal`."""
    privatization = find_privatization(session, privatization_id)
    try:
        find_releasable(session, privatization_id)
        refuse_if_refuted(session, privatization)
    except Refusal as refused:
        return ReleasePreview(refusal=refused.detail)
    planned, refusal = plan_release(session, privatization), None
    try:
        check_release(session, planned)
    except LedgerError as error:
        refusal = str(error)
    guarantee, dataset = planned.guarantee, planned.dataset
    result = privatization.result or {}
    if planned.spending:  # the accountant's bound, which the certificate will have too
        loss = PrivacyLoss(result["epsilon"], result["delta"], result["membership_bound"])
        guarantee = guarantee_of(guarantee.entry, guarantee.spec, loss)
    contents = contents_with(session, dataset.origin.content)
    earlier = [*filter(counts, releases_of(session, contents))]
    makes_rows_public = any(use.rows and content in contents for content, use in planned.public.items())
    gaps = not_covered(
        [*earlier, planned], has_public_rows=makes_rows_public or bool(public_uses_of(session, contents))
    )
    return ReleasePreview(
        Totals(*composed(earlier, *filter(None, [planned.spending])), spent(earlier) + guarantee.budget, (*gaps,)),
        public=tuple(guarantee.taken_as_public(dataset)),
        left_out=tuple(guarantee.left_out_of_a_release(dataset)),
        promise=guarantee.promise(dataset),
        refusal=refusal,
    )


def refuse_if_refuted(session: Session, privatization: PrivatizationRow) -> None:
    """Raise `Refusal` if an audit has refuted the privatization's bound."""
    if audit_id := refuting_audit(session, privatization):
        detail = (
            f"The audit {audit_id} has refuted this guarantee for this data and recipe, with as much noise or more. "
            "Ask for a smaller budget or ε, and audit that; or change the recipe."
        )
        raise Refusal(409, "bound_refuted", detail)
