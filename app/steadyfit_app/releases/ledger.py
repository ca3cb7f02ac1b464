"""The routes that show a data set's ledger of releases, and set its caps."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Body, Path
from pydantic import Field
from sqlalchemy.orm import Session

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.base.frozen import FrozenModel
from steadyfit.data.catalog import BUILTIN
from steadyfit.spec.base import Number, Section
from steadyfit.spec.privacy import Protects
from steadyfit_app.access import TokenName
from steadyfit_app.bodies import JsonRoute
from steadyfit_app.context import TheService
from steadyfit_app.datasets.views import ready_dataset
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.releases.examples import CAP_EXAMPLES, CAPPED_DATASETS
from steadyfit_app.releases.views import Release, show_release
from steadyfit_store.datasets import find_upload
from steadyfit_store.ledger import PlannedRelease, composed, counts, releases_of, spent
from steadyfit_store.ledger_contents import cap_changes_of, contents_with, limits_of, names_of, set_caps
from steadyfit_store.public_rows import public_uses_of
from steadyfit_store.tables import CapField, ReleaseRow

router = APIRouter(
    prefix="/v1/datasets/{name}/ledger", tags=["releases"], route_class=JsonRoute, responses=problem_responses(404, 409)
)

Name = Annotated[str, Path(description="The data set's name.")]
_NOTE = (
    "The sum in nats is bookkeeping, and gives no bound on what the releases reveal together; epsilon and delta do, "
    "for the `everyone` releases. A table shares the ledger of one that has most of its rows. Any other data set that "
    "holds the same people has another ledger, with no cap, unless its upload says `continues`."
)
# A data set that an earlier version stored keeps its answer, until the first upload of a table has it sketched.
_EARLIER_NOTE = (
    "Each release has its own secret, so a total is bookkeeping and gives no bound on what the releases reveal "
    "together. A table or an archive has one ledger however it is saved, sorted or read; but one with a single row "
    "more or less has another, with no cap, and so has an .npz file that differs in any way."
)


class Cap(Section):
    """The limits on a data set's releases. Give either or both: one that is left out stays as it is."""

    cap: Number | None = Field(default=None, ge=0)
    """The most that the budgets of all its releases may sum to, in nats. 0 stops all releases; null lifts the cap."""
    epsilon_cap: Number | None = Field(default=None, ge=0)
    """The most that the ledger's `epsilon` may reach. Releases with no epsilon are then refused; null lifts the cap."""


class LedgerTotal(FrozenModel):
    """The releases that protect the same thing in the same pool."""

    protects: Protects
    """What they protect."""
    pool_start: int
    """Where the pool begins in the data set's fixed order: the specs' `public_size`."""
    pool_size: int
    """The rows or persons in the pool. An `everyone` release also trains on those that were held out for testing."""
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


class CapChange(FrozenModel):
    """One change of one cap."""

    field: CapField
    """Which cap."""
    previous: float | None
    """What it was; null is no limit."""
    value: float | None
    """What it became; null is no limit."""
    dataset: str
    """The data set that it was set on, which may since have been deleted."""
    changed_by: str | None
    """The name of the token that changed it; null if the service needed none."""
    changed_at: datetime
    """When."""


class Ledger(FrozenModel):
    """Every release of the data sets that share a ledger. Those that failed or were cancelled spend nothing."""

    datasets: list[str]
    """The stored data sets that share it."""
    data_id: str | None
    """The name that certificates give the data, except under `everyone`; null before its first release or cap."""
    cap: float | None
    """The most that `spent` may reach; null is no limit. Under a cap, `replica` releases are refused."""
    spent: float
    """The sum of all budgets, in nats, those of releases under way included."""
    epsilon: float
    """All `everyone` releases composed, those under way included; 0 if there are none."""
    delta: float
    """The delta that goes with `epsilon`: 1e-5, plus what each release spent on choosing categories."""
    epsilon_cap: float | None
    """The most that `epsilon` may reach; null is no limit. Under it, releases with no epsilon are refused."""
    unit: Literal["row", "person"] | None
    """What `epsilon` protects. Null if there is no `everyone` release, or not all had the same person column."""
    not_covered: list[str]
    """What `epsilon` leaves out in this ledger."""
    totals: list[LedgerTotal]
    """`spent`, apart for each `protects` and pool."""
    releases: list[Release]
    """Oldest first, with who made each. Those that were withdrawn still count."""
    cap_changes: list[CapChange]
    """Who changed a cap, and when; oldest first."""
    public_uses: list[PublicUse]
    """The releases that treat some of its rows as public."""
    note: str
    """What the totals do not say."""


@router.get("")
def get_ledger(name: Name, service: TheService) -> Ledger:
    """A data set's releases, and the budget and the epsilon that they have spent."""
    with service.store.database.reading() as session:
        contents = contents_with(session, ready_dataset(session, name).origin.content)
        limits, releases = limits_of(session, contents), releases_of(session, contents)
        uses = [PublicUse(release_id=use.release_id, rows=use.rows) for use in public_uses_of(session, contents)]
        names = datasets_with(session, contents)
        shown, upload = [show_release(release) for release in releases], find_upload(session, name)
        changes = [CapChange.model_validate(row, from_attributes=True) for row in cap_changes_of(session, contents)]
    counted = list(filter(counts, releases))
    persons = _person_columns(counted)
    epsilon, delta = composed(counted)
    return Ledger(
        datasets=names,
        data_id=limits.id,
        cap=limits.cap,
        spent=spent(counted),
        epsilon=epsilon,
        delta=delta,
        epsilon_cap=limits.epsilon_cap,
        unit=None if len(persons) != 1 else "row" if None in persons else "person",
        not_covered=list(not_covered(counted, has_public_rows=bool(uses))),
        totals=_totals(counted),
        releases=shown,
        cap_changes=changes,
        public_uses=uses,
        note=_EARLIER_NOTE if upload and upload.joined is None and not persons and len(contents) == 1 else _NOTE,
    )


@router.put("")
def set_cap(
    name: Annotated[str, Path(description="The data set's name.", openapi_examples=CAPPED_DATASETS)],
    body: Annotated[Cap, Body(openapi_examples=CAP_EXAMPLES)],
    service: TheService,
    token_name: TokenName,
) -> Ledger:
    """Set or lift either cap, or both. Releases that were already accepted stay. The ledger records each change."""
    caps = {field: getattr(body, field) for field in get_args(CapField) if field in body.model_fields_set}
    if not caps:
        error = FieldError(("cap",), "Give `cap`, `epsilon_cap` or both. null lifts one.")
        raise Refusal(422, SpecError.code, str(error), [error])
    with service.store.database.writing() as session:
        set_caps(session, name, ready_dataset(session, name).origin.content, caps, token_name)
    return get_ledger(name, service)


def datasets_with(session: Session, contents: Collection[str]) -> list[str]:
    """Return the names of the built-in and the stored data sets that have these contents."""
    return [name for name, info in BUILTIN.items() if info.sha256 in contents] + names_of(session, contents)


def _totals(releases: Sequence[ReleaseRow]) -> list[LedgerTotal]:
    """Return a total for each guarantee and pool."""
    groups = defaultdict(list)
    for each in releases:
        groups[each.protects, each.pool_start, each.pool_stop, each.sha256, each.arrangement].append(each)
    return [
        LedgerTotal(protects=protects, pool_start=start, pool_size=stop - start, releases=len(own), budget=spent(own))
        for (protects, start, stop, *_), own in groups.items()
    ]


def _person_columns(releases: Sequence[ReleaseRow | PlannedRelease]) -> set[str | None]:
    return {release.person_column for release in releases if release.spending}


def not_covered(releases: Sequence[ReleaseRow | PlannedRelease], *, has_public_rows: bool) -> Iterator[str]:
    """Yield what the epsilon of these releases, which all count, leaves out."""
    persons = _person_columns(releases)
    if others := sum(not release.spending for release in releases):
        yield f"{others} release(s) with a PAC guarantee have no epsilon, and what they reveal is not in the total."
    if has_public_rows:
        yield "Rows that a release used as public have no protection at all."
    if persons == {None}:
        yield "The total holds for rows, since no release had a person column. Someone with several is protected less."
    elif len(persons) > 1:
        yield (
            "The releases did not all have the same person column, so the total does not hold for persons. Nor does "
            "it for one row of a person who has several."
        )
