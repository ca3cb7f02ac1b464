"""Print one experiment, or a list of them."""

from collections.abc import Sequence
from typing import Any

from steadyfit.base.messages import epsilon_text
from steadyfit.client.answers import ACTIVE, Answer
from steadyfit.spec.applied import applied_fields
from steadyfit.spec.writing import as_yaml
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import heading, print_facts, say
from steadyfit_cli.views.caveats import are_alike, print_caveats, protection
from steadyfit_cli.views.measures import print_results
from steadyfit_cli.views.metrics import BASELINE, Baselines, default_metric, score_of
from steadyfit_cli.views.privacy import print_audit, print_baseline, print_releases
from steadyfit_cli.views.warnings import WARNINGS_HEADER, Footnotes
from steadyfit_cli.views.work import status_facts
from steadyfit_cli.wording import bound, figure, local_time, score, setting, short

_ALWAYS_LISTED = ("id", "name", "tags", "status")


def print_experiment(experiment: Answer) -> None:
    """Print an experiment that comes with all its results, as `show --json` gives it."""
    progress, spec = experiment.progress, applied_fields(experiment.spec)
    is_under_way = experiment.status in ACTIVE and progress.total
    print_facts(
        status_facts(experiment)
        | {
            "progress": f"{progress.stage}, {progress.done} of {progress.total}" if is_under_way else None,
            "sweep": experiment.sweep_id,
            "tags": ", ".join(experiment.tags),
            "notes": experiment.notes,
        }
        | {name: _section(value) for name, value in spec.items() if name not in ("name", "privacy")}
    )
    if experiment.curves:
        print_results(None, experiment)
    if inputs := experiment.input_stability:
        heading("Input")
        means = "class means" if experiment.summary and experiment.summary.accuracy is not None else "weighted means"
        say(f"The subsets' {means} deviate by {inputs.deviation:.4g}, or {inputs.percent_deviation:.4g}% of norm.")
    by_id = {each.id: each for each in experiment.privatizations}
    for audit in experiment.audits:
        print_audit(audit, by_id[audit.privatization_id])
    for baseline in experiment.dp_baselines:
        print_baseline(baseline, experiment, with_replicas=False)
    if experiment.releases:
        heading("Releases")
        baseline = {"baseline_metrics": experiment.baseline_metrics}
        print_releases(
            [
                Answer(each | baseline | {"estimated_metrics": by_id[each.privatization_id].metrics})
                for each in experiment.releases
            ]
        )


def print_experiments(experiments: Sequence[Answer], fields: Sequence[str]) -> None:
    """Print a row for each experiment. `fields` were filtered or sorted on, and get columns in place of deviation.

    The results are by the first metric that those fields name, or else by each task's default.
    """
    names = [name.removeprefix("spec.") for name in fields]
    asked = next(filter(None, map(_metric_named, names)), None)
    metrics = [asked or default_metric([each.summary]) for each in experiments]
    shown = [f"metrics.{asked}"] if asked else ["accuracy"]
    listed = {*_ALWAYS_LISTED, *(f"{section}.{name}" for section in ("summary", "privatized") for name in shown)}
    extra = [name for name in names if name not in listed]
    privatized = [each.privatized for each in experiments if each.privatized]
    pairs = list(zip(experiments, metrics, strict=True))
    baselines = Baselines([(metric, score_of(each, metric, "baseline_")) for each, metric in pairs])
    footnotes = Footnotes((short(each.id), _warnings(each)) for each in experiments)
    is_alike, rows = are_alike(privatized), []
    for (each, metric), baseline in zip(pairs, baselines.cells, strict=True):
        private = each.privatized
        rows.append(
            {
                "id": short(each.id),
                "name": " ".join([each.name or _described(each.spec), *(f"#{tag}" for tag in each.tags)]),
                "status": each.status,
                BASELINE: baseline,
            }
            | dict.fromkeys(metrics)
            | {
                metric: score_of(each.summary, metric),
                "deviation": None if extra else figure(each.summary and each.summary.deviation),
                "noised": score_of(private, metric),
                "protects": protection(private) if private and not is_alike else None,
            }
            | {name: _cell(each, name) for name in extra}
            | {WARNINGS_HEADER: footnotes.marks(_warnings(each))}
        )
    print_table(rows)
    baselines.print_common()
    footnotes.print()
    print_caveats(privatized, has_restarts=any(each.privatized and each.spec.training.restarts for each in experiments))


def _metric_named(field: str) -> str | None:
    """Return the metric of a field such as `privatized.validation_metrics.auc`, or None for any other field."""
    section, _, name = field.rpartition(".")
    return name if section.endswith("metrics") else None


def _warnings(experiment: Answer) -> list[str]:
    """Return the warnings of the replicas, and of the privatization that a list shows."""
    return [*experiment.warnings, *(experiment.privatized.warnings if experiment.privatized else ())]


def _described(spec: Answer) -> str:
    """Return what stands for the name of an experiment that has none."""
    return f"({spec.data.dataset} {spec.model.kind})"


def _section(value: object) -> str | None:
    """Format a section of a spec on one line, without its empty fields."""
    if not isinstance(value, dict):
        return None if value is None else as_yaml(value)
    return as_yaml({name: each for name, each in value.items() if each not in (None, []) and name != "sha256"})[1:-1]


def _cell(experiment: Answer, field: str) -> str | None:
    """Format the value of a dotted field for the list."""
    value = _within(applied_fields(experiment.spec) | experiment, field.split("."))
    if field == "created_at":
        return local_time(value)
    if field == "privatized.membership_bound":
        return bound(value)
    if field == "privatized.epsilon" and value:
        return epsilon_text(value)
    is_measured = isinstance(value, float) and field.startswith(("summary.", "privatized.", "input_stability."))
    if field.endswith("accuracy") or _metric_named(field):
        return score(field, value)
    return figure(value) if is_measured and field != "privatized.budget" else setting(value)


def _within(value: Any, path: Sequence[str]) -> Any:
    """Return the value at `path` in nested mappings, or None. A list on the way gives a list of values."""
    if path and isinstance(value, list):
        return [_within(item, path) for item in value]
    return _within(value.get(path[0]), path[1:]) if path and isinstance(value, dict) else None if path else value
