"""Keep a sketch of each stored table, and of each deleted one whose ledger has something to remember."""

import math
from collections.abc import Mapping

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from steadyfit.data.files import Part, check_unpacked
from steadyfit.data.tables.cell_hashes import CellHashes
from steadyfit.data.tables.sketch import Sketch
from steadyfit.data.tables.stored_cells import read_cell_hashes
from steadyfit.spec.dataset_info import DatasetInfo, Lineage
from steadyfit_store.artifacts import MissingArtifactError
from steadyfit_store.ledger_contents import (
    cap_changes_of,
    contents_with,
    has_releases,
    ledger_row,
    limits_of,
    lock_ledgers,
    names_of,
)
from steadyfit_store.store import Store
from steadyfit_store.tables import DatasetRow, JoinedContentRow, LedgerRow, PublicCopyRow, SketchRow


def contents_by_part(lineage: Lineage) -> dict[Part, str]:
    """Return the content of a data set's `file`, and that of its `public_file` if it has one."""
    contents: dict[Part, str | None] = {"file": lineage.content, "public_file": lineage.public_content}
    return {part: content for part, content in contents.items() if content}


def add_sketches(
    session: Session, name: str, lineage: Lineage, sketches: Mapping[Part, Sketch], *, is_recovered: bool = False
) -> None:
    """Store the sketches of a data set's files."""
    contents, common = contents_by_part(lineage), {"arrangement": lineage.arrangement, "is_recovered": is_recovered}
    session.add_all(
        SketchRow(dataset=name, part=part, sha256=contents[part], sketch=sketch.to_bytes(), **common)
        for part, sketch in sketches.items()
    )


def load_cell_hashes(store: Store, row: DatasetRow, part: Part, max_bytes: float) -> CellHashes | None:
    """Return the hashes of a stored table's cells, or None if its file is gone. Raises `TooLargeError`."""
    assert row.artifact is not None
    info = DatasetInfo.model_validate(row.info)
    rows = info.public_rows if part == "public_file" else info.train_rows + info.test_rows
    check_unpacked(4 * rows * max(len(info.columns or ()), *info.shape), max_bytes, "A stored table's cells")
    try:
        with store.artifacts.local(row.artifact) as path:
            return read_cell_hashes(path, info, part)
    except (MissingArtifactError, FileNotFoundError):
        return None


def sketch_earlier_tables(store: Store, only: str | None = None, max_bytes: float = math.inf) -> None:
    """Sketch the tables that an earlier version stored, or `only` the one of this name. Each is sketched once.

    A migration cannot do it, since it has no access to the artifacts. Raises `TooLargeError`.
    """
    earlier = select(DatasetRow).where(DatasetRow.joined.is_(None), DatasetRow.info.is_not(None))
    with store.database.reading() as session:
        rows = session.scalars(earlier if only is None else earlier.where(DatasetRow.name == only)).all()
    for row in rows:
        info = DatasetInfo.model_validate(row.info)
        parts = contents_by_part(info.origin) if info.columns else {}
        loaded = ((part, load_cell_hashes(store, row, part, max_bytes)) for part in parts)
        sketches = {part: Sketch.of(cells) for part, cells in loaded if cells}
        unchanged = update(DatasetRow).where(DatasetRow.name == row.name, DatasetRow.joined.is_(None))
        with store.database.writing() as session:
            if session.scalar(unchanged.values(joined=[]).returning(DatasetRow.name)):
                add_sketches(session, row.name, info.origin, sketches, is_recovered=True)


def forget_dataset(session: Session, name: str, lineage: Lineage) -> None:
    """Remove what the ledgers know of a data set whose row has just been deleted, unless they still need it.

    If its ledger has a release or a cap, its name and its sketch stay, so that its successor can join that ledger.
    """
    lock_ledgers(session)
    for part, content in contents_by_part(lineage).items():
        members = contents_with(session, content)
        limits, is_its = limits_of(session, members), (SketchRow.dataset == name) & (SketchRow.part == part)
        is_needed = limits.cap is not None or limits.epsilon_cap is not None or has_releases(session, members)
        session.execute(
            update(SketchRow).where(is_its).values(dataset=None) if is_needed else delete(SketchRow).where(is_its)
        )
        if part == "public_file":
            if not session.scalar(select(SketchRow.id).filter_by(sha256=content, part=part).limit(1)):
                session.execute(delete(PublicCopyRow).filter_by(public_sha256=content))
            continue
        if is_needed:
            session.execute(update(LedgerRow).filter_by(deleted_name=name).values(deleted_name=None))
            ledger_row(session, content).deleted_name = name
        if names_of(session, [content]):
            continue
        if not is_needed and not cap_changes_of(session, [content]):  # those stay in the ledger that it shared
            session.execute(delete(JoinedContentRow).filter_by(sha256=content))
        # A whole table is often uploaded before it is cut into a private and a public part. The private part keeps the
        # ledger, and once the whole is deleted, nothing says that the public part's rows are private.
        if not is_needed or (names_of(session, members) and not has_releases(session, [content])):
            session.execute(delete(PublicCopyRow).filter_by(sha256=content))
