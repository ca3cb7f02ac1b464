"""A sweep's recipes, best first. Test rows take no part in it, so they stay fit to judge the winner."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from steadyfit.base.frozen import FrozenModel
from steadyfit.spec.privacy import Protects
from steadyfit.stability.results import CurvePoint
from steadyfit_app.context import TheService
from steadyfit_app.csv_files import CSV_RESPONSES, Format, csv_file
from steadyfit_app.privatizations.views import Privatization, show
from steadyfit_app.problems import Refusal, problem_responses
from steadyfit_app.sweeps.views import SweepExperiment, find_sweep, show_members
from steadyfit_app.work import Id
from steadyfit_store.summaries import last_points
from steadyfit_store.sweeps import privatizations

router = APIRouter(prefix="/v1/sweeps/{id}", tags=["sweeps"], responses=problem_responses(404, 409) | CSV_RESPONSES)

RANKING_COLUMNS = (
    *("rank", "pareto", "experiment_id", "status", "privatization_id", "shape"),
    *("privatized_validation_accuracy", "validation_accuracy", "deviation", "percent_deviation"),
)
_BUDGET = "In nats. It may be left out if the sweep has only one."
_PROTECTS = "It may be left out if the sweep has only one at this budget."


class Ranking(FrozenModel):
    """A sweep's experiments by privatized validation accuracy at one budget."""

    protects: Protects
    """What the ranked privatizations protect."""
    budget: float
    """Their budget, in nats."""
    items: list[dict[str, Any]]
    """A row for each experiment: its varied fields, `rank` (1 is best; null while it has no result), `pareto`
    (whether no other has at least its clean `validation_accuracy` at no more `deviation`), and those figures."""
    next: None = None
    """Always null."""


@router.get("/ranking", response_model=Ranking)
def get_sweep_ranking(
    id: Id,
    service: TheService,
    budget: Annotated[float | None, Query(gt=0, allow_inf_nan=False, description=_BUDGET)] = None,
    protects: Annotated[Protects | None, Query(description=_PROTECTS)] = None,
    format: Format = "json",
) -> Ranking | Response:
    """Rank by privatized validation accuracy, and mark the Pareto front of accuracy and deviation.

    An experiment with several shapes at this budget counts by its best. Privatizations asked for later count too.
    """
    with service.store.database.reading() as session:
        sweep = find_sweep(session, id)
        members = show_members(session, sweep)
        latest = last_points(session, [member.id for member in members if member.status == "succeeded"])
        rows = [row for later in (False, True) for row in privatizations(session, id, later=later)]
        # The summed budget of restarts bounds nothing, so it is not the same budget.
        known = [show(row) for row in rows if not row.experiment.spec["training"]["restarts"]]
    protects, budget = _chosen(known, protects, budget)
    done = [each for each in known if (each.protects, each.budget, each.status) == (protects, budget, "succeeded")]
    scored = sorted((p for p in done if p.validation_accuracy is not None), key=lambda p: p.validation_accuracy or 0)
    if done and not scored:
        detail = "Ranking takes validation rows, and this sweep has none. Run it with data.validation_size."
        raise Refusal(409, "no_validation_rows", detail)
    items = _rows(members, latest, {each.experiment_id: each for each in scored})
    if format == "csv":
        return csv_file(f"sweep-ranking-{id}.csv", [*sweep.columns, *RANKING_COLUMNS], items)
    return Ranking(protects=protects, budget=budget, items=items)


def _chosen(known: Sequence[Privatization], protects: Protects | None, budget: float | None) -> tuple[Protects, float]:
    offered = sorted({(each.protects, each.budget) for each in known})
    matching = [pair for pair in offered if protects in (None, pair[0]) and budget in (None, pair[1])]
    if len(matching) != 1:
        listing = ", ".join(f"protects={kind}&budget={nats!r}" for kind, nats in offered[:20])
        remedy = f"Ask for one of: {listing}." if offered else "Run it with a `privacy` entry."
        raise Refusal(409, "budget_unclear", f"The sweep has {len(matching) or 'no'} such budgets to rank at. {remedy}")
    return matching[0]


def _rows(
    members: Sequence[SweepExperiment], latest: dict[str, CurvePoint], best: dict[str, Privatization]
) -> list[dict[str, Any]]:
    trade_offs = {(p.validation_accuracy, p.deviation) for p in latest.values() if p.validation_accuracy is not None}
    front, least = set(), math.inf
    for accuracy, deviation in sorted(trade_offs, key=lambda pair: (-pair[0], pair[1])):
        if deviation < least:
            front.add((accuracy, least := deviation))
    scores = [each.validation_accuracy or 0 for each in best.values()]
    rows = []
    for member in members:
        row = member.values | dict.fromkeys(RANKING_COLUMNS) | {"experiment_id": member.id, "status": member.status}
        if point := latest.get(member.id):
            row |= point.model_dump(include=set(RANKING_COLUMNS))
            row["pareto"] = (point.validation_accuracy, point.deviation) in front
        if private := best.get(member.id):
            score = private.validation_accuracy or 0
            row |= {"privatization_id": private.id, "shape": private.shape, "privatized_validation_accuracy": score}
            row["rank"] = 1 + sum(other > score for other in scores)
        rows.append(row)
    return sorted(rows, key=lambda row: row["rank"] or math.inf)
