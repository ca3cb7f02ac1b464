"""Audits, DP-SGD baselines and releases."""

from collections.abc import Sequence

from steadyfit.client.answers import Answer
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import heading, print_facts, say
from steadyfit_cli.views.caveats import print_caveats, protection
from steadyfit_cli.views.metrics import (
    BASELINE,
    Baselines,
    Scored,
    baseline_and_replicas,
    default_metric,
    print_scores,
    score_of,
    with_spread,
)
from steadyfit_cli.views.warnings import WARNINGS_HEADER, Footnotes
from steadyfit_cli.views.work import status_facts
from steadyfit_cli.wording import bound, figure, local_time, nats, score, short

_ATTACK = {
    "accuracy": "right guesses",
    "auc": "area under ROC",
    "tpr_at_1_percent": "found at 1% false",
    "tpr_at_01_percent": "found at 0.1% false",
    "exposed_accuracy": "right on most exposed 1%",
}


def print_audit(audit: Answer, privatization: Answer) -> None:
    """Print how well an attack on this privatization did, with and without noise, and the verdict."""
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


def print_baseline(baseline: Answer, experiment: Answer, *, with_replicas: bool) -> None:
    """Print DP-SGD's results beside those of our noise at the same bound, and of the replicas if asked."""
    budget = nats(baseline.settings.budget)
    heading(f"DP-SGD at the bound of {budget} nats, {bound(baseline.membership_bound)}: {baseline.status}")
    if not baseline.comparisons:
        return
    ours = [*{(each.shape, each.draws): each for each in baseline.ours if each.status == "succeeded"}.values()]
    methods = [(f"DP-SGD, {each.matched}", each) for each in baseline.comparisons]
    methods += [(f"ours, {each.shape}", each) for each in ours]
    metric = default_metric(baseline.comparisons)
    print_table(
        [
            {
                "method": method,
                metric: with_spread(each, metric),
                "validation": score_of(each, metric, "validation_"),
                "epsilon": figure(each.get("epsilon")),
                "delta": figure(each.get("delta")),
                "noise multiplier": figure(each.get("noise_multiplier")),
            }
            for method, each in methods
        ]
    )
    floor, replicas = baseline_and_replicas(experiment, ours)
    noised = [Scored(method, each.metrics, each.warnings) for method, each in methods]
    print_scores([floor, *[replicas] * with_replicas, *noised])
    print()
    for each in baseline.comparisons:
        say(f"{each.matched}: {each.label}")
    say(baseline.note)
    print_caveats(ours)


def print_release(release: Answer) -> None:
    """Print a release and its certificate. It may come with its recipe's `baseline_metrics` and `warnings`."""
    print_facts(
        status_facts(release)
        | {
            "experiment": release.experiment_id,
            "protects": f"{release.protects}: {release.secret}",
            "budget": f"{nats(release.budget)} nats, {release.standing}",
            "max guess": bound(release.membership_bound),
            "accuracy": None if release.metrics else score("accuracy", release.accuracy),
            "sha256": release.model_sha256,
        }
    )
    if release.status == "succeeded":
        own = Scored("this release", release.metrics, release.get("warnings", ()))
        print_scores([Scored(BASELINE, release.get("baseline_metrics")), own])
    heading("Guarantee")
    say(release.guarantee)
    heading("Not protected")
    for point in release.not_protected:
        say(point, bullet="- ")


def print_releases(releases: Sequence[Answer]) -> None:
    """Print a row for each release. They may come with their recipes' `baseline_metrics` and `warnings`."""
    metrics = [default_metric([each]) for each in releases]
    pairs = list(zip(releases, metrics, strict=True))
    baselines = Baselines([(metric, score_of(each, metric, "baseline_")) for each, metric in pairs])
    footnotes = Footnotes((short(each.id), each.get("warnings", ())) for each in releases)
    print_table(
        [
            {
                "id": short(each.id),
                "experiment": short(each.experiment_id),
                "status": each.status,
                "protects": protection(each),
                BASELINE: baseline,
            }
            | dict.fromkeys(metrics)
            | {
                metric: score_of(each, metric),
                WARNINGS_HEADER: footnotes.marks(each.get("warnings", ())),
                "created": local_time(each.created_at),
            }
            for (each, metric), baseline in zip(pairs, baselines.cells, strict=True)
        ]
    )
    baselines.print_common()
    footnotes.print()
    print_caveats(releases)


def _interval(estimate: Answer | None) -> str | None:
    return None if estimate is None else f"{estimate.value:.2%} ({estimate.low:.1%}-{estimate.high:.1%})"
