"""A sweep's recipes, best first. Test rows take no part in it, so they stay fit to judge the winner."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastapi import APIRouter, Response

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.privacy import Protects
from steadyfit.stability.results import CurvePoint
from steadyfit.tasks.metrics import ACCURACY, METRICS, Metric
from steadyfit_app.context import TheService
from steadyfit_app.csv_files import CSV_RESPONSES, Format, csv_file
from steadyfit_app.metric_columns import AskedMetric, metrics_in, score_of
from steadyfit_app.privatizations.views import Privatization, show
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.sweeps.levels import (
    AskedLevel,
    Level,
    LevelRequest,
    best_shape,
    finished_at,
    level_of,
    levels_of,
    queries_of,
)
from steadyfit_app.sweeps.views import SweepExperiment, find_sweep, show_members
from steadyfit_app.work import Id
from steadyfit_store.summaries import last_points
from steadyfit_store.sweeps import baselines_and_warnings, metrics_of_sweep, privatizations

router = APIRouter(prefix="/v1/sweeps/{id}", tags=["sweeps"], responses=problem_responses(404, 409) | CSV_RESPONSES)

RANKING_COLUMNS = (
    *("rank", "pareto", "experiment_id", "status", "privatization_id", "shape"),
    *("privatized_validation_accuracy", "validation_accuracy", "deviation", "percent_deviation"),
    *("metric", "privatized_validation_score", "validation_score", "baseline_validation_score", "warnings"),
)


class Ranking(FrozenModel):
    """A sweep's experiments by one metric of their privatized models on the validation rows, at one budget or ε."""

    protects: Protects
    """What the ranked privatizations protect."""
    budget: float
    """Their budget, in nats."""
    epsilon: float | None
    """Under `everyone`, their ε; otherwise null."""
    delta: float | None
    """Their δ."""
    metric: str
    """What they are ranked by. For a loss, the least is first."""
    items: list[dict[str, Any]]
    """A row for each experiment: its varied fields, `rank` (1 is best; null while it has no result), `pareto`
    (whether no other has as good a clean `validation_score` at no more `deviation`), those figures, and its
    `warnings`. A score is the value of `metric`."""
    next: None = None
    """Always null."""


class Place(NamedTuple):
    """Where an experiment stands at one level. Equal scores share a rank."""

    rank: int
    score: float
    privatization: Privatization


@router.get("/ranking", response_model=Ranking)
def get_sweep_ranking(
    id: Id,
    service: TheService,
    metric: AskedMetric,
    asked: AskedLevel,
    format: Format = "json",
) -> Ranking | Response:
    """Rank by a metric of the privatized models on the validation rows, and mark its Pareto front with deviation.

    Left out, `metric` is the sweep's own, or else `accuracy`, or in regression `r2`.
    An experiment with several shapes at this budget counts by its best. Privatizations asked for later count too.
    """
    with service.store.database.reading() as session:
        sweep = find_sweep(session, id)
        metric = metric or METRICS[sweep.metric or next(iter(metrics_of_sweep(session, id)), ACCURACY).name]
        members, judged = show_members(session, sweep), baselines_and_warnings(session, id)
        latest = last_points(session, [member.id for member in members if member.status == "succeeded"])
        stored = [row for later in (False, True) for row in privatizations(session, id, later=later)]
        # The summed budget of restarts bounds nothing, so it is not the same budget.
        known = [show(row) for row in stored if not row.experiment.spec["training"]["restarts"]]
    level = _chosen(known, asked)
    rows = _rows(members, latest, places(finished_at(known, level), metric), metric)
    for row in rows:
        own = judged[row["experiment_id"]]
        row["baseline_validation_score"] = (own.baseline_validation_metrics or {}).get(metric.name)
        row["warnings"] = [*own.warnings, *(row["warnings"] or ())]
    if format == "csv":
        return csv_file(f"sweep-ranking-{id}.csv", [*sweep.columns, *RANKING_COLUMNS], rows)
    budget = max(each.budget for each in known if level_of(each) == level)
    return Ranking(**level._asdict() | {"budget": budget}, metric=metric.name, items=rows)


def places(done: Sequence[Privatization], metric: Metric) -> dict[str, Place]:
    """Rank the finished privatizations of one level, and return each experiment's place by its id.

    Raises a 409 that says why, if there are some and none has the metric on validation rows.
    """
    own = defaultdict(list)
    for each in done:
        own[each.experiment_id].append(each)
    best = filter(None, (best_shape(shapes, metric) for shapes in own.values()))
    scored = [(score, each) for each in best if (score := score_of(each, metric).validation) is not None]
    if done and not scored:
        raise _no_scores(done, metric)
    gains = sorted(metric.gain(score) for score, _ in scored)
    return {
        each.experiment_id: Place(1 + len(gains) - bisect_right(gains, metric.gain(score)), score, each)
        for score, each in scored
    }


def _chosen(known: Sequence[Privatization], asked: LevelRequest) -> Level:
    """The one level that has the fields that were asked for, or a 409 that lists those there are."""
    matching = asked.fitting(known)
    if len(matching) != 1:
        remedy = f"Ask for one of: {queries_of(levels_of(known))}." if known else "Run it with a `privacy` entry."
        raise Refusal(409, "budget_unclear", f"The sweep has {len(matching) or 'no'} such budgets to rank at. {remedy}")
    return matching[0]


def _no_scores(done: Sequence[Privatization], metric: Metric) -> Refusal:
    if all(each.validation_accuracy is None and each.validation_metrics is None for each in done):
        detail = "Ranking takes validation rows, and this sweep has none. Run it with data.validation_size."
        return Refusal(409, "no_validation_rows", detail)
    offered = metrics_in(done)
    if metric in offered:
        remedy = "It cannot be computed on the validation rows: see the privatizations' `warnings`, or ask for another"
    elif offered:
        remedy = f"Ask for one of {', '.join(each.name for each in offered)}"
    else:
        remedy = "Its privatizations hold accuracy alone. Privatize its experiments again to get every metric"
    return Refusal(409, "metric_unavailable", f"The sweep has no {metric.label} to rank by. {remedy}.")


def _rows(
    members: Sequence[SweepExperiment],
    latest: dict[str, CurvePoint],
    ranked: dict[str, Place],
    metric: Metric,
) -> list[dict[str, Any]]:
    """The ranking's rows, best first."""
    trade_offs = {
        (score, p.deviation) for p in latest.values() if (score := score_of(p, metric).validation) is not None
    }
    front, least = set(), math.inf
    for score, deviation in sorted(trade_offs, key=lambda pair: (-metric.gain(pair[0]), pair[1])):
        if deviation < least:
            front.add((score, least := deviation))
    rows = []
    for member in members:
        row = member.values | dict.fromkeys(RANKING_COLUMNS)
        row |= {"experiment_id": member.id, "status": member.status, "metric": metric.name}
        if point := latest.get(member.id):
            row |= point.model_dump(include=set(RANKING_COLUMNS)) | {
                "validation_score": score_of(point, metric).validation
            }
            row["pareto"] = (row["validation_score"], point.deviation) in front
        if member.id in ranked:
            row["rank"], score, private = ranked[member.id]
            row |= {"privatization_id": private.id, "shape": private.shape, "warnings": private.warnings}
            row |= {"privatized_validation_accuracy": private.validation_accuracy, "privatized_validation_score": score}
        rows.append(row)
    return sorted(rows, key=lambda row: row["rank"] or math.inf)
