"""Decode an upload's archives of images into a data set."""

from contextlib import ExitStack
from typing import IO

from sqlalchemy import select
from sqlalchemy.orm import Session

from steadyfit.data.files import Part
from steadyfit.data.reading import read_files
from steadyfit.spec.tables import Declaration, TableOptions
from steadyfit_store.datasets import Archives, archives_folder
from steadyfit_store.joining import LedgerSearch
from steadyfit_store.tables import DatasetRow
from steadyfit_worker.attempt import Attempt, retry_during_outage


def decode_archives(attempt: Attempt) -> None:
    """Run a `decode` job: read the stored archives, and publish their images as the data set's arrays."""

    def upload(session: Session) -> DatasetRow:
        return session.scalars(select(DatasetRow).filter_by(job_id=attempt.claim.job_id)).one()

    def publish(session: Session) -> None:
        row = upload(session)
        row.artifact = key
        session.flush()  # the data set is locked before the ledgers are
        LedgerSearch(attempt.store, dataset.info, {}, archives.continued).join(session, row)

    def fetch(part: Part) -> IO[bytes]:
        local = attempt.store.artifacts.local
        path = retry_during_outage(
            lambda: stack.enter_context(local(f"{archives_folder(attempt.claim.owner_id)}/{part}"))
        )
        return stack.enter_context(path.open("rb"))

    archives = Archives.model_validate(attempt.transact(upload).archives)
    options = TableOptions(columns={"y": Declaration(categories=archives.classes)})
    with ExitStack() as stack:
        files = {part: fetch(part) for part in archives.parts}
        dataset = read_files(files, options, archives.max_bytes, attempt.report)
    key = attempt.put_result("dataset.safetensors", dataset.to_bytes())
    attempt.finish(publish)
