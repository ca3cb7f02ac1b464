"""What a privatization promises, as a number and in words."""

import math
from collections.abc import Iterator
from typing import assert_never

from steadyfit.spec.experiment import Spec
from steadyfit.spec.model_checks import has_live_batch_norm
from steadyfit.spec.models import Timm
from steadyfit.spec.privacy import Privacy
from steadyfit.spec.replicas import Halves, Replicas
from steadyfit.spec.transforms import Backbone, GaussianNoise


def membership_bound(budget: float, replicas: Replicas) -> float | None:
    """The largest p with p ln 2p + (1-p) ln 2(1-p) ≤ budget: the best chance to guess a fair coin.

    None unless under `halves`, the only sampling that makes membership a fair coin.
    """
    if not isinstance(replicas.sampling, Halves):
        return None
    if budget >= math.log(2):
        return 1.0
    low, high = 0.5, 1.0
    while low < (p := (low + high) / 2) < high:
        edge = 2 * p - 1
        leak = p * math.log1p(edge) + (1 - p) * math.log1p(-edge)
        low, high = (p, high) if leak <= budget else (low, p)
    return high


def bound_percent(bound: float) -> str:
    """Rounded up, since a bound that is rounded down no longer holds."""
    return f"{math.ceil(bound * 10_000) / 100:.2f}%"


def guarantee(entry: Privacy, spec: Spec, pool_size: int, noise_norm: float) -> str:
    """In plain words: what is protected, how surely, and what is left out. With restarts, `entry` is one round's."""
    replicas = spec.replicas
    budget = f"{entry.budget:.12g} nats"
    estimated = (
        f"The bound is an estimate from {replicas.count} replicas, not a proof: its nominal 95% confidence is "
        "lower when a few records cause most of the drift."
    )
    match entry.protects:
        case "record":
            scope = (
                f"Protects whether a record of the pool was used for training: on average over the pool's "
                f"{pool_size} records, one noised model leaks at most {budget} about that."
            )
            caveat = (
                f"{estimated} It assumes that the attacker does not know the other records' membership. As an "
                "average it bounds no single record: unusual records can be exposed far more, which "
                "per-sample clipping helps against. A person with several records is protected less."
            )
        case "subset":
            scope = (
                f"Protects which subset of the pool's {pool_size} records was drawn for training: one noised "
                f"model leaks at most {budget} about the whole subset."
            )
            caveat = estimated
        case "replica":
            scope = (
                f"Protects only which of these {replicas.count} trained replicas is released: one noised model "
                f"leaks at most {budget} about that index."
            )
            caveat = (
                "This is exact, but it hides an index and nothing else: not what the replicas have in common, "
                "and not the rows of a model trained on a fresh subset."
            )
        case _:
            assert_never(entry.protects)
    left_out = (
        "This is not differential privacy. The pool is treated as known, so nothing bounds whether someone is "
        "in the pool. Choosing among recipes is not counted. Public, validation and test rows get no "
        "protection, nor do the replicas, curves, eigenvalues and these figures. The subsets and noise used here "
        "follow from the seed; a model that leaves the lab needs secret ones."
    )
    no_noise = "The replicas are all the same, so no noise is added: nothing about the model itself is hidden."
    claim = (
        [_rounds(entry, spec.training.rounds), scope] if spec.training.restarts else [scope, _attack(entry, replicas)]
    )
    return " ".join(filter(None, [None if noise_norm else no_noise, *claim, caveat, left_out, *_recipe_notes(spec)]))


def _rounds(entry: Privacy, rounds: int) -> str:
    return (
        f"Noise was added after each of {rounds} rounds, and the budget of {rounds * entry.budget:.12g} nats is their "
        "sum. Each round has its own secret, and its noise was fitted to this run's own model at that round's start. "
        "So the sum is bookkeeping, and gives no bound on whether a record was used in any round. For one round:"
    )


def _recipe_notes(spec: Spec) -> Iterator[str]:
    kinds = {type(transform) for transform in spec.data.transforms}
    if Backbone in kinds or (isinstance(spec.model, Timm) and spec.model.pretrained):
        yield "Whatever the pretrained weights were trained on gets no protection, even rows that are in the pool too."
    if has_live_batch_norm(spec):
        yield "BatchNorm's statistics were recomputed on the public rows; the replicas' own must never be released."
    if GaussianNoise in kinds:
        yield "The noise on the inputs is taken as known, and counts for nothing here."


def _attack(entry: Privacy, replicas: Replicas) -> str | None:
    bound = membership_bound(entry.budget, replicas)
    if bound is None:
        return None
    if bound == 1:
        return "A budget this large puts no limit on guessing a record's membership."
    average = "On average, a" if entry.protects == "record" else "A"
    model = " in the released replica" if entry.protects == "replica" else ""
    return (
        f"{average} guess at a record's membership{model} is right at most {bound_percent(bound)} of the time, "
        "against 50% by chance."
    )
