"""What a privatization promises, as a number and in words."""

import math
from collections.abc import Iterator
from typing import assert_never

from steadyfit.base.messages import bound_percent, listed
from steadyfit.spec.columns import Derived
from steadyfit.spec.data_checks import pool_size
from steadyfit.spec.dataset_info import DatasetInfo
from steadyfit.spec.experiment import Spec
from steadyfit.spec.model_checks import has_live_batch_norm
from steadyfit.spec.models import Custom, Timm
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.replicas import Halves, Replicas
from steadyfit.spec.transforms import Backbone, GaussianNoise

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


def guess_bound(budget: float, choices: int) -> float:
    """The best chance p to guess one of these equally likely choices from `budget` nats, by Fano's inequality.

    For a fair coin, that is the largest p with p ln 2p + (1-p) ln 2(1-p) ≤ budget.
    """
    if budget >= math.log(choices):
        return 1.0
    low, high = 1 / choices, 1.0
    while low < (p := (low + high) / 2) < high:
        edge = choices * p - 1
        leak = p * math.log1p(edge) + (1 - p) * math.log1p(-edge / (choices - 1))
        low, high = (p, high) if leak <= budget else (low, p)
    return high


def membership_bound(budget: float, replicas: Replicas) -> float | None:
    """None unless under `halves`, the only sampling that makes membership a fair coin."""
    return guess_bound(budget, 2) if isinstance(replicas.sampling, Halves) else None


def guarantee(entry: Privacy, spec: Spec, dataset: DatasetInfo, noise_norm: float) -> str:
    """In plain words: what is protected, how surely, and what is left out. With restarts, `entry` is one round's."""
    no_noise = "The replicas are all the same, so no noise is added: nothing about the model itself is hidden."
    lab_only = (
        "The replicas, curves, eigenvalues and these figures get no protection. The subsets and noise used here "
        "follow from the seed; only a release has secret ones."
    )
    sentences = [promise(entry, spec, dataset), *left_out(entry, spec, dataset), *given_away(dataset, 5), lab_only]
    return " ".join(sentences if noise_norm else [no_noise, *sentences])


def promise(entry: Privacy, spec: Spec, dataset: DatasetInfo) -> str:
    pool, record = pool_size(spec.data, dataset), _record(dataset)
    leaks = f"one noised model leaks at most {entry.budget:.12g} nats"
    match entry.protects:
        case "record":
            scope = (
                f"Protects whether a {record} of the pool was used for training: on average over the pool's "
                f"{pool} {record}s, {leaks} about that."
            )
        case "subset":
            scope = (
                f"Protects which subset of the pool's {pool} {record}s was drawn for training: {leaks} about "
                "the whole subset."
            )
        case "replica":
            scope = (
                f"Protects only which of these {spec.replicas.count} trained replicas is released: {leaks} about "
                "that index."
            )
        case _:
            assert_never(entry.protects)
    if dataset.persons:
        scope += " A person is trained on with all their rows, or with none."
    if spec.training.restarts:
        return f"{_rounds(entry, spec.training.rounds)} {scope}"
    return " ".join([scope, *_attack(entry, spec.replicas, record)])


def how_sure(entry: Privacy, spec: Spec) -> str:
    if entry.protects == "replica":
        return (
            "This is exact, but it hides an index and nothing else: not what the replicas have in common, and not "
            "the rows of a model trained on a fresh subset."
        )
    return (
        f"The bound is an estimate from {spec.replicas.count} replicas, not a proof: its nominal 95% confidence "
        "is lower when a few records cause most of the drift."
    )


def left_out(entry: Privacy, spec: Spec, dataset: DatasetInfo) -> Iterator[str]:
    """One point at a time."""
    record = _record(dataset)
    yield how_sure(entry, spec)
    if entry.protects == "record":
        yield f"It assumes that the attacker does not know the other {record}s' membership."
        yield (
            f"As an average it bounds no single {record}: unusual {record}s can be exposed far more, which per-sample "
            "clipping and `unit_norm` help against."
        )
        if dataset.persons:
            yield "So can a person with many rows, since those remedies limit each row and not each person."
        else:
            yield "A person with several records is protected less."
    if dataset.persons:
        yield "Persons are told apart by the person column alone: someone with two ids is protected less."
    yield "This is not differential privacy."
    yield "The pool is treated as known, so nothing bounds whether someone is in the pool."
    yield "Choosing among recipes is not counted."
    yield "Public, validation and test rows get no protection."
    kinds = {type(transform) for transform in spec.data.transforms}
    if Backbone in kinds or (isinstance(spec.model, Timm) and spec.model.pretrained):
        yield "Whatever the pretrained weights were trained on gets no protection, even rows that are in the pool too."
    if isinstance(spec.model, Custom):
        yield "The model's own code is trusted, and whatever its starting weights were trained on gets no protection."
    if has_live_batch_norm(spec):
        yield "Any live BatchNorm's statistics are recomputed on the public rows; the replicas' own must not leave."
    if GaussianNoise in kinds:
        yield "The noise on the inputs is taken as known, and counts for nothing here."


def given_away(dataset: DatasetInfo, most_names: int) -> Iterator[str]:
    """What a table's encoding took from the private rows. A release carries it with no noise."""
    for what, words in _DERIVED.items():
        if names := [repr(column.name) for column in dataset.columns or () if what in column.from_private_rows]:
            yield words.format(listed(names, most_names))
    if any("kind" in column.from_private_rows for column in dataset.columns or ()):
        yield "Which columns are numbers, categories or left out was decided from the private rows, with no protection."


def _record(dataset: DatasetInfo) -> str:
    return "person" if dataset.persons else "record"


def _rounds(entry: Privacy, rounds: int) -> str:
    return (
        f"Noise was added after each of {rounds} rounds, and the budget of {rounds * entry.budget:.12g} nats is their "
        "sum. Each round has its own secret, and its noise was fitted to this run's own model at that round's start. "
        "So the sum is bookkeeping, and gives no bound on whether a record was used in any round. For one round:"
    )


def _attack(entry: Privacy, replicas: Replicas, record: str) -> Iterator[str]:
    bound = membership_bound(entry.budget, replicas)
    if bound == 1:
        yield f"A budget this large puts no limit on guessing a {record}'s membership."
    elif bound is not None:
        average = "On average, a" if entry.protects == "record" else "A"
        model = " in the released replica" if entry.protects == "replica" else ""
        yield (
            f"{average} guess at a {record}'s membership{model} is right at most {bound_percent(bound)} of the time, "
            "against 50% by chance."
        )
