"""What the three PAC guarantees share. Each bounds the mutual information between a secret and the noised model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING

from steadyfit.base.bounds import guess_bound, true_positive_bound
from steadyfit.base.messages import bound_percent, listed
from steadyfit.guarantees.guarantee import Guarantee, Statement

if TYPE_CHECKING:
    from steadyfit.spec.columns import Derived
    from steadyfit.spec.dataset_info import DatasetInfo

_DERIVED: dict[Derived, str] = {
    "categories": (
        "The vocabulary (the categories or class names) of these columns comes from the private rows and is "
        "unprotected, even a value that only one person has: {}."
    ),
    "scale": (
        "The scale of these columns (the mean, which also fills in missing values, the standard deviation, and whether "
        "any value is missing) comes from the private rows and is unprotected: {}."
    ),
}
_NO_NOISE = "The replicas are all the same, so no noise is added: nothing about the model itself is hidden. "
_LAB_ONLY = (
    "The replicas, curves, eigenvalues and these figures get no protection. The subsets and noise used here "
    "follow from the seed; only a release has secret ones."
)
_COLUMNS_NAMED_IN_A_STATEMENT = 5


class PacGuarantee(Guarantee):
    """A budget in nats, for a secret that a subclass names, with the pool taken as known."""

    is_differential_privacy = False

    @abstractmethod
    def _scope(self, dataset: DatasetInfo, leaks: str) -> str:
        """The promise's first sentence, around the clause `leaks`, which gives the budget."""

    @abstractmethod
    def _guess(self, dataset: DatasetInfo) -> str:
        """The start of a sentence that names the guess which `membership_bound` limits."""

    def _assumptions(self, dataset: DatasetInfo) -> Iterator[str]:
        """How sure the bound is, and what else holds for this guarantee alone."""
        yield (
            f"The bound is an estimate from {self.spec.replicas.count} replicas, not a proof: its nominal 95% "
            "confidence is lower when a few records cause most of the drift."
        )
        if self.spec.replicas.sampling.kind == "random":
            yield (
                "Under `random` sampling no audit can test it, and it is unreliable when the subsets share most of "
                "their rows: with all but one of 300 rows in each, it held in only 51 to 60% of trials. Use `halves`."
            )

    @property
    def membership_bound(self) -> float | None:
        """Only `halves` makes membership a fair coin, and a sum over the rounds of restarts bounds nothing."""
        is_bounded = self.spec.replicas.sampling.kind == "halves" and not self.spec.training.restarts
        return guess_bound(self.budget, 2) if is_bounded else None

    def most_found(self, accused: float) -> float | None:
        is_bounded = self.protects_records and self.membership_bound is not None
        return true_positive_bound(self.budget, accused) if is_bounded else None

    @property
    def why_not_released(self) -> str | None:
        if self.spec.training.restarts:
            return "Restarts are for measurement only. Run the spec without training.restarts."
        if (kind := self.spec.replicas.sampling.kind) not in ("halves", "random"):
            return f"`{kind}` sampling is for measurement only. Run the spec with `halves` or `random` sampling."
        return None

    def promise(self, dataset: DatasetInfo) -> str:
        budget, training, bound = self.entry_of_one_model.nats, self.spec.training, self.membership_bound
        sentences = [self._scope(dataset, f"one noised model leaks at most {budget:.12g} nats")]
        if dataset.persons:
            sentences.append("A person is trained on with all their rows, or with none.")
        if training.restarts:
            sentences.insert(0, _summed_over(training.rounds, budget))
        elif bound == 1:
            sentences.append(f"A budget this large puts no limit on guessing a {dataset.record_word}'s membership.")
        elif bound is not None:
            how_often = f"is right at most {bound_percent(bound)} of the time, against 50% by chance."
            sentences.append(f"{self._guess(dataset)} {how_often}")
        return " ".join(sentences)

    def left_out_of_a_release(self, dataset: DatasetInfo) -> Iterator[str]:
        yield from self._left_out(dataset, len(dataset.columns or ()))
        what = "The shape" if dataset.target else "The class labels, the shape"
        yield f"{what} of a row and the size of the pool are given as they are."
        if dataset.columns:
            yield "So are the names and places of the label and of the columns that the model uses."
        yield "The budget is for this model alone. Each further release tells more about the pool."

    def statement(self, dataset: DatasetInfo, noise_norm: float) -> Statement:
        promise = ("" if noise_norm else _NO_NOISE) + self.promise(dataset)
        return Statement(promise, (*self._left_out(dataset, _COLUMNS_NAMED_IN_A_STATEMENT), _LAB_ONLY))

    def _left_out(self, dataset: DatasetInfo, max_names: int) -> Iterator[str]:
        spec, model = self.spec, self.spec.model
        yield from self._assumptions(dataset)
        if dataset.persons:
            yield "Persons are told apart by the person column alone: someone with two ids is protected less."
        yield "This is not differential privacy."
        yield "The pool is treated as known, so nothing bounds whether someone is in the pool."
        yield "Choosing among recipes is not counted."
        yield "Public, validation and test rows get no protection."
        transforms = {transform.kind for transform in spec.data.transforms}
        if "backbone" in transforms or (model.kind == "timm" and model.pretrained):
            yield (
                "Whatever the pretrained weights were trained on gets no protection, even rows that are in the "
                "pool too."
            )
        if model.kind == "custom":
            yield (
                "The model's own code is trusted, and whatever its starting weights were trained on gets no protection."
            )
        if spec.has_live_batch_norm:
            yield "Any live BatchNorm's statistics are recomputed on the public rows; the replicas' own must not leave."
        if "gaussian_noise" in transforms:
            yield "The noise on the inputs is taken as known, and counts for nothing here."
        yield from _given_away(dataset, max_names)


def _given_away(dataset: DatasetInfo, max_names: int) -> Iterator[str]:
    """What the encoding of columns and target took from the private rows. A release carries it with no noise."""
    if dataset.target and dataset.target.is_from_private_rows:
        yield "The target's scale (its mean and standard deviation) comes from the private rows and is unprotected."
    columns = [column for column in dataset.columns or () if not (dataset.target and column.kind == "label")]
    for what, words in _DERIVED.items():
        if names := [repr(column.name) for column in columns if what in column.from_private_rows]:
            yield words.format(listed(names, max_names))
    if any("kind" in column.from_private_rows for column in dataset.columns or ()):
        yield "Which columns are numbers, categories or left out was decided from the private rows, with no protection."


def _summed_over(rounds: int, budget: float) -> str:
    return (
        f"Noise was added after each of {rounds} rounds, and the budget of {rounds * budget:.12g} nats is their "
        "sum. Each round has its own secret, and its noise was fitted to this run's own model at that round's start. "
        "So the sum is bookkeeping, and gives no bound on whether a record was used in any round. For one round:"
    )
