"""Which contents share a ledger, and the caps on it.

Releases and caps stay with the content that they were made for. A ledger is a group of contents, and joining two only
merges their groups, so nothing can be lost by it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import exists, func, select, update
from sqlalchemy.orm import Session

from steadyfit_store.tables import (
    CapChangeRow,
    CapField,
    DatasetRow,
    JobRow,
    JoinedContentRow,
    LedgerRow,
    PublicUseRow,
    ReleaseRow,
    new_id,
)

# A release that failed or was cancelled gave nothing out. One under way counts.
VOID = ("failed", "cancelled")
COUNTS = JobRow.status.not_in(VOID)
# `DatasetInfo.origin.content`, in SQL.
DATASET_CONTENT = func.coalesce(
    DatasetRow.info["lineage", "content"].as_string(), DatasetRow.info["sha256"].as_string()
)
_LEDGERS_LOCK = 0x1ED6E5


class Limits(NamedTuple):
    """A ledger's caps, each the lowest that one of its contents has, and its `id`, if it has had a release or a cap."""

    id: str | None
    cap: float | None
    epsilon_cap: float | None


def lock_ledgers(session: Session) -> None:
    """Wait until no other transaction is changing a ledger. On SQLite, a writer is alone already.

    There is one lock for all, since any upload may join any two. Take it after those on jobs and data sets.
    """
    if session.connection().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(_LEDGERS_LOCK)))


def contents_with(session: Session, *contents: str) -> set[str]:
    """Return these contents, and all that share a ledger with one of them."""
    groups = select(JoinedContentRow.group_id).where(JoinedContentRow.sha256.in_(contents))
    return {*contents, *session.scalars(select(JoinedContentRow.sha256).where(JoinedContentRow.group_id.in_(groups)))}


def join(session: Session, contents: Iterable[str]) -> None:
    """Make one ledger of those of these contents. The caller holds the lock."""
    members, group_id = contents_with(session, *contents), new_id()
    if len(members) > 1:
        rows = session.scalars(select(JoinedContentRow).where(JoinedContentRow.sha256.in_(members))).all()
        for row in rows:
            row.group_id = group_id
        new = members - {row.sha256 for row in rows}
        session.add_all(JoinedContentRow(sha256=content, group_id=group_id) for content in new)


def limits_of(session: Session, contents: Collection[str]) -> Limits:
    """Return the limits of the ledger that consists of these contents."""
    lowest = select(*(func.min(getattr(LedgerRow, name)) for name in Limits._fields))
    return Limits(*session.execute(lowest.where(LedgerRow.sha256.in_(contents))).one())


def ledger_row(session: Session, content: str) -> LedgerRow:
    """Return this content's row, which is made if there is none. The caller holds the lock."""
    if (row := session.get(LedgerRow, content, populate_existing=True)) is None:
        row = LedgerRow(sha256=content, id=limits_of(session, contents_with(session, content)).id or new_id())
        session.add(row)
        session.flush()
    return row


def set_caps(
    session: Session, dataset: str, content: str, caps: Mapping[CapField, float | None], token_name: str | None
) -> None:
    """Set or lift caps in the ledger of a data set with this content, and record each one that changes."""
    lock_ledgers(session)
    ledger_row(session, content)
    contents = contents_with(session, content)
    limits = limits_of(session, contents)
    session.execute(update(LedgerRow).where(LedgerRow.sha256.in_(contents)).values(dict(caps)))
    session.add_all(
        CapChangeRow(sha256=content, dataset=dataset, field=field, previous=was, value=value, changed_by=token_name)
        for field, value in caps.items()
        if value != (was := getattr(limits, field))
    )


def cap_changes_of(session: Session, contents: Collection[str]) -> Sequence[CapChangeRow]:
    """Return the changes of these contents' caps, oldest first."""
    return session.scalars(
        select(CapChangeRow).where(CapChangeRow.sha256.in_(contents)).order_by(CapChangeRow.number)
    ).all()


def has_releases(session: Session, contents: Collection[str]) -> bool:
    """Tell whether a release that counts has used rows of these contents, as private or as public ones."""
    is_public = exists().where(
        PublicUseRow.release_id == ReleaseRow.id, PublicUseRow.sha256.in_(contents), PublicUseRow.rows > 0
    )
    releases = select(ReleaseRow.id).join(ReleaseRow.job).where(COUNTS, ReleaseRow.sha256.in_(contents) | is_public)
    return session.scalar(releases.limit(1)) is not None


def names_of(session: Session, contents: Collection[str]) -> list[str]:
    """Return the names of the uploads that have these contents, oldest first."""
    names = select(DatasetRow.name).where(DATASET_CONTENT.in_(contents))
    return list(session.scalars(names.order_by(DatasetRow.created_at, DatasetRow.name)))
