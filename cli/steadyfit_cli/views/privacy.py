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
from steadyfit_cli.wording import bound, figure, local_time, nats, proved, score, short

_ATTACK = {
    "accuracy": "right guesses",
    "auc": "area under ROC",
    "tpr_at_1_percent": "found at 1% false",
    "tpr_at_01_percent": "found at 0.1% false",
    "exposed_accuracy": "right on most exposed 1%",
}


def print_audit(audit: Answer, privatization: Answer) -> None:
    """Print how well an attack on this privatization did, with and without noise, and the verdict."""
    size = proved(privatization) or f"{nats(privatization.budget)} nats"
    what = f"{privatization.shape} noise for `{privatization.protects}` at {size}"
    heading(f"Audit of {what}: {audit.outcome or audit.status}")
    if audit.status != "succeeded":
        return
    rows = [
        (label, _interval(audit.with_noise[name]), _interval(audit.without_noise[name]))
        for name, label in _ATTACK.items()
    ]
    for name, own in (audit.get("attacks") or {}).items():
        clean = _interval(own["without_noise"]["accuracy"]) if own["without_noise"] else ""
        rows.append((f"right by {name}", _interval(own["with_noise"]["accuracy"]), clean))
    if canary := audit.get("canary"):
        rows.append((f"right on {canary['count']} canaries", _interval(canary.accuracy), ""))
    titles = f"{audit.targets} targets", "with noise (95%)", "without noise (95%)"
    print_table([dict(zip(titles, row, strict=True)) for row in rows])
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


def print_estimate(privatization: Answer) -> None:
    """Print the metrics that a release of this privatization can be expected to have, beside the baseline's."""
    heading(f"Estimate at {proved(privatization)}, from {privatization.draws} models scored on the test rows")
    print_table(
        [
            {"": BASELINE} | {name: score_of(privatization, name, "baseline_") for name in privatization.metrics},
            {"": "private"} | {name: with_spread(privatization, name) for name in privatization.metrics},
        ]
    )
    say("These figures carry no noise, and are for the lab alone.")
    print()


def print_release(release: Answer) -> None:
    """Print a release and its certificate. It may come with what `with_recipe_results` adds."""
    size = proved(release)
    print_facts(
        status_facts(release)
        | {
            "status": _status(release),
            "made by": release.get("created_by"),
            "withdrawn": release.get("withdrawn_at") and _withdrawal(release),
            "experiment": release.experiment_id,
            "protects": f"{release.protects}: {release.secret}",
            "privacy" if size else "budget": f"{size or f'{nats(release.budget)} nats'}, {release.standing}",
            "max guess": bound(release.membership_bound),
            f"{release.get('unit')}s": size
            and release.pool_size
            and f"about {release.pool_size:,}, counted with noise",
            "metrics": size and "none, as it is trained on every row; its privatization's are the estimate",
            "accuracy": None if release.metrics else score("accuracy", release.accuracy),
            "sha256": release.model_sha256,
        }
    )
    if release.status == "succeeded":
        name, metrics = ("estimate", release.get("estimated_metrics")) if size else ("this release", release.metrics)
        own = Scored(name, metrics, release.get("warnings", ()))
        print_scores([Scored(BASELINE, release.get("baseline_metrics")), own])
    heading("Guarantee")
    say(release.guarantee)
    if release.get("public"):
        heading("Counted as public")
    for point in release.get("public", ()):
        say(point, bullet="- ")
    heading("Not protected")
    for point in release.not_protected:
        say(point, bullet="- ")


def print_releases(releases: Sequence[Answer]) -> None:
    """Print a row for each release. They may come with what `with_recipe_results` adds."""
    metrics = [default_metric([each, Answer({"metrics": each.get("estimated_metrics")})]) for each in releases]
    pairs = list(zip(releases, metrics, strict=True))
    baselines = Baselines([(metric, score_of(each, metric, "baseline_")) for each, metric in pairs])
    footnotes = Footnotes((short(each.id), each.get("warnings", ())) for each in releases)
    print_table(
        [
            {
                "id": short(each.id),
                "experiment": short(each.experiment_id),
                "status": _status(each),
                "protects": protection(each),
                BASELINE: baseline,
            }
            | dict.fromkeys([*metrics, *(f"estimated {each}" for each in metrics)])
            | {
                metric: score_of(each, metric),
                f"estimated {metric}": score_of(each, metric, "estimated_") if proved(each) else None,
                WARNINGS_HEADER: footnotes.marks(each.get("warnings", ())),
                "created": local_time(each.created_at),
                "by": each.get("created_by"),
            }
            for (each, metric), baseline in zip(pairs, baselines.cells, strict=True)
        ]
    )
    baselines.print_common()
    footnotes.print()
    for each in releases:
        if each.get("withdrawn_at"):
            say(f"{short(each.id)} was withdrawn on {_withdrawal(each)}")
    print_caveats(releases)


def _status(release: Answer) -> str:
    return "withdrawn" if release.get("withdrawn_at") else str(release.status)


def _withdrawal(release: Answer) -> str:
    """Say when a release was withdrawn, by whom and why, as far as the service tells."""
    by = f" by {release.withdrawn_by}" if release.withdrawn_by else ""
    why = f": {release.withdrawal_reason}" if release.withdrawal_reason else ""
    return f"{local_time(release.withdrawn_at)}{by}{why}"


def _interval(estimate: Answer | None) -> str | None:
    return None if estimate is None else f"{estimate.value:.2%} ({estimate.low:.1%}-{estimate.high:.1%})"
