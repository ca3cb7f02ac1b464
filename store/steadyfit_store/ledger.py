"""Enter releases in their data set's ledger, add up what they have spent, and hold that to the caps."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session, joinedload

from steadyfit.base.errors import SteadyfitError
from steadyfit.data.splits import split
from steadyfit.dp.accounting import Spending, compose
from steadyfit.guarantees.catalog import GUARANTEES, guarantee_of
from steadyfit.guarantees.guarantee import Guarantee
from steadyfit.releases.certificate import certify
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy
from steadyfit_store import jobs
from steadyfit_store.clock import utc_now
from steadyfit_store.database import Database
from steadyfit_store.datasets import look_up
from steadyfit_store.ledger_contents import VOID, Limits, contents_with, ledger_row, limits_of, lock_ledgers
from steadyfit_store.public_rows import WHOLE_FILE, Use, contents_holding, overlap_fault, public_uses_by
from steadyfit_store.tables import PrivatizationRow, PublicUseRow, ReleaseRow

# A total is rounded up to six decimals, and one release at ε = 1 must be within a cap of 1.
_ROUNDING = 1.5e-6


class LedgerError(SteadyfitError):
    """The ledger does not allow this release."""


class CapError(LedgerError):
    """The release would pass a data set's cap, or get around it."""

    code = "cap_exceeded"


class OverlapError(LedgerError):
    """A row would be public in one release and protected in another."""

    code = "public_rows_overlap"


class PlannedRelease(NamedTuple):
    """What a release would use and spend."""

    guarantee: Guarantee
    dataset: DatasetInfo
    public: dict[str, Use]
    """By content, the rows that it would give no protection."""
    pool: range
    spending: Spending | None
    """None without differential privacy."""

    @property
    def person_column(self) -> str | None:
        """The name of the column that says whose row each is, if there is one."""
        return next((column.name for column in self.dataset.columns or () if column.kind == "person"), None)


def releases_of(session: Session, contents: Collection[str]) -> Sequence[ReleaseRow]:
    """Return all releases of these contents, oldest first."""
    query = select(ReleaseRow).where(ReleaseRow.sha256.in_(contents)).options(joinedload(ReleaseRow.job))
    return session.scalars(query.order_by(ReleaseRow.number).execution_options(populate_existing=True)).all()


def counts(release: ReleaseRow) -> bool:
    """Whether a release spends its budget. One under way does; one that failed or was cancelled gave nothing out."""
    return release.job.status not in VOID


def spent(releases: Iterable[ReleaseRow]) -> float:
    """The sum, in nats, of the budgets of those releases that count."""
    return math.fsum(release.budget for release in releases if counts(release))


def composed(releases: Iterable[ReleaseRow], *more: Spending) -> tuple[float, float]:
    """Return the (ε, δ) of those releases that count and have accounting events, together with `more`."""
    spendings = [Spending.model_validate(each.spending) for each in releases if each.spending and counts(each)]
    return _compose(tuple(sorted([*spendings, *more], key=Spending.model_dump_json)))


@lru_cache(maxsize=256)
def _compose(spendings: tuple[Spending, ...]) -> tuple[float, float]:
    return compose(spendings)


def plan_release(session: Session, privatization: PrivatizationRow) -> PlannedRelease:
    """Return what a release of this finished privatization would use and spend."""
    spec, entry = Spec.model_validate(privatization.experiment.spec), Privacy.model_validate(privatization.entry)
    guarantee, dataset = guarantee_of(entry, spec), look_up(session, spec.data.dataset)
    is_private = guarantee.is_differential_privacy
    pool = range(dataset.records) if is_private else split(spec.data, dataset.records, dataset.test_rows).pool
    spending = Spending.model_validate((privatization.result or {})["spending"]) if is_private else None
    return PlannedRelease(guarantee, dataset, public_uses_by(session, spec, dataset), pool, spending)


def check_release(session: Session, planned: PlannedRelease) -> None:
    """Raise `LedgerError` unless the ledger allows this release. That stays true only while its lock is held."""
    guarantee, dataset, public, pool, spending = planned
    contents = contents_with(session, dataset.origin.content)
    limits, earlier = limits_of(session, contents), releases_of(session, contents)
    for other in sorted(public.keys() - {dataset.origin.content}):
        _check_public_use(session, contents, other, public[other])
    _check_cap(limits, guarantee, spent(earlier))
    _check_epsilon_cap(limits, guarantee, earlier, spending)
    if fault := overlap_fault(session, dataset, pool, public):
        raise OverlapError(fault)


def add_release(session: Session, release_id: str, privatization: PrivatizationRow, token_name: str | None) -> None:
    """Queue a release of this privatization, and enter it in the ledger under the token's name. Raises `LedgerError`.

    Under differential privacy, it reserves what the privatization's models spent, until `settle_release`.
    """
    planned = plan_release(session, privatization)
    guarantee, dataset, public, pool, spending = planned
    content = dataset.origin.content
    job = jobs.enqueue_later(session, "release", release_id, privatization.experiment_id)
    lock_ledgers(session)
    rows = {each: ledger_row(session, each) for each in public}
    check_release(session, planned)
    data_id = limits_of(session, contents_with(session, content)).id or rows[content].id
    release = ReleaseRow(
        id=release_id,
        sha256=content,
        arrangement=dataset.origin.arrangement,
        experiment_id=privatization.experiment_id,
        privatization_id=privatization.id,
        job=job,
        created_by=token_name,
        protects=guarantee.entry.protects,
        budget=guarantee.budget,
        spending=spending.model_dump(mode="json") if spending else None,
        person_column=planned.person_column,
        pool_start=pool.start,
        pool_stop=pool.stop,
        certificate=certify(release_id, data_id, guarantee, dataset).model_dump(mode="json"),
    )
    session.add(release)
    session.flush()
    session.add_all(PublicUseRow(release_id=release_id, sha256=each, **use._asdict()) for each, use in public.items())


def settle_release(session: Session, release: ReleaseRow, spending: Spending) -> None:
    """Replace what a release reserved by what it has spent. Raises `CapError` if that difference passes the cap.

    A cap that was lowered since stops no release that keeps to what it reserved.
    """
    lock_ledgers(session)
    cap, others = _epsilon_cap_and_releases(session, release.sha256, without=release.id)
    if cap is not None and (total := composed(others, spending)[0]) > cap + _ROUNDING:
        reserved = composed(others, Spending.model_validate(release.spending))[0]
        if total > reserved + _ROUNDING:
            raise CapError(
                f"This release spent more than it had reserved, and would take the data set's ε to {total:g}, past "
                f"its epsilon_cap of {cap:g}. Its model was discarded. Release at a smaller ε, or raise the cap."
            )
    release.spending = spending.model_dump(mode="json")


def withdraw(session: Session, release: ReleaseRow, reason: str, token_name: str | None) -> None:
    """Record a release's withdrawal, unless it has one, and bring its row up to date. It goes on counting."""
    if_first = update(ReleaseRow).filter_by(id=release.id, withdrawn_at=None)
    session.execute(if_first.values(withdrawn_at=utc_now(), withdrawn_by=token_name, withdrawal_reason=reason))
    session.refresh(release)


def compose_before_adding(database: Database, privatization_id: str) -> None:
    """Compute the total that `add_release` will check, which may take seconds, while no lock is held."""
    with database.reading() as session:
        privatization = session.scalar(select(PrivatizationRow).filter_by(id=privatization_id))
        if privatization is None or not (reserved := (privatization.result or {}).get("spending")):
            return
        content = look_up(session, privatization.experiment.spec["data"]["dataset"]).origin.content
        cap, earlier = _epsilon_cap_and_releases(session, content)
    if cap is not None:
        composed(earlier, Spending.model_validate(reserved))


def compose_before_settling(database: Database, release: ReleaseRow, spending: Spending) -> None:
    """Compute the total that `settle_release` will check, while no lock is held."""
    with database.reading() as session:
        cap, others = _epsilon_cap_and_releases(session, release.sha256, without=release.id)
    if cap is not None:
        composed(others, spending)


def _epsilon_cap_and_releases(
    session: Session, content: str, without: str | None = None
) -> tuple[float | None, list[ReleaseRow]]:
    contents = contents_with(session, content)
    return limits_of(session, contents).epsilon_cap, [
        row for row in releases_of(session, contents) if row.id != without
    ]


def _check_public_use(session: Session, own: set[str], content: str, use: Use) -> None:
    """Raise `CapError` if rows that a release of the ledger `own` would use with no noise are under a cap."""
    holders = contents_holding(session, content)
    # As with `public_size`, a cap in nats lets a data set make a part of its own rows public.
    under_cap = limits_of(session, holders if content in own else holders - own).cap is not None
    if under_cap or limits_of(session, holders).epsilon_cap is not None:
        if use.arrangement == WHOLE_FILE:
            raise CapError(
                "The public_file has the rows of a data set that has a cap, and what was fitted on it would leave with "
                "no noise at all. Upload the data set with another public_file."
            )
        raise CapError(
            "The backbone was trained on a data set that has a cap, and would leave with no noise at all. Run the "
            "spec with another backbone."
        )


def _check_cap(limits: Limits, guarantee: Guarantee, total: float) -> None:
    """Raise `CapError` unless the ledger, of which `total` nats are spent, has room for this release."""
    if limits.cap is None:
        return
    if not guarantee.protects_records:
        allowed = " or ".join(f"`{name}`" for name, kind in GUARANTEES.items() if kind.protects_records)
        raise CapError(
            f"This data set has a cap, and a `{guarantee.entry.protects}` release's budget says nothing about its "
            f"records. Release a privatization that protects {allowed}."
        )
    if not limits.cap or total + guarantee.budget > limits.cap * (1 + 1e-12):  # 0.1 three times is within 0.3
        raise CapError(
            f"This release's {guarantee.budget:g} nats would pass the data set's cap of {limits.cap:g}, of which "
            f"{total:g} are spent. Release at a smaller budget, or raise the cap in the data set's ledger."
        )


def _check_epsilon_cap(
    limits: Limits, guarantee: Guarantee, earlier: Sequence[ReleaseRow], spending: Spending | None
) -> None:
    """Raise `CapError` unless the ledger's ε has room for a release that spends this."""
    if (cap := limits.epsilon_cap) is None:
        return
    if spending is None:
        allowed = " or ".join(f"`{name}`" for name, kind in GUARANTEES.items() if kind.is_differential_privacy)
        raise CapError(
            f"This data set has an epsilon_cap, and a `{guarantee.entry.protects}` release has no ε. Release a "
            f"privatization that protects {allowed}."
        )
    total = composed(earlier, spending)[0]
    if not cap or total > cap + _ROUNDING:
        raise CapError(
            f"This release would take the data set's ε to {total:g}, past its epsilon_cap of {cap:g}. Release at a "
            "smaller ε, or raise the cap in the data set's ledger."
        )
