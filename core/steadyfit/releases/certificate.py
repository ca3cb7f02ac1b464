"""What a release says about itself. This module loads no torch."""

from typing import Literal

from steadyfit.base.frozen import FrozenModel
from steadyfit.guarantees.guarantee import Guarantee, Standing
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.privacy import Protects, Shape


class Certificate(FrozenModel):
    """What a released model protects. Of the private rows it tells only their number, and which columns were used."""

    id: str
    """The release's name."""
    data_id: str
    """Names the data set's content. It is random, since a hash would let a reader confirm a guess at the data."""
    protects: Protects
    """The kind of guarantee."""
    secret: str
    """What is hidden, in words."""
    budget: float
    """The most that the model leaks about the secret, in nats; for `record`, on average over the records."""
    membership_bound: float | None
    """The best chance, as a fraction, of guessing a record's membership. Null unless under `halves`."""
    standing: Standing
    """Whether the bound is exact, or estimated from the replicas at a nominal 95% confidence."""
    replicas: int
    """How many replicas the noise was calibrated on."""
    shape: Shape
    """How the noise is spread over the parameters."""
    pool_size: int
    """The records in the private pool."""
    unit: Literal["row", "person"] = "row"
    """What a record is: one row, or with a person column all rows of one person."""
    guarantee: str
    """The promise, in plain words."""
    not_protected: list[str]
    """What the promise leaves out."""


def certify(release_id: str, data_id: str, guarantee: Guarantee, dataset: DatasetInfo) -> Certificate:
    """The certificate of a release that has this guarantee, and is trained on this data set."""
    entry, spec = guarantee.entry, guarantee.spec
    return Certificate(
        id=release_id,
        data_id=data_id,
        protects=entry.protects,
        secret=guarantee.secret(dataset),
        budget=guarantee.budget,
        membership_bound=guarantee.membership_bound,
        standing=guarantee.standing,
        replicas=spec.replicas.count,
        shape=entry.shape,
        pool_size=dataset.pool_size(spec.data),
        unit="person" if dataset.persons else "row",
        guarantee=guarantee.promise(dataset),
        not_protected=[*guarantee.left_out_of_a_release(dataset)],
    )
