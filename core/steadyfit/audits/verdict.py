"""An audit's outcome, and its figures in at most three sentences."""

from steadyfit.audits.report import AuditSettings, Estimate, Evidence, Outcome
from steadyfit.base.messages import bound_percent
from steadyfit.guarantees.guarantee import Guarantee

_REPORT = "do not release this model, and report it: a proved bound falls only to a fault or a rare false alarm"


def judge(guarantee: Guarantee, found: Evidence) -> Outcome:
    """Return the outcome. A bound falls only to a whole interval, and to canaries only if it holds for each record."""
    bound, game = found.membership_bound, found.replica_game
    if _is_above(found.with_noise.accuracy, bound) or _breaks_the_proof(guarantee, found):
        return "bound_exceeded"
    if game and game.success.low > game.bound:
        return "bound_exceeded"
    if bound is None or bound == 1:
        return "no_bound"
    return "within_bound" if _has_signal(found) else "no_signal"


def verdict(guarantee: Guarantee, found: Evidence, unit: str, settings: AuditSettings) -> str:
    """Return a sentence on the average record, one on the most exposed, and one on the rest. `unit` names a record."""
    count = len(found.attacks)
    tried = f"The best of {count} attacks" if count > 1 else "An attack"
    average = (
        f"{tried} on {settings.targets} fresh models guessed the average {unit}'s membership right "
        f"{_interval(found.with_noise.accuracy)} of the time with noise, and {found.without_noise.accuracy.value:.1%} "
        f"without, where chance is 50%; {_on_average(guarantee, found)}."
    )
    exposed = _on_the_exposed(guarantee, found, unit, settings.canaries)
    return " ".join([average, exposed, _on_the_rest(guarantee, found)])


def _on_average(guarantee: Guarantee, found: Evidence) -> str:
    bound, accuracy = found.membership_bound, found.with_noise.accuracy
    if bound is None or bound == 1:
        why = "only `halves` sampling gives a" if bound is None else "a budget this large gives no"
        leak = "membership leaks" if accuracy.low > 0.5 else "it does not beat chance"
        return f"{leak}, and {why} bound to hold that against"
    if accuracy.low > bound and not guarantee.protects_records:
        return (
            f"that is above {bound_percent(bound)}, so this noise does not protect the records of a fresh model, which "
            f"`{guarantee.entry.protects}` never promised: use `everyone` or `record` for that"
        )
    if accuracy.low > bound:
        remedy = (
            _REPORT if guarantee.standing == "proved" else "do not release this model, and ask for a smaller budget"
        )
        return f"that refutes the bound of {bound_percent(bound)}: {remedy}"
    if not _has_signal(found):
        return "it finds nothing even without noise, so this is no evidence that the noise works"
    if accuracy.high > bound:
        return f"the bound of {bound_percent(bound)} lies inside that interval, so try more targets"
    unneeded = ", as it does even without noise" if found.without_noise.accuracy.high <= bound else ""
    return f"it stays under the bound of {bound_percent(bound)}{unneeded}"


def _on_the_exposed(guarantee: Guarantee, found: Evidence, unit: str, canaries: int) -> str:
    said = f"The most exposed 1% were guessed {_interval(found.with_noise.exposed_accuracy)} of the time"
    if canary := found.canary:
        said += f", and {canary.count} canaries, which were planted to stand out, {_interval(canary.accuracy)}"
    elif canaries:
        said += " (the canaries could not be tested, since training diverged with them or never drew them)"
    if not _are_some_above(found) or _is_above(found.with_noise.accuracy, found.membership_bound):
        return f"{said}."
    if guarantee.is_differential_privacy:
        return f"{said}; that refutes the bound for each {unit}: {_REPORT}."
    return (
        f"{said}; that is above the bound, which it does not refute, since the bound is not for each {unit}: if each "
        "must be protected use `everyone`, and otherwise per-sample clipping and `unit_norm` help."
    )


def _on_the_rest(guarantee: Guarantee, found: Evidence) -> str:
    never = "an audit can refute a bound, but never prove one"
    if game := found.replica_game:
        against = "which refutes" if game.success.low > game.bound else "against"
        return (
            f"The best possible attacker named the noised replica {_interval(game.success)} of the time, {against} a "
            f"bound of {bound_percent(game.bound)}, where chance is {game.chance:.1%}; {never}."
        )
    if pool := found.pool_test:
        return (
            f"The pool itself is not hidden: one outlier in it would change the noise's size by "
            f"{pool.noise_norm_with_outlier / (pool.noise_norm or 1) - 1:+.1%}, which alone shows it "
            f"{pool.accuracy:.1%} of the time; and {never}."
        )
    if (least := found.epsilon_lower_bound) is not None:
        end = _REPORT if least > guarantee.entry.target[0] else never
        return f"The attacks show ε to be at least {least:.2f}, where {guarantee.epsilon:.4g} is promised; {end}."
    return f"{never.capitalize()}."


def _breaks_the_proof(guarantee: Guarantee, found: Evidence) -> bool:
    if not guarantee.is_differential_privacy:
        return False
    return _are_some_above(found) or (found.epsilon_lower_bound or 0) > guarantee.entry.target[0]


def _are_some_above(found: Evidence) -> bool:
    """Tell whether the most exposed records or the canaries are guessed more often than the bound allows."""
    accuracies = [found.with_noise.exposed_accuracy, *([found.canary.accuracy] if found.canary else [])]
    return any(_is_above(accuracy, found.membership_bound) for accuracy in accuracies)


def _has_signal(found: Evidence) -> bool:
    return found.without_noise.accuracy.low > 0.5


def _is_above(accuracy: Estimate, bound: float | None) -> bool:
    return bound is not None and accuracy.low > bound


def _interval(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"
