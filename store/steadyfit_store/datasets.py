"""Data sets by name: the built-in ones and the uploads."""

import re
from functools import partial

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from steadyfit.data.catalog import BUILTIN, unknown_dataset
from steadyfit.data.dataset import Dataset, DatasetInfo
from steadyfit.errors import FieldError, SpecError
from steadyfit.spec.experiment import Spec
from steadyfit.spec.resolve import resolve
from steadyfit.spec.transforms import Backbone
from steadyfit_store.store import Store
from steadyfit_store.tables import DatasetRow, DatasetUseRow, new_id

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


def use_datasets(session: Session, experiment_id: str, spec: Spec) -> None:
    """Keep the uploads that a resolved spec reads from being deleted. Raises `SpecError` if one just was."""
    read = {spec.data.dataset: spec.data.sha256}
    for step in spec.data.transforms:
        if isinstance(step, Backbone) and step.pretrain:
            read[step.pretrain.dataset] = step.pretrain.sha256
    for name in sorted(read.keys() - BUILTIN):
        row = session.get(DatasetRow, name, with_for_update={"read": True}, populate_existing=True)
        if row is None or row.info["sha256"] != read[name]:
            raise SpecError([FieldError(("data",), f"The data set {name!r} has just been deleted. Upload it again.")])
        session.add(DatasetUseRow(experiment_id=experiment_id, name=name))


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
    with store.artifacts.local(row.artifact) as path:
        return Dataset.load(path, DatasetInfo.model_validate(row.info))
