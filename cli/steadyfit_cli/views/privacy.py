"""Audits, DP-SGD baselines and releases."""

from collections.abc import Sequence

from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import heading, print_facts, say
from steadyfit_cli.views.caveats import print_caveats, protection
from steadyfit_cli.views.work import standing
from steadyfit_cli.wording import bound, figure, local_time, nats, percent, short, with_spread

_ATTACK = {
    "accuracy": "right guesses",
    "auc": "area under ROC",
    "tpr_at_1_percent": "found at 1% false",
    "tpr_at_01_percent": "found at 0.1% false",
    "exposed_accuracy": "right on most exposed 1%",
}


def print_audit(audit: Answer, privatization: Answer) -> None:
    what = f"{privatization.shape} noise for `{privatization.protects}` at {nats(privatization.budget)} nats"
    heading(f"Audit of {what}: {audit.outcome or audit.status}")
    if audit.status != "succeeded":
        return
    print_table(
        [
            {
                f"{audit.targets} targets": label,
                "with noise (95%)": _interval(audit.with_noise[name]),
                "without noise (95%)": _interval(audit.without_noise[name]),
            }
            for name, label in _ATTACK.items()
        ]
    )
    print()
    say(audit.verdict)


def print_baseline(baseline: Answer) -> None:
    budget = nats(baseline.settings.budget)
    heading(f"DP-SGD at the bound of {budget} nats, {bound(baseline.membership_bound)}: {baseline.status}")
    if not baseline.comparisons:
        return
    ours = [*{(each.shape, each.draws): each for each in baseline.ours if each.status == "succeeded"}.values()]
    print_table(
        [
            {
                "method": f"DP-SGD, {each.matched}" if "matched" in each else f"ours, {each.shape}",
                "accuracy": with_spread(each.accuracy, each.accuracy_std),
                "validation": percent(each.validation_accuracy),
                "epsilon": figure(each.get("epsilon")),
                "delta": figure(each.get("delta")),
                "noise multiplier": figure(each.get("noise_multiplier")),
            }
            for each in [*baseline.comparisons, *ours]
        ]
    )
    print()
    for each in baseline.comparisons:
        say(f"{each.matched}: {each.label}")
    say(baseline.note)
    print_caveats(ours)


def print_release(release: Answer) -> None:
    print_facts(
        standing(release)
        | {
            "experiment": release.experiment_id,
            "protects": f"{release.protects}: {release.secret}",
            "budget": f"{nats(release.budget)} nats, {release.standing}",
            "max guess": bound(release.membership_bound),
            "accuracy": percent(release.accuracy),
            "sha256": release.model_sha256,
        }
    )
    heading("Guarantee")
    say(release.guarantee)
    heading("Not protected")
    for point in release.not_protected:
        say(point, bullet="- ")


def print_releases(releases: Sequence[Answer]) -> None:
    print_table(
        [
            {
                "id": short(each.id),
                "experiment": short(each.experiment_id),
                "status": each.status,
                "protects": protection(each),
                "accuracy": percent(each.accuracy),
                "created": local_time(each.created_at),
            }
            for each in releases
        ]
    )
    print_caveats(releases)


def _interval(estimate: Answer | None) -> str | None:
    return None if estimate is None else f"{estimate.value:.2%} ({estimate.low:.1%}-{estimate.high:.1%})"
