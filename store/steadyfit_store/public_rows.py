"""Keep a row from being public in one release and protected in another.

Positions can be compared only within one arrangement of one content. In any other of the same ledger, a row may lie
anywhere.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.transforms import Backbone
from steadyfit_store.datasets import look_up
from steadyfit_store.ledger_contents import COUNTS, contents_with
from steadyfit_store.tables import PublicCopyRow, PublicUseRow, ReleaseRow

WHOLE_FILE = "public_file"


class Use(NamedTuple):
    """So many records at the start of one arrangement's fixed order."""

    rows: int
    arrangement: str


def public_uses_by(session: Session, spec: Spec, dataset: DatasetInfo) -> dict[str, Use]:
    """Return the rows that the spec treats as public, by the content that they belong to."""
    uses = {dataset.origin.content: Use(spec.data.public_size, dataset.origin.arrangement)}
    for transform in spec.data.transforms:
        if isinstance(transform, Backbone) and transform.pretrain:
            other = look_up(session, transform.pretrain.dataset)
            uses[other.origin.content] = Use(transform.pretrain.size or other.train_rows, other.origin.arrangement)
    if content := dataset.origin.public_content:
        uses[content] = Use(dataset.public_rows, WHOLE_FILE)
    return uses


def public_uses_of(session: Session, contents: Collection[str]) -> Sequence[PublicUseRow]:
    """Return the uses of these contents' rows as public ones, by releases that count, whichever data they protect."""
    copies = select(PublicCopyRow.public_sha256).where(PublicCopyRow.sha256.in_(contents))
    is_theirs = PublicUseRow.sha256.in_(contents) | PublicUseRow.sha256.in_(copies)
    query = select(PublicUseRow).join(ReleaseRow).join(ReleaseRow.job).where(is_theirs, COUNTS, PublicUseRow.rows > 0)
    return session.scalars(query.order_by(ReleaseRow.number)).all()


def contents_holding(session: Session, content: str) -> set[str]:
    """Return the contents of every ledger that has this content, or as a `public_file` most of its rows."""
    copied = session.scalars(select(PublicCopyRow.sha256).filter_by(public_sha256=content))
    return contents_with(session, content, *copied)


def overlap_fault(session: Session, dataset: DatasetInfo, pool: range, public: dict[str, Use]) -> str | None:
    """Return why a row would be public in one release and in the private pool of another, with the remedy; or None."""
    own = dataset.origin.content
    ledger = contents_with(session, own)
    for content, use in public.items():
        if content in ledger and content != own and use.arrangement != WHOLE_FILE:
            return (
                "The backbone was trained on a data set that shares this one's ledger, so its rows may be in the pool. "
                "Run the spec with another backbone."
            )
        if use.rows and (fault := _gives_away(session, own, content, use)):
            return fault
    for used in public_uses_of(session, ledger):
        is_comparable = (used.sha256, used.arrangement) == (own, dataset.origin.arrangement)
        # The reader has checked that the data set's own public rows are not its private ones.
        if used.sha256 == dataset.origin.public_content or (is_comparable and used.rows <= pool.start):
            continue
        if used.arrangement == WHOLE_FILE or (used.sha256 == own and used.rows >= dataset.records):
            remedy = "No others are left"
        elif is_comparable:
            remedy = f"Run the spec with a data.public_size of {used.rows}, and a guarantee that allows one"
        else:
            remedy = f"Run the spec with {_other_upload(used.sha256 == own)}"
        cause = f"Rows of this release's pool were public in release {used.release_id}, so they cannot be protected"
        return f"{cause}. {remedy}."
    return None


def _gives_away(session: Session, own: str, content: str, use: Use) -> str | None:
    """Return why this use of a content's rows as public ones would give away an earlier release's pool; or None."""
    meets = (ReleaseRow.pool_start < use.rows) | (ReleaseRow.arrangement != use.arrangement)
    with_the_same_public_file = select(PublicUseRow.release_id).filter_by(sha256=content, arrangement=WHOLE_FILE)
    earlier = select(ReleaseRow).join(ReleaseRow.job).order_by(ReleaseRow.number).limit(1)
    release = session.scalar(
        earlier.where(
            COUNTS,
            ReleaseRow.sha256.in_(contents_holding(session, content)),
            meets | (ReleaseRow.sha256 != content),
            ReleaseRow.id.not_in(with_the_same_public_file),
        )
    )
    if release is None:
        return None
    if content != own:
        remedy = "another backbone" if use.arrangement != WHOLE_FILE else "a data set with another public_file"
    elif (release.sha256, release.arrangement) == (own, use.arrangement):
        remedy = f"a data.public_size of {release.pool_start}"
    else:
        remedy = _other_upload(release.sha256 == own)
    return (
        f"Rows that this release treats as public lie in the private pool of release {release.id}, and would be given "
        f"away. Run the spec with {remedy}."
    )


def _other_upload(has_the_same_content: bool) -> str:
    if has_the_same_content:
        return "the upload of that release, which has these rows in another order or split"
    return "the upload of that release, which shares this one's ledger and may have these rows anywhere"
