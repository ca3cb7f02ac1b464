"""Each data set's record of its releases. It is kept by content, so that a second name for the same data shares it."""

import math
from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, joinedload

from steadyfit.data.dataset import DatasetInfo
from steadyfit.data.splits import split
from steadyfit.errors import SteadyfitError
from steadyfit.releases.certificate import certify
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.transforms import Backbone
from steadyfit_store import jobs
from steadyfit_store.datasets import look_up
from steadyfit_store.tables import JobRow, LedgerRow, PrivatizationRow, PublicUseRow, ReleaseRow, new_id

_VOID = ("failed", "cancelled")
_COUNTS = JobRow.status.not_in(_VOID)


class LedgerError(SteadyfitError):
    """The ledger does not allow this release."""


class CapError(LedgerError):
    code = "cap_exceeded"


class OverlapError(LedgerError):
    code = "public_rows_overlap"


def lock_ledger(session: Session, sha256: str) -> LedgerRow:
    """Whoever changes a ledger holds this until it commits, so racing requests see each other's releases."""
    try:
        with session.begin_nested():
            session.add(LedgerRow(sha256=sha256, id=new_id()))
    except IntegrityError:
        pass
    return session.get_one(LedgerRow, sha256, with_for_update=True, populate_existing=True)


def releases_of(session: Session, sha256: str) -> Sequence[ReleaseRow]:
    query = select(ReleaseRow).filter_by(sha256=sha256).options(joinedload(ReleaseRow.job))
    return session.scalars(query.order_by(ReleaseRow.number)).all()


def public_uses_of(session: Session, sha256: str) -> Sequence[PublicUseRow]:
    """By the releases that count, whichever data set they protect."""
    query = select(PublicUseRow).filter_by(sha256=sha256).join(ReleaseRow).join(ReleaseRow.job)
    return session.scalars(query.where(_COUNTS, PublicUseRow.rows > 0).order_by(ReleaseRow.number)).all()


def counts(release: ReleaseRow) -> bool:
    """One that is under way holds its budget. One that failed or was cancelled gave nothing out, and never will."""
    return release.job.status not in _VOID


def spent(releases: Iterable[ReleaseRow]) -> float:
    return math.fsum(release.budget for release in releases if counts(release))


def add_release(session: Session, release_id: str, privatization: PrivatizationRow) -> None:
    """Queue it, and enter it in the ledger. Raises `LedgerError`."""
    spec, entry = Spec.model_validate(privatization.experiment.spec), Privacy.model_validate(privatization.entry)
    dataset = look_up(session, spec.data.dataset)
    pool, public = split(spec.data, dataset.train_rows, dataset.test_rows).pool, _public_uses(session, spec, dataset)
    ledgers = {sha256: lock_ledger(session, sha256) for sha256 in sorted(public)}
    ledger = ledgers.pop(dataset.sha256)
    if any(other.cap is not None for other in ledgers.values()):
        raise CapError(
            "The backbone was trained on a data set that has a cap, and would leave with no noise at all. Run the "
            "spec with another backbone."
        )
    _check_cap(ledger, entry, spent(releases_of(session, dataset.sha256)))
    _check_overlap(session, dataset, pool, public)
    release = ReleaseRow(
        id=release_id,
        sha256=dataset.sha256,
        experiment_id=privatization.experiment_id,
        privatization_id=privatization.id,
        job=jobs.enqueue_later(session, "release", release_id, privatization.experiment_id),
        protects=entry.protects,
        budget=entry.budget,
        pool_start=pool.start,
        pool_stop=pool.stop,
        certificate=certify(release_id, ledger.id, spec, entry, len(pool)).model_dump(mode="json"),
    )
    session.add(release)
    session.flush()
    session.add_all(PublicUseRow(release_id=release_id, sha256=sha256, rows=rows) for sha256, rows in public.items())


def _public_uses(session: Session, spec: Spec, dataset: DatasetInfo) -> dict[str, int]:
    """By data set: how many rows at the start of its fixed order the spec treats as public."""
    uses = {dataset.sha256: spec.data.public_size}
    for transform in spec.data.transforms:
        if isinstance(transform, Backbone) and transform.pretrain:
            other = look_up(session, transform.pretrain.dataset)
            uses[other.sha256] = transform.pretrain.size or other.train_rows
    return uses


def _check_cap(ledger: LedgerRow, entry: Privacy, total: float) -> None:
    if ledger.cap is None:
        return
    if entry.protects == "replica":
        raise CapError(
            "This data set has a cap, and a `replica` release's budget says nothing about its records. Release a "
            "privatization that protects `record` or `subset`."
        )
    if total + entry.budget > ledger.cap * (1 + 1e-12):  # 0.1 three times is within a cap of 0.3
        raise CapError(
            f"This release's {entry.budget:g} nats would pass the data set's cap of {ledger.cap:g}, of which "
            f"{total:g} are spent. Release at a smaller budget, or raise the cap in the data set's ledger."
        )


def _check_overlap(session: Session, dataset: DatasetInfo, pool: range, public: dict[str, int]) -> None:
    sha256 = dataset.sha256

    def earlier(*conditions: ColumnElement[bool]) -> ReleaseRow | None:
        query = select(ReleaseRow).join(ReleaseRow.job).where(_COUNTS)
        return session.scalar(query.where(*conditions).order_by(ReleaseRow.number).limit(1))

    for other, rows in public.items():
        if release := earlier(ReleaseRow.sha256 == other, ReleaseRow.pool_start < rows):
            remedy = f"a data.public_size of {release.pool_start}" if other == sha256 else "another backbone"
            raise OverlapError(
                f"Rows that this release treats as public lie in the private pool of release {release.id}, and "
                f"would be given away. Run the spec with {remedy}."
            )
    exposing = select(PublicUseRow.release_id).where(PublicUseRow.sha256 == sha256, PublicUseRow.rows > pool.start)
    if release := earlier(ReleaseRow.id.in_(exposing)):
        rows = session.get_one(PublicUseRow, (release.id, sha256)).rows
        remedy = (
            f"Run the spec with a data.public_size of {rows}" if rows < dataset.train_rows else "No others are left"
        )
        raise OverlapError(
            f"Rows of this release's pool were public in release {release.id}, so they cannot be protected. {remedy}."
        )
