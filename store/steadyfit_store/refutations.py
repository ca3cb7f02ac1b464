"""Bounds that an audit has refuted. That holds for the data and the recipe, also once the experiment is deleted."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from steadyfit.guarantees.catalog import guarantee_of
from steadyfit.guarantees.guarantee import Guarantee
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit_store.datasets import look_up
from steadyfit_store.ledger_contents import contents_with
from steadyfit_store.tables import EvaluationRow, PrivatizationRow, RefutationRow


def refuting_audit(session: Session, privatization: PrivatizationRow) -> str | None:
    """Return the id of an audit that beat this guarantee for this ledger's data and this recipe, at no less noise."""
    asked = _as_refuted(session, "", privatization)
    guarantee, contents = _guarantee(asked), contents_with(session, asked.sha256)
    # In this order, so that an experiment that is deleted meanwhile is in one of the two.
    for each in [*_of_experiments(session), *session.scalars(select(RefutationRow))]:
        if each.sha256 in contents and guarantee.falls_with(_guarantee(each), asked.noise_norm, each.noise_norm):
            return each.audit_id
    return None


def keep_refutations(session: Session, experiment_ids: list[str]) -> None:
    """Copy what these experiments' audits have refuted, before they are deleted."""
    for each in [*_of_experiments(session, EvaluationRow.experiment_id.in_(experiment_ids))]:
        session.merge(each)


def _of_experiments(session: Session, *conditions: ColumnElement[bool]) -> Iterator[RefutationRow]:
    audits = select(EvaluationRow.id, PrivatizationRow).join(
        PrivatizationRow, PrivatizationRow.id == EvaluationRow.privatization_id
    )
    is_exceeded = EvaluationRow.result["outcome"].as_string() == "bound_exceeded"
    for audit_id, privatization in session.execute(audits.where(is_exceeded, *conditions)).all():
        yield _as_refuted(session, audit_id, privatization)


def _as_refuted(session: Session, audit_id: str, privatization: PrivatizationRow) -> RefutationRow:
    spec = privatization.experiment.spec
    return RefutationRow(
        audit_id=audit_id,
        sha256=look_up(session, spec["data"]["dataset"]).origin.content,
        spec=spec,
        entry=privatization.entry,
        noise_norm=(privatization.result or {})["noise_norm"],
    )


def _guarantee(row: RefutationRow) -> Guarantee:
    return guarantee_of(Privacy.model_validate(row.entry), Spec.model_validate(row.spec))
