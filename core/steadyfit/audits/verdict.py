"""An audit's figures in words."""

from collections.abc import Iterator

from steadyfit.audits.report import Attack, Estimate, Outcome, ReplicaGame
from steadyfit.base.messages import bound_percent
from steadyfit.guarantees.guarantee import Guarantee

BY_PERSON = "A record here is a person, attacked through all their rows at once. "


def judge(noised: Attack, clean: Attack, bound: float | None, game: ReplicaGame | None) -> Outcome:
    """The outcome of attacks on the `noised` and the `clean` targets. A bound falls only to a whole interval."""
    if (bound is not None and noised.accuracy.low > bound) or (game and game.success.low > game.bound):
        return "bound_exceeded"
    if bound is None or bound == 1:
        return "no_bound"
    return "within_bound" if clean.accuracy.low > 0.5 else "no_signal"


def verdict(guarantee: Guarantee, noised: Attack, clean: Attack, game: ReplicaGame | None) -> str:
    """The findings as a paragraph: the average record first, then the most exposed ones and the replica game."""
    return " ".join([*_on_average(guarantee, noised, clean), *_besides(noised, guarantee.membership_bound, game)])


def _on_average(guarantee: Guarantee, noised: Attack, clean: Attack) -> Iterator[str]:
    bound = guarantee.membership_bound
    yield (
        f"On fresh models the attack guesses membership right {_interval(noised.accuracy)} of the time with noise, "
        f"and {_interval(clean.accuracy)} without; chance is 50%."
    )
    if bound is None or bound == 1:
        why = "Only `halves` sampling gives a" if bound is None else "A budget this large gives no"
        leak = "it beats chance, so membership leaks" if noised.accuracy.low > 0.5 else "it does not beat chance"
        yield f"{why} bound to hold that against. With noise {leak}."
    elif noised.accuracy.low > bound and not guarantee.protects_records:
        yield (
            f"That is above {bound_percent(bound)}: this noise does not protect the records of a fresh model. The "
            f"`{guarantee.entry.protects}` guarantee never covered them. To protect records, use `record`."
        )
    elif noised.accuracy.low > bound:
        yield f"That refutes the bound of {bound_percent(bound)}. Do not release this model; train more replicas."
    elif clean.accuracy.low <= 0.5:
        yield "It finds nothing even without noise, so this is no evidence that the noise works."
    elif noised.accuracy.high > bound:
        yield f"The bound of {bound_percent(bound)} lies inside that interval: it is not refuted. Try more targets."
    else:
        unneeded = ", though it does so even without noise" if clean.accuracy.high <= bound else ""
        yield f"It stays under the bound of {bound_percent(bound)}{unneeded}."


def _besides(noised: Attack, bound: float | None, game: ReplicaGame | None) -> Iterator[str]:
    exposed = noised.exposed_accuracy
    yield f"On the most exposed 1% of the records it is right {_interval(exposed)} of the time with noise."
    if bound is not None and exposed.low > bound:
        yield "Those are exposed beyond the bound; per-sample clipping and `unit_norm` help against that."
    if game:
        against = "which refutes" if game.success.low > game.bound else "against"
        yield (
            f"The best possible attacker names the noised replica {_interval(game.success)} of the time, {against} a "
            f"bound of {bound_percent(game.bound)}; chance is {game.chance:.1%}."
        )
    yield "An audit can refute a bound, but never prove one: a stronger attack may exist."


def _interval(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"
