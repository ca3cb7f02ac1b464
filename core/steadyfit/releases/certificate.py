"""What a release says about itself. This module loads no torch."""

from typing import Literal
from uuid import uuid4

from steadyfit.base.frozen import FrozenModel
from steadyfit.guarantees.guarantee import Guarantee, Standing
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.privacy import Protects, Shape


class Certificate(FrozenModel):
    """What a released model protects, and what that leaves out."""

    id: str
    """The release's name."""
    data_id: str
    """Names the data set's content. It is random, since a hash would let a reader confirm a guess at the data.
    Under `everyone` it is new in each release."""
    protects: Protects
    """The kind of guarantee."""
    secret: str
    """What is hidden, in words."""
    budget: float
    """The most that the model leaks about the secret, in nats; for `record`, on average over the records.
    For `everyone`, the budget whose bound on guessing is that of its ε."""
    epsilon: float | None = None
    """Under `everyone`, the ε of (ε, δ) differential privacy, computed from what was spent; otherwise null."""
    delta: float | None = None
    """Its δ."""
    membership_bound: float | None
    """The best chance, as a fraction, of guessing a record's membership. Null unless under `halves` or for
    `everyone`."""
    standing: Standing
    """Whether the bound is proved, exact, or estimated from the replicas at a nominal 95% confidence."""
    replicas: int
    """How many replicas the noise was calibrated on; 0 under `everyone`."""
    shape: Shape
    """How the noise is spread over the parameters."""
    pool_size: int | None
    """The records in the private pool. Under `everyone`, a noisy count of the file's, and null until it is made."""
    unit: Literal["row", "person"] = "row"
    """What a record is: one row, or with a person column all rows of one person."""
    guarantee: str
    """The promise, in plain words."""
    public: list[str] = []  # noqa: RUF012
    """Under `everyone`, what the proof takes as public."""
    not_protected: list[str]
    """What the promise leaves out."""


def certify(
    release_id: str, data_id: str, guarantee: Guarantee, dataset: DatasetInfo, noisy_count: float | None = None
) -> Certificate:
    """The certificate of a release that has this guarantee, and is trained on this data set.

    Under differential privacy it holds nothing exact of the rows, and no name that would link it to other releases.
    """
    entry, spec, is_proved = guarantee.entry, guarantee.spec, guarantee.is_differential_privacy
    return Certificate(
        id=release_id,
        data_id=str(uuid4()) if is_proved else data_id,
        protects=entry.protects,
        secret=guarantee.secret(dataset),
        **guarantee.figures,
        membership_bound=guarantee.membership_bound,
        replicas=0 if is_proved else spec.replicas.count,
        shape=entry.shape,
        pool_size=(None if noisy_count is None else round(noisy_count)) if is_proved else dataset.pool_size(spec.data),
        unit="person" if dataset.persons else "row",
        guarantee=guarantee.promise(dataset),
        public=[*guarantee.taken_as_public(dataset)],
        not_protected=[*guarantee.left_out_of_a_release(dataset)],
    )
