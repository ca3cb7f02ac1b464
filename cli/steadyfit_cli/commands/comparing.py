"""`compare`, `rank` and `best`."""

from functools import partial

import steadyfit
from steadyfit.client.answers import ACTIVE
from steadyfit_cli.commands.arguments import AsJson, Budget, Delta, Epsilon, Metric, Protects, Runs, Sweep, connected
from steadyfit_cli.commands.listing import print_list
from steadyfit_cli.terminal import note, print_json
from steadyfit_cli.views.comparisons import print_comparison, print_ranking
from steadyfit_cli.views.metrics import metrics_in


def compare(ids: Runs, metric: Metric = None, as_json: AsJson = False) -> None:
    """Put experiments and sweeps in one table: the fields that differ, and the results."""
    with connected() as client:
        works = [client.get(id) for id in ids]
        rows = client.compare(*works, metric=metric)
    own = next(filter(None, (work.get("metric") for work in works)), None)
    # A sweep's own metric gives way if an experiment beside it has results, but not that one.
    fits_all = all(own in metrics_in(row) for row in rows if row.status == "succeeded")
    print_list(rows, as_json, "experiments", partial(print_comparison, asked=metric or (own if fits_all else None)))
    if metric and any(row.status == "succeeded" and metric not in metrics_in(row) for row in rows):
        note(f"Warning: Not every experiment has {metric}. `steadyfit show ID` gives the metrics that one has.")


def rank(
    id: Sweep,
    metric: Metric = None,
    budget: Budget = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    protects: Protects = None,
    as_json: AsJson = False,
) -> None:
    """Order a sweep by its noised models on the validation rows, so that the test rows can judge the winner."""
    with connected() as client:
        rows = client.ranking(id, budget=budget, epsilon=epsilon, delta=delta, protects=protects, metric=metric)
        print_list(rows, as_json, "experiments", print_ranking)


def best(
    id: Sweep,
    metric: Metric = None,
    budget: Budget = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    protects: Protects = None,
    as_json: AsJson = False,
) -> None:
    """Print the id of the experiment that `rank` puts first, once the sweep has ended."""
    with connected() as client:
        rows = client.ranking(id, budget=budget, epsilon=epsilon, delta=delta, protects=protects, metric=metric)
        is_running = any(row.status in ACTIVE for row in rows)
        if is_running or rows[0].rank is None:
            cause = "is still running. Wait with `steadyfit watch`" if is_running else "has no result at this budget"
            raise steadyfit.RefusedError(f"The sweep {cause}.")
    if unranked := sum(row.rank is None for row in rows):
        lacking = f"no {rows[0].metric} at this budget"
        note(f"Warning: {unranked} of {len(rows)} experiments have {lacking}, and took no part.")
    for warning in rows[0].warnings:
        note(f"Warning about the winner: {warning}")
    if as_json:
        print_json(rows[0])
    else:
        print(rows[0].experiment_id)
