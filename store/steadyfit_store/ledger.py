"""Each data set's record of its releases. It is kept by content, so that another upload of the same rows shares it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, joinedload

from steadyfit.base.errors import SteadyfitError
from steadyfit.data.splits import split
from steadyfit.guarantees.catalog import GUARANTEES, guarantee_of
from steadyfit.guarantees.guarantee import Guarantee
from steadyfit.releases.certificate import certify
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.transforms import Backbone
from steadyfit_store import jobs
from steadyfit_store.datasets import look_up
from steadyfit_store.tables import JobRow, LedgerRow, PrivatizationRow, PublicUseRow, ReleaseRow, new_id

_VOID = ("failed", "cancelled")
_COUNTS = JobRow.status.not_in(_VOID)
_WHOLE_FILE = "public_file"


class _Use(NamedTuple):
    """So many records at the start of one arrangement's fixed order."""

    rows: int
    arrangement: str


class LedgerError(SteadyfitError):
    """The ledger does not allow this release."""


class CapError(LedgerError):
    """The release would pass a data set's cap, or get around it."""

    code = "cap_exceeded"


class OverlapError(LedgerError):
    """A row would be public in one release and protected in another."""

    code = "public_rows_overlap"


def lock_ledger(session: Session, sha256: str) -> LedgerRow:
    """Lock the ledger of this content, which is made if there is none, and return it.

    Whoever changes a ledger holds the lock until it commits, so racing requests see each other's releases.
    """
    try:
        with session.begin_nested():
            session.add(LedgerRow(sha256=sha256, id=new_id()))
    except IntegrityError:
        pass
    return session.get_one(LedgerRow, sha256, with_for_update=True, populate_existing=True)


def releases_of(session: Session, sha256: str) -> Sequence[ReleaseRow]:
    """All releases in the ledger of this content, oldest first."""
    query = select(ReleaseRow).filter_by(sha256=sha256).options(joinedload(ReleaseRow.job))
    return session.scalars(query.order_by(ReleaseRow.number)).all()


def public_uses_of(session: Session, sha256: str) -> Sequence[PublicUseRow]:
    """The uses of this content's rows as public ones, by releases that count, whichever data set they protect."""
    query = select(PublicUseRow).filter_by(sha256=sha256).join(ReleaseRow).join(ReleaseRow.job)
    return session.scalars(query.where(_COUNTS, PublicUseRow.rows > 0).order_by(ReleaseRow.number)).all()


def counts(release: ReleaseRow) -> bool:
    """Whether a release spends its budget. One under way does; one that failed or was cancelled gave nothing out."""
    return release.job.status not in _VOID


def spent(releases: Iterable[ReleaseRow]) -> float:
    """The sum, in nats, of the budgets of those releases that count."""
    return math.fsum(release.budget for release in releases if counts(release))


def add_release(session: Session, release_id: str, privatization: PrivatizationRow) -> None:
    """Queue a release of this privatization, and enter it in the ledger. Raises `LedgerError`."""
    spec, entry = Spec.model_validate(privatization.experiment.spec), Privacy.model_validate(privatization.entry)
    guarantee, dataset = guarantee_of(entry, spec), look_up(session, spec.data.dataset)
    pool, public = split(spec.data, dataset.records, dataset.test_rows).pool, _public_uses(session, spec, dataset)
    ledgers = {sha256: lock_ledger(session, sha256) for sha256 in sorted(public)}
    ledger = ledgers.pop(dataset.origin.content)
    if capped := [public[content] for content, other in ledgers.items() if other.cap is not None]:
        if capped[0].arrangement == _WHOLE_FILE:
            raise CapError(
                "The public_file is a data set that has a cap, and what was fitted on it would leave with no noise at "
                "all. Upload the data set with another public_file."
            )
        raise CapError(
            "The backbone was trained on a data set that has a cap, and would leave with no noise at all. Run the "
            "spec with another backbone."
        )
    _check_cap(ledger, guarantee, spent(releases_of(session, ledger.sha256)))
    _check_overlap(session, dataset, pool, public)
    release = ReleaseRow(
        id=release_id,
        sha256=ledger.sha256,
        arrangement=dataset.origin.arrangement,
        experiment_id=privatization.experiment_id,
        privatization_id=privatization.id,
        job=jobs.enqueue_later(session, "release", release_id, privatization.experiment_id),
        protects=entry.protects,
        budget=guarantee.budget,
        pool_start=pool.start,
        pool_stop=pool.stop,
        certificate=certify(release_id, ledger.id, guarantee, dataset).model_dump(mode="json"),
    )
    session.add(release)
    session.flush()
    session.add_all(
        PublicUseRow(release_id=release_id, sha256=sha256, **use._asdict()) for sha256, use in public.items()
    )


def _public_uses(session: Session, spec: Spec, dataset: DatasetInfo) -> dict[str, _Use]:
    """The rows that the spec treats as public, by the content that they belong to."""
    uses = {dataset.origin.content: _Use(spec.data.public_size, dataset.origin.arrangement)}
    for transform in spec.data.transforms:
        if isinstance(transform, Backbone) and transform.pretrain:
            other = look_up(session, transform.pretrain.dataset)
            uses[other.origin.content] = _Use(transform.pretrain.size or other.train_rows, other.origin.arrangement)
    if content := dataset.origin.public_content:
        uses[content] = _Use(dataset.public_rows, _WHOLE_FILE)
    return uses


def _check_cap(ledger: LedgerRow, guarantee: Guarantee, total: float) -> None:
    """Raise `CapError` unless the ledger, of which `total` nats are spent, has room for this release."""
    if ledger.cap is None:
        return
    if not guarantee.protects_records:
        allowed = " or ".join(f"`{name}`" for name, kind in GUARANTEES.items() if kind.protects_records)
        raise CapError(
            f"This data set has a cap, and a `{guarantee.entry.protects}` release's budget says nothing about its "
            f"records. Release a privatization that protects {allowed}."
        )
    if total + guarantee.budget > ledger.cap * (1 + 1e-12):  # 0.1 three times is within a cap of 0.3
        raise CapError(
            f"This release's {guarantee.budget:g} nats would pass the data set's cap of {ledger.cap:g}, of which "
            f"{total:g} are spent. Release at a smaller budget, or raise the cap in the data set's ledger."
        )


def _check_overlap(session: Session, dataset: DatasetInfo, pool: range, public: dict[str, _Use]) -> None:
    """Raise `OverlapError` if a row would be public in one release and in the private pool of another.

    Positions can be compared only within one arrangement. In any other, a public row may lie anywhere.
    """
    own = dataset.origin

    def earlier(*conditions: ColumnElement[bool]) -> ReleaseRow | None:
        query = select(ReleaseRow).join(ReleaseRow.job).where(_COUNTS)
        return session.scalar(query.where(*conditions).order_by(ReleaseRow.number).limit(1))

    for content, use in public.items():
        meets = (ReleaseRow.pool_start < use.rows) | (ReleaseRow.arrangement != use.arrangement)
        if use.rows and (release := earlier(ReleaseRow.sha256 == content, meets)):
            if content != own.content:
                remedy = "another backbone" if use.arrangement != _WHOLE_FILE else "a data set with another public_file"
            elif release.arrangement == own.arrangement:
                remedy = f"a data.public_size of {release.pool_start}"
            else:
                remedy = "the upload of that release, which has these rows in another order or split"
            raise OverlapError(
                f"Rows that this release treats as public lie in the private pool of release {release.id}, and "
                f"would be given away. Run the spec with {remedy}."
            )
    meets = (PublicUseRow.rows > pool.start) | (PublicUseRow.arrangement != own.arrangement)
    exposing = select(PublicUseRow.release_id).where(PublicUseRow.sha256 == own.content, PublicUseRow.rows > 0, meets)
    if release := earlier(ReleaseRow.id.in_(exposing)):
        used = session.get_one(PublicUseRow, (release.id, own.content))
        if used.arrangement == _WHOLE_FILE or used.rows >= dataset.records:
            remedy = "No others are left"
        elif used.arrangement == own.arrangement:
            remedy = f"Run the spec with a data.public_size of {used.rows}"
        else:
            remedy = "Run the spec with the upload of that release, which has these rows in another order or split"
        raise OverlapError(
            f"Rows of this release's pool were public in release {release.id}, so they cannot be protected. {remedy}."
        )
