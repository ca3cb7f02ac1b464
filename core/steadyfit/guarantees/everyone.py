"""The `everyone` guarantee: (ε, δ) differential privacy for the whole released file."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING

from steadyfit.base import gaussian_dp
from steadyfit.base.bounds import budget_with_bound
from steadyfit.base.messages import bound_percent, listed
from steadyfit.guarantees.guarantee import Guarantee, Statement

if TYPE_CHECKING:
    from steadyfit.spec.dataset_info import DatasetInfo

_NAMES_LISTED = 20
_KINDS = {"number": "numbers", "category": "categories", "date": "dates"}
_LAB_ONLY = (
    "These scores, the replicas and their curves get no protection. The models scored here were trained on the pool, "
    "with noise from the seed; a release is trained on the whole file, with secret noise."
)


class EveryoneGuarantee(Guarantee):
    """Hides whether any one record is in the file at all, from an attacker who knows all the others."""

    standing = "proved"
    is_differential_privacy = True
    protects_records = True
    is_compared_with_dp_sgd = False
    bound_qualifier = "for every record, proved"
    caveat = "`everyone` is differential privacy for a released file; these scores themselves get no protection."

    @property
    def epsilon(self) -> float:
        return self.loss.epsilon if self.loss else self.entry.target[0]

    @property
    def delta(self) -> float:
        return self.entry.target[1]

    @property
    def budget(self) -> float:
        """The budget that was asked for, or else the nats whose bound on guessing is that of the entry's ε."""
        return self.entry.budget or budget_with_bound(self._gaussian_bound)

    @property
    def membership_bound(self) -> float:
        """Until the mechanism has run, it is that of one Gaussian step with the entry's ε and δ."""
        return self.loss.membership_bound if self.loss else self._gaussian_bound

    def most_found(self, accused: float) -> float:
        """Gaussian steps have the trade-off of two Gaussians. Sampled batches get what (ε, δ) and the bound allow."""
        bound, odds, normal = self.membership_bound, math.exp(min(self.epsilon, 700)), NormalDist()
        if accused >= 1 or bound >= 1:
            return 1.0
        if self.spec.training.batch_size:
            return min(odds * accused + self.delta, 1 - (1 - self.delta - accused) / odds, accused + 2 * bound - 1, 1.0)
        return min(normal.cdf(normal.inv_cdf(accused) + 2 * normal.inv_cdf(bound)) + self.delta, 1.0)

    @property
    def why_not_released(self) -> str | None:
        if chosen := [name for name in ("pool_size", "public_size") if getattr(self.spec.data, name)]:
            return (
                f"data.{chosen[0]} picks rows by their places, which one record more or less would shift, so the proof "
                "does not cover it. Run the spec without it; public rows can be uploaded as public_file or x_public."
            )
        return None

    @property
    def why_not_audited(self) -> str | None:
        if self.spec.replicas.sampling.kind != "halves":
            return "The attack needs each record in half of the replicas. Run the spec with `halves` sampling."
        return None

    def secret(self, dataset: DatasetInfo) -> str:
        return f"Whether any one {_unit(dataset)} is in the file at all."

    def promise(self, dataset: DatasetInfo) -> str:
        unit = _unit(dataset)
        return (
            f"Someone who has this model and knows every other {unit} can tell whether any one {unit} was in the "
            f"training file at most {bound_percent(self.membership_bound)} of the time, against 50% by chance "
            f"(differential privacy with ε = {self.epsilon:.7g} and δ = {self.delta:g})."
        )

    def taken_as_public(self, dataset: DatasetInfo) -> Iterator[str]:
        if schema := dataset.table_schema:
            by_kind = {
                word: [*{repr(each.name): 0 for each in schema.columns if ("date" if each.part else each.kind) == kind}]
                for kind, word in _KINDS.items()
            }
            kinds = "; ".join(f"{word}: {listed(names, _NAMES_LISTED)}" for word, names in by_kind.items() if names)
            yield f"The columns' names, places, kinds and decimal marks ({kinds})."
            if any(each.unit or each.order or each.part for each in schema.columns):
                yield "The numbers' units, the order of day and month in dates, and whether those have an hour."
        else:
            shape, depth = " × ".join(map(str, dataset.shape)), dataset.pixels and dataset.pixels.bit_depth
            bits = f", in {depth} bits" * bool(depth)
            yield f"The shape of {'an image' if dataset.pixels else 'a row'}: {shape}{bits}."
        if not dataset.target:
            classes = schema.label.categories if schema else dataset.class_names
            yield f"The classes: {listed([*map(repr, classes or ())], _NAMES_LISTED)}."
        yield f"The recipe{', the public rows' * bool(dataset.public_rows)}, and whatever was declared of the data."

    def left_out_of_a_release(self, dataset: DatasetInfo) -> Iterator[str]:
        yield from self._left_out(dataset)
        yield "The promise is for this file alone. Each further release from the same people tells more about them."

    def statement(self, dataset: DatasetInfo, noise_norm: float) -> Statement:
        return Statement(self.promise(dataset), (*self._left_out(dataset), _LAB_ONLY))

    @property
    def _gaussian_bound(self) -> float:
        return gaussian_dp.bound_of(gaussian_dp.mu_for(*self.entry.target))

    def _left_out(self, dataset: DatasetInfo) -> Iterator[str]:
        """At most four points, which leaves a certificate room for one more."""
        if not (dataset.table_schema and dataset.table_schema.is_public):
            what = "the shape, the bit depth, any split by folders" if dataset.pixels else "the shape"
            what = "the columns' names, kinds and decimal marks" if dataset.table_schema else what
            yield (
                f"Unless they were declared, {what}{'' if dataset.target else ' and the classes'} were read from the "
                f"private file without noise, so one unusual {_unit(dataset)} can show in them."
            )
        if dataset.persons:
            yield "Persons are told apart by the person column alone: someone with two ids is protected less."
        else:
            yield "Someone with k rows is protected less: for them, the noise counts as k times smaller."
        batches = ", nor that the number of batches follows from the noisy count" * bool(self.spec.training.batch_size)
        yield f"Choosing the recipe or the release by its scores is not counted, nor floating-point rounding{batches}."
        model = self.spec.model
        has_backbone = any(transform.kind == "backbone" for transform in self.spec.data.transforms)
        is_pretrained = has_backbone or model.kind == "custom" or (model.kind == "timm" and model.pretrained)
        sources = ["the public rows"] * bool(dataset.public_rows or self.spec.data.public_size)
        sources += ["whatever the starting weights were trained on"] * is_pretrained
        if sources:
            trusted = ", and the model's own code is trusted" * (model.kind == "custom")
            yield f"There is no protection for {' or '.join(sources)}{trusted}."


def _unit(dataset: DatasetInfo) -> str:
    return "person" if dataset.persons else "row"
