"""What a release says about itself, and which experiments can have one. No torch here."""

from typing import Literal

from steadyfit.base.frozen import FrozenModel
from steadyfit.guarantees.pac import given_away, left_out, membership_bound, promise
from steadyfit.spec.data_checks import pool_size
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.privacy import Privacy, Protects, Shape

_SECRETS: dict[Protects, str] = {
    "record": "Whether each {} of the pool was trained on.",
    "subset": "Which subset of the pool was trained on.",
    "replica": "Which of the experiment's replicas this is.",
}
_AS_THEY_ARE = "The class labels, the shape of a row and the size of the pool are given as they are."
_ONE_MODEL = "The budget is for this model alone. Each further release tells more about the pool."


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
    standing: Literal["exact", "estimated"]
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


def certify(release_id: str, data_id: str, spec: Spec, entry: Privacy, dataset: DatasetInfo) -> Certificate:
    columns = dataset.columns or ()
    of_a_table = ["So are the names and places of the label and of the columns that the model uses."] * bool(columns)
    return Certificate(
        id=release_id,
        data_id=data_id,
        protects=entry.protects,
        secret=_SECRETS[entry.protects].format("person" if dataset.persons else "record"),
        budget=entry.budget,
        membership_bound=membership_bound(entry.budget, spec.replicas),
        standing="exact" if entry.protects == "replica" else "estimated",
        replicas=spec.replicas.count,
        shape=entry.shape,
        pool_size=pool_size(spec.data, dataset),
        unit="person" if dataset.persons else "row",
        guarantee=promise(entry, spec, dataset),
        not_protected=[
            *left_out(entry, spec, dataset),
            *given_away(dataset, len(columns)),
            _AS_THEY_ARE,
            *of_a_table,
            _ONE_MODEL,
        ],
    )


def measurement_only(spec: Spec) -> str | None:
    """Why no model of this experiment can be released or audited, if that is so."""
    if spec.training.restarts:
        return "Restarts are for measurement only. Run the spec without training.restarts."
    if spec.replicas.sampling.kind not in ("halves", "random"):
        kind = spec.replicas.sampling.kind
        return f"`{kind}` sampling is for measurement only. Run the spec with `halves` or `random` sampling."
    return None
