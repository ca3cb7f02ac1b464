"""Find the ledgers that an upload belongs to, and make one of them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Literal, NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.base.errors import SteadyfitError
from steadyfit.base.frozen import FrozenModel
from steadyfit.base.messages import did_you_mean
from steadyfit.data.files import Part
from steadyfit.data.tables.cell_hashes import CellHashes
from steadyfit.data.tables.sketch import Overlap, RowMatcher, Sketch
from steadyfit.spec.dataset_info import DatasetInfo, Lineage
from steadyfit_store.datasets import NAME, Continued, dataset_info, dataset_names, find_upload
from steadyfit_store.ledger_contents import contents_with, join, lock_ledgers, names_of
from steadyfit_store.sketches import add_sketches, contents_by_part, load_cell_hashes, sketch_earlier_tables
from steadyfit_store.store import Store
from steadyfit_store.tables import DatasetRow, LedgerRow, PublicCopyRow, ReleaseRow, SketchRow

_SKETCHES_AT_ONCE = 500


class ContinuesError(SteadyfitError):
    """`continues` names no data set whose ledger could be shared."""


class JoinedLedger(FrozenModel):
    """A ledger that an upload joined, and why."""

    dataset: str | None
    """The data set whose ledger it was. Null for one that was deleted, if its name is no longer known."""
    is_deleted: bool
    """Whether that data set had been deleted."""
    reason: Literal["continues", "same_content", "shared_rows"]
    """The upload named it, or has the same content, or most of either's rows are in the other."""
    share: float | None = None
    """For `shared_rows`, the larger share of one's rows that are in the other. Of large tables it is an estimate."""


class _Match(NamedTuple):
    """A file of the upload that has the rows of a stored file."""

    part: Part
    stored: SketchRow
    overlap: Overlap


def find_continued(session: Session, name: str) -> Continued:
    """Return the data set that `continues` names: a stored one, or else a deleted one. Raises `ContinuesError`."""
    if info := dataset_info(session, name):
        return Continued(name=name, content=info.origin.content)
    deleted = select(LedgerRow.sha256).filter_by(deleted_name=name)
    if NAME.fullmatch(name) and (content := session.scalar(deleted)):
        return Continued(name=name, content=content, is_deleted=True)
    if find_upload(session, name):
        raise ContinuesError(f"The images of {name!r} are not decoded, so it has no ledger yet. Wait until they are.")
    raise ContinuesError(
        f"There is no data set {name[:100]!r}, and no deleted one of that name had a release or a cap."
        f"{did_you_mean(name[:100], dataset_names(session))} Name another, or leave `continues` out."
    )


class LedgerSearch:
    """One upload's search for its ledgers. `cells` holds the hashes of its files, if it is a table.

    Making one compares the upload with the stored tables, which may take seconds, and holds no lock. It raises
    `TooLargeError` if that takes loading one of more than `max_bytes`.
    """

    def __init__(
        self,
        store: Store,
        info: DatasetInfo,
        cells: Mapping[Part, CellHashes],
        continued: Continued | None,
        max_bytes: float = math.inf,
    ) -> None:
        self._store, self._info, self._continued, self._max_bytes = store, info, continued, max_bytes
        self._sketches = {part: Sketch.of(each) for part, each in cells.items()}
        self._matchers = {part: RowMatcher(each) for part, each in cells.items()}
        self._compared: set[int] = set()
        self._matches: list[_Match] = []
        if cells:
            sketch_earlier_tables(store, max_bytes=max_bytes)
            self._compare(store.database.reading)

    def join(self, session: Session, row: DatasetRow) -> None:
        """Give the data set's row its `info` and `joined`, and make one ledger of its own and all that were found."""
        lock_ledgers(session)
        if self._matchers:
            self._compare(lambda: nullcontext(session))  # with the tables that racing uploads have stored meanwhile
            kept = select(SketchRow.id).where(SketchRow.id.in_([match.stored.id for match in self._matches]))
            ids = set(session.scalars(kept))
            self._matches = [match for match in self._matches if match.stored.id in ids]
        lineage, contents, joined = self._lineage(session), set[str](), []
        for content, reason in self._reasons(session, lineage):
            if content not in contents:
                contents |= contents_with(session, content)
                joined.append(reason.model_dump())
        join(session, [lineage.content, *contents])
        own = contents_by_part(lineage)
        for part, stored, overlap in self._matches:
            if overlap.share and part != stored.part:
                by_part = {part: own[part], stored.part: stored.sha256}
                session.merge(PublicCopyRow(public_sha256=by_part["public_file"], sha256=by_part["file"]))
        add_sketches(session, row.name, lineage, self._sketches)
        info = self._info.model_copy(update={"lineage": lineage}) if self._info.lineage else self._info
        row.info, row.joined = info.model_dump(mode="json"), joined

    def _compare(self, opened: Callable[[], AbstractContextManager[Session]]) -> None:
        """Compare the upload with the sketches that it has not been compared with, in sessions that `opened` gives."""

        def load(stored: SketchRow) -> CellHashes | None:
            its_dataset = select(DatasetRow).join(SketchRow, SketchRow.dataset == DatasetRow.name)
            with opened() as session:
                row = session.scalar(its_dataset.where(SketchRow.id == stored.id))
            return load_cell_hashes(self._store, row, stored.part, self._max_bytes) if row else None

        with opened() as session:
            ids = sorted(set(session.scalars(select(SketchRow.id))) - self._compared)
        for start in range(0, len(ids), _SKETCHES_AT_ONCE):
            with opened() as session:
                batch = select(SketchRow).where(SketchRow.id.in_(ids[start : start + _SKETCHES_AT_ONCE]))
                rows = session.scalars(batch).all()
            for stored in rows:
                for part, matcher in self._matchers.items():
                    overlap = matcher.compare(Sketch.from_bytes(stored.sketch), partial(load, stored))
                    if overlap.share or overlap.is_equal:
                        self._matches.append(_Match(part, stored, overlap))
        self._compared.update(ids)

    def _lineage(self, session: Session) -> Lineage:
        """Return the upload's lineage. A file that an earlier version stored keeps the hashes that it had then."""
        own = self._info.origin
        if (former := own.former) is None:
            return own
        source = former if self._was_stored_as(session, "file", former.content) else own
        was_public_stored = former.public_content and self._was_stored_as(session, "public_file", former.public_content)
        public_content = (former if was_public_stored else own).public_content
        return Lineage(content=source.content, arrangement=source.arrangement, public_content=public_content)

    def _was_stored_as(self, session: Session, part: Part, former: str) -> bool:
        """Tell whether the table that an earlier version stored under this hash may be this file of the upload.

        Unrelated tables can have the same former hash, so the rows decide, unless that version has deleted them.
        """
        if any(match.part == part and match.stored.sha256 == former for match in self._matches):
            return True
        if session.get(LedgerRow, former) is None:
            return False
        sketched = select(SketchRow.arrangement).filter_by(sha256=former)
        of_others = select(ReleaseRow.id).where(ReleaseRow.sha256 == former, ReleaseRow.arrangement.not_in(sketched))
        return session.scalar(sketched.filter_by(is_recovered=True)) is None or session.scalar(of_others) is not None

    def _reasons(self, session: Session, lineage: Lineage) -> Iterator[tuple[str, JoinedLedger]]:
        """Yield each content whose ledger the upload belongs to, with the reason; the plainest reasons first."""
        if named := self._continued:
            yield named.content, JoinedLedger(dataset=named.name, is_deleted=named.is_deleted, reason="continues")
        names, ledger = names_of(session, [lineage.content]), session.get(LedgerRow, lineage.content)
        if names or ledger:
            yield lineage.content, _joined(names, ledger, None)
        of_files = [match for match in self._matches if match.part == match.stored.part == "file"]
        for _, stored, overlap in sorted(of_files, key=lambda match: (-(match.overlap.share or 0), -match.stored.id)):
            if overlap.share:
                names = [stored.dataset] if stored.dataset else []
                yield stored.sha256, _joined(names, session.get(LedgerRow, stored.sha256), overlap.share)


def _joined(names: Sequence[str], ledger: LedgerRow | None, share: float | None) -> JoinedLedger:
    """Describe the ledger of a content that is stored under these names, or else was deleted."""
    return JoinedLedger(
        dataset=names[0] if names else ledger.deleted_name if ledger else None,
        is_deleted=not names,
        reason="shared_rows" if share else "same_content",
        share=share and round(share, 3),
    )
