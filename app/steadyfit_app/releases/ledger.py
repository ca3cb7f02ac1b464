"""The routes that show a data set's ledger of releases, and set its cap."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Body, Path
from pydantic import Field
from sqlalchemy.orm import Session

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.base import Number, Section
from steadyfit.spec.privacy import Protects
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.context import TheService
from steadyfit_app.datasets.views import ready_dataset
from steadyfit_app.problems import problem_responses
from steadyfit_app.releases.views import Release, show_release
from steadyfit_store.ledger import counts, lock_ledger, public_uses_of, releases_of, spent
from steadyfit_store.tables import LedgerRow

router = APIRouter(
    prefix="/v1/datasets/{name}/ledger", tags=["releases"], route_class=JsonRoute, responses=problem_responses(404, 409)
)

Name = Annotated[str, Path(description="The data set's name.")]
_NOTE = (
    "Each release has its own secret, so a total is bookkeeping and gives no bound on what the releases reveal "
    "together. A table or an archive has one ledger however it is saved, sorted or read; but one with a single row "
    "more or less has another, with no cap, and so has an .npz file that differs in any way."
)


class Cap(Section):
    """A limit on a data set's releases."""

    cap: Number | None = Field(ge=0)
    """The most that the budgets of all its releases may sum to, in nats. 0 stops all releases; null lifts the cap."""


class LedgerTotal(FrozenModel):
    """The releases that protect the same thing in the same pool."""

    protects: Protects
    """What they protect."""
    pool_start: int
    """Where the pool begins in the data set's fixed order: the specs' `public_size`."""
    pool_size: int
    """The records in the pool: rows, or with a person column persons."""
    releases: int
    """How many there are."""
    budget: float
    """The sum of their budgets, in nats."""


class PublicUse(FrozenModel):
    """Rows that a release gave no protection: its public rows, or those that its backbone was trained on."""

    release_id: str
    """The release, which may be one of another data set."""
    rows: int
    """How many, from the start of the data set's fixed order; with a person column, how many persons."""


class Ledger(FrozenModel):
    """Every release of a data set's content, under whatever name. Those that failed or were cancelled spend nothing."""

    data_id: str | None
    """The name that certificates give the data; null before its first release or cap."""
    cap: float | None
    """The most that `spent` may reach; null is no limit. Under a cap, `replica` releases are refused."""
    spent: float
    """The sum of all budgets, in nats, those of releases under way included."""
    totals: list[LedgerTotal]
    """The same, apart for each `protects` and pool."""
    releases: list[Release]
    """Oldest first."""
    public_uses: list[PublicUse]
    """The releases that treat some of its rows as public."""
    note: str
    """What the totals do not say."""


@router.get("")
def get_ledger(name: Name, service: TheService) -> Ledger:
    """A data set's releases, and the budget that they have spent."""
    with service.store.database.reading() as session:
        return _show(session, ready_dataset(session, name).origin.content)


@router.put("")
def set_cap(name: Name, body: Annotated[Cap, Body(examples=[{"cap": 0.25}])], service: TheService) -> Ledger:
    """Set or lift the cap. Releases that were already accepted stay."""
    with service.store.database.writing() as session:
        ledger = lock_ledger(session, ready_dataset(session, name).origin.content)
        ledger.cap = body.cap
        return _show(session, ledger.sha256)


def _show(session: Session, sha256: str) -> Ledger:
    """Build the ledger of the data with this content hash, with a total for each guarantee and pool."""
    ledger, releases = session.get(LedgerRow, sha256), releases_of(session, sha256)
    groups = defaultdict(list)
    for release in filter(counts, releases):
        groups[release.protects, release.pool_start, release.pool_stop, release.arrangement].append(release)
    return Ledger(
        data_id=ledger.id if ledger else None,
        cap=ledger.cap if ledger else None,
        spent=spent(releases),
        totals=[
            LedgerTotal(
                protects=protects, pool_start=start, pool_size=stop - start, releases=len(own), budget=spent(own)
            )
            for (protects, start, stop, _), own in groups.items()
        ],
        releases=[show_release(release) for release in releases],
        public_uses=[PublicUse(release_id=use.release_id, rows=use.rows) for use in public_uses_of(session, sha256)],
        note=_NOTE,
    )
