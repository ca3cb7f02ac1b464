"""Data sets by name: the built-in ones and the uploads."""

import re
from functools import partial

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.data.dataset import Dataset, DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.resolve import resolve
from steadyfit_store.store import Store
from steadyfit_store.tables import DatasetRow, new_id

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")


def dataset_names(session: Session) -> list[str]:
    return sorted([*BUILTIN, *session.scalars(select(DatasetRow.name))])


def dataset_info(session: Session, name: str) -> DatasetInfo | None:
    if name in BUILTIN:
        return BUILTIN[name]
    row = session.get(DatasetRow, name) if NAME.fullmatch(name) else None
    return DatasetInfo.model_validate(row.info) if row else None


def look_up(session: Session, name: str) -> DatasetInfo:
    """The facts about a data set that a spec names. Raises `SpecError` if there is none."""
    info = dataset_info(session, name)
    if info is None:
        raise unknown_dataset(name, dataset_names(session), "upload it with POST /v1/datasets")
    return info


def resolve_spec(session: Session, spec: Spec) -> Spec:
    """The spec as it will be stored. Raises `SpecError`."""
    return resolve(spec, partial(look_up, session))


def add_dataset(store: Store, name: str, dataset: Dataset) -> bool:
    """Store an upload. False, with nothing left behind, if the name is taken."""
    if name in BUILTIN:
        return False
    key = f"datasets/{new_id()}.safetensors"
    store.artifacts.put(key, dataset.to_bytes())
    committing = False
    try:
        with store.database.writing() as session:
            session.add(DatasetRow(name=name, info=dataset.info.model_dump(mode="json"), artifact=key))
            session.flush()
            committing = True  # a commit that seems to fail may have gone through, so its file must stay
    except IntegrityError:
        return False
    finally:
        if not committing:
            store.artifacts.discard(key)
    return True


def load_upload(store: Store, name: str) -> Dataset:
    with store.database.reading() as session:
        row = session.get_one(DatasetRow, name)
    return Dataset.load(store.artifacts.path(row.artifact), DatasetInfo.model_validate(row.info))
