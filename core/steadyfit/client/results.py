"""Read what experiments and sweeps measured."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from steadyfit.base.errors import InputError
from steadyfit.base.messages import did_you_mean
from steadyfit.client.answers import Answer, Answers, ResultRows, flattened, kind_of
from steadyfit.client.bodies import FilePath
from steadyfit.client.downloads import download
from steadyfit.client.experiments import Experiments
from steadyfit.client.lookup import Reference, locate, route_of
from steadyfit.spec.applied import applied_fields, is_auto

# The columns of a sweep's table, by the privatization's field.
_PRIVATIZED = {
    "id": "privatization_id",
    **{name: name for name in ("protects", "shape", "budget", "draws")},
    **{name: f"privatized_{name}" for name in ("accuracy", "accuracy_std", "validation_accuracy")},
    **{name: name for name in ("clean_accuracy", "noise_norm", "membership_bound", "guarantee")},
    **{name: name for name in ("epsilon", "delta", "standing")},
}
_LABELS = ("name", "tags", "notes")
# The fields of a result that hold a value for each metric. A table has columns such as `metrics.auc` for the first two.
_TABULATED = ("metrics", "validation_metrics")
_BY_METRIC = (*_TABULATED, "metrics_std")


class _CurveRows(ResultRows):
    """Curve points, whose table has a column for each metric."""

    def _cells(self, answer: Answer) -> dict[str, Any]:
        return _without_metrics(answer) | _metric_cells(answer, _TABULATED, answer.get("metrics") or ())


class Results(Experiments):
    """The client's methods for curves, spectra, replicas, comparisons and rankings."""

    def curves(self, *works: Reference) -> Answers:
        """List every point measured so far. Those of a sweep, or of several experiments, say whose they are."""
        found, rows = self._locate_runs(works), _CurveRows()
        for work in found:
            points = self._connection.items(route_of(work, "curves"))
            is_named = len(found) == 1 or kind_of(work) == "sweeps"
            rows += points if is_named else (Answer({"experiment_id": work.id} | point) for point in points)
        return rows

    def eigenvalues(self, experiment: Reference, *, epoch: int | None = None) -> list[float]:
        """Return the eigenvalues of the replicas' covariance, descending, at the latest epoch or at this one."""
        route = route_of(self._experiment(experiment), "eigenvalues")
        return list(self._connection.get(route, epoch=epoch).eigenvalues)

    def input_stability(self, experiment: Reference) -> Answer:
        """Return how far the transformed data itself varies between subsets."""
        return self._connection.get(route_of(self._experiment(experiment), "input-stability"))

    def download_replicas(self, experiment: Reference, path: FilePath, *, overwrite: bool = False) -> Path:
        """Save the trained replicas as safetensors. They carry no noise, and must not leave the lab."""
        return download(self._connection, route_of(self._experiment(experiment), "replicas"), path, overwrite)

    def compare(self, *works: Reference, metric: str | None = None) -> Answers:
        """Return experiments and sweeps as one table, with a row for each experiment and privacy entry of its spec.

        The columns before `experiment_id` are the fields that differ, or a lone sweep's grid. The others are those of a
        sweep's table, then `name`, `tags` and `notes`. There are columns for every metric, or for `metric` alone.
        """
        found = self._locate_runs(works)
        if metric is not None:
            self._check_metric(metric)
        experiments: dict[str, Answer] = {}
        rows: dict[tuple[str, str | None], dict[str, Any]] = {}
        for work in found:
            is_sweep = kind_of(work) == "sweeps"
            table = self._connection.items(route_of(work, "table"), metric=metric) if is_sweep else None
            members = self.experiments(f"sweep_id={work.id}") if is_sweep else [self.get(work)]
            experiments |= {member.id: member for member in members}
            for row in self._rows_of(members[0], metric) if table is None else table:
                results = {name: value for name, value in row.items() if name not in work.get("columns", ())}
                rows[row["experiment_id"], row["privatization_id"]] = row if len(found) == 1 else results
        varied = _differences(list(experiments.values()) if len(found) > 1 else [])
        # One that has not started has no measures, and another task has other metrics. The fullest row sets the order.
        blank = {name: None for row in sorted(rows.values(), key=len, reverse=True) for name in row}
        return ResultRows(
            Answer(varied.get(id, {}) | blank | row | {name: experiments[id][name] for name in _LABELS})
            for (id, _), row in rows.items()
            if id in experiments
        )

    def ranking(
        self,
        sweep: Reference,
        *,
        budget: float | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        protects: str | None = None,
        metric: str | None = None,
    ) -> Answers:
        """List a sweep's experiments by `metric` of their noised models on the validation rows, best first.

        Left out, `metric` is the sweep's own, or else `accuracy`, or in regression `r2`. Test rows take no part.
        """
        route = route_of(locate(self._connection, sweep, ["sweeps"]), "ranking")
        asked = {"protects": protects, "budget": budget, "epsilon": epsilon, "delta": delta}
        ranking = self._connection.get(route, None, **asked, metric=metric)
        return ResultRows(Answer(row | {name: ranking.get(name) for name in asked}) for row in ranking["items"])

    def _check_metric(self, metric: str) -> None:
        """Raise `InputError` unless the service knows this metric."""
        paths = (field.name.rpartition(".") for field in self.fields())
        known = [name for section, _, name in paths if section == "summary.metrics"]
        if metric not in known:
            raise InputError(
                f"There is no metric {metric!r}.{did_you_mean(metric, known)} Choose one of {', '.join(known)}."
            )

    def _rows_of(self, experiment: Answer, metric: str | None) -> Iterator[dict[str, Any]]:
        """Yield the rows that a sweep's table would have for this experiment, with the metrics measured so far."""
        spec, error, point = experiment.spec, experiment.error, experiment.summary or Answer()
        identity = {"experiment_id": experiment.id, "status": experiment.status, "error_code": error and error.code}
        own = 1 if spec.training.restarts and spec.training.restarts.noise else len(spec.privacy)
        metrics = [metric] if metric else [*(point.get("metrics") or ())]
        for entry in self._connection.items(route_of(experiment, "privatizations"), max_items=own) or [Answer()]:
            yield (
                identity
                | _without_metrics(point)
                | {new: entry.get(old) for old, new in _PRIVATIZED.items()}
                | _metric_cells(point, _TABULATED, metrics)
                | _metric_cells(entry, _TABULATED, metrics, "privatized_")
                | _metric_cells(experiment, ["baseline_metrics"], metrics)
                | {"warnings": [*experiment.warnings, *entry.get("warnings", ())]}
            )


def _without_metrics(result: Answer) -> dict[str, Any]:
    return {name: value for name, value in result.items() if name not in _BY_METRIC}


def _metric_cells(result: Answer, fields: Sequence[str], metrics: Collection[str], prefix: str = "") -> dict[str, Any]:
    """Return each of these metrics in each of a result's `fields`, under names such as `validation_metrics.auc`."""
    return {f"{prefix}{field}.{name}": (result.get(field) or {}).get(name) for field in fields for name in metrics}


def _differences(experiments: Sequence[Answer]) -> dict[str, dict[str, Any]]:
    """Return each experiment's values of the spec fields that differ, by id. `privacy` has columns of its own."""
    specs = {each.id: dict(flattened(applied_fields(each.spec))) for each in experiments}
    names = dict.fromkeys(name for spec in specs.values() for name in spec)

    def differs(name: str) -> bool:
        """What `auto` lacks is told by its kind."""
        values = [specs[each.id].get(name) for each in experiments if name in specs[each.id] or not is_auto(each.spec)]
        return any(value != values[0] for value in values)

    varied = [name for name in names if name not in ("name", "privacy", "data.sha256") and differs(name)]
    return {id: {name: spec.get(name) for name in varied} for id, spec in specs.items()}
