"""What each kind of job does. Only job processes import this module, and torch with it."""

import hashlib
from functools import partial
from typing import Any, assert_never

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.audits.report import AuditSettings
from steadyfit.base.devices import use_threads
from steadyfit.base.frozen import FrozenModel
from steadyfit.baselines.report import DpSettings
from steadyfit.mechanisms.privatize import privatize_with_diagnostics
from steadyfit.mechanisms.results import Privatization
from steadyfit.releases.certificate import Certificate
from steadyfit.releases.release import make_release
from steadyfit.spec.privacy import Privacy
from steadyfit.tasks.diagnostics import Diagnostics
from steadyfit_store import jobs
from steadyfit_store.large_uploads import read_large_upload
from steadyfit_store.ledger import CapError, compose_before_settling, settle_release
from steadyfit_store.tables import EvaluationRow, PrivatizationRow, ReleaseRow
from steadyfit_worker.archives import decode_archives
from steadyfit_worker.attempt import Attempt, retry_during_outage
from steadyfit_worker.inputs import open_ensemble
from steadyfit_worker.shard import train_shard
from steadyfit_worker.stored_steps import resume
from steadyfit_worker.training import train_experiment


class _Scored(FrozenModel):
    privatization: Privatization
    diagnostics: Diagnostics


def handle(attempt: Attempt) -> None:
    """Run the job that this attempt has claimed, with the number of threads that the claim gives."""
    use_threads(attempt.claim.threads)
    match attempt.claim.kind:
        case "train":
            train_experiment(attempt)
        case "shard":
            train_shard(attempt)
        case "privatize":
            _privatize(attempt)
        case "release":
            _release(attempt)
        case "audit":
            _audit(attempt)
        case "dp_baseline":
            _dp_baseline(attempt)
        case "decode":
            decode_archives(attempt)
        case "read":
            _read(attempt)
        case _:
            assert_never(attempt.claim.kind)


def _read(attempt: Attempt) -> None:
    """Read a large upload for the request that is waiting for it."""

    def once() -> None:
        with attempt.in_transaction:  # it opens its own transactions, in which it must not be paused
            read_large_upload(attempt.store, attempt.claim.owner_id, partial(jobs.succeed, claim=attempt.claim))

    retry_during_outage(once)


def _privatize(attempt: Attempt) -> None:
    """Compute all the privatizations that belong to this job, and store their results together."""

    def privatizations(session: Session) -> list[PrivatizationRow]:
        return list(session.scalars(select(PrivatizationRow).filter_by(job_id=attempt.claim.job_id)))

    def publish(session: Session) -> None:
        for row in privatizations(session):
            scored = results[row.id]
            row.result, row.diagnostics = scored.privatization.model_dump(), scored.diagnostics.model_dump()

    def score(row: PrivatizationRow) -> _Scored:
        privatization, diagnostics = privatize_with_diagnostics(ensemble, Privacy.model_validate(row.entry))
        return _Scored(privatization=privatization, diagnostics=diagnostics)

    rows, (ensemble, steps) = attempt.transact(privatizations), resume(attempt, "privatizing")
    steps.total = len(rows)
    results = {row.id: steps.model(row.id, _Scored, partial(score, row)) for row in rows}
    attempt.finish(publish)


def _release(attempt: Attempt) -> None:
    """Make a release's model, and store its file.

    Each attempt draws its own secrets. Only the one that commits is ever served, and that happens once.
    """

    def release(session: Session) -> ReleaseRow:
        return session.scalars(select(ReleaseRow).filter_by(id=attempt.claim.owner_id)).one()

    def publish(session: Session) -> None:
        stored = release(session)
        if made.spending:
            settle_release(session, stored, made.spending)
        stored.artifact, stored.model_sha256 = key, hashlib.sha256(made.content).hexdigest()
        stored.certificate = made.certificate.model_dump(mode="json")
        if scores := made.scores:
            stored.accuracy, stored.metrics = scores.accuracy_fields["accuracy"], scores.metric_fields["metrics"]

    row = attempt.transact(release)
    entry, certificate = _privacy_entry(attempt, row.privatization_id), Certificate.model_validate(row.certificate)
    made = make_release(open_ensemble(attempt), entry, certificate)
    key = attempt.put_result("model.safetensors", made.content)
    if spending := made.spending:
        retry_during_outage(lambda: compose_before_settling(attempt.store.database, row, spending))
    try:
        attempt.finish(publish)
    except CapError:
        attempt.discard(key)
        raise


def _audit(attempt: Attempt) -> None:
    """Run a membership attack on a privatization, and store its findings."""
    from steadyfit.audits.audit import audit  # scikit-learn's metrics take a while to import

    row = attempt.transact(lambda session: _evaluation(attempt, session))
    assert row.privatization_id is not None
    settings = AuditSettings.model_validate(row.request)
    entry, (ensemble, steps) = _privacy_entry(attempt, row.privatization_id), resume(attempt, "auditing")
    _finish_evaluation(attempt, audit(ensemble, entry, settings, steps).model_dump())


def _dp_baseline(attempt: Attempt) -> None:
    """Train the experiment's model with DP-SGD, and store the comparisons."""
    from steadyfit.baselines.dp_baseline import dp_baseline  # and so does Opacus

    settings = DpSettings.model_validate(attempt.transact(lambda session: _evaluation(attempt, session)).request)
    ensemble, runs = resume(attempt, None)
    _finish_evaluation(attempt, {"comparisons": [each.model_dump() for each in dp_baseline(ensemble, settings, runs)]})


def _privacy_entry(attempt: Attempt, privatization_id: str) -> Privacy:
    query = select(PrivatizationRow.entry).filter_by(id=privatization_id)
    return Privacy.model_validate(attempt.transact(lambda session: session.scalars(query).one()))


def _evaluation(attempt: Attempt, session: Session) -> EvaluationRow:
    return session.scalars(select(EvaluationRow).filter_by(id=attempt.claim.owner_id)).one()


def _finish_evaluation(attempt: Attempt, result: dict[str, Any]) -> None:
    def publish(session: Session) -> None:
        _evaluation(attempt, session).result = result

    attempt.finish(publish)
