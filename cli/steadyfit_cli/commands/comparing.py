"""`compare`, `rank` and `best`."""

import steadyfit
from steadyfit.client.answers import ACTIVE
from steadyfit_cli.commands.arguments import AsJson, Budget, Protects, Runs, Sweep, connected
from steadyfit_cli.commands.listing import print_list
from steadyfit_cli.terminal import note, print_json
from steadyfit_cli.views.comparisons import print_comparison, print_ranking


def compare(ids: Runs, as_json: AsJson = False) -> None:
    """Put experiments and sweeps in one table: the fields that differ, and the results."""
    with connected() as client:
        print_list(client.compare(*ids), as_json, "experiments", print_comparison)


def rank(id: Sweep, budget: Budget = None, protects: Protects = None, as_json: AsJson = False) -> None:
    """Order a sweep by privatized validation accuracy, so that the test rows stay fit to judge the winner."""
    with connected() as client:
        print_list(client.ranking(id, budget=budget, protects=protects), as_json, "experiments", print_ranking)


def best(id: Sweep, budget: Budget = None, protects: Protects = None, as_json: AsJson = False) -> None:
    """Print the id of the experiment that `rank` puts first, once the sweep has ended."""
    with connected() as client:
        rows = client.ranking(id, budget=budget, protects=protects)
        is_running = any(row.status in ACTIVE for row in rows)
        if is_running or rows[0].rank is None:
            cause = "is still running. Wait with `steadyfit watch`" if is_running else "has no result at this budget"
            raise steadyfit.RefusedError(f"The sweep {cause}.")
    if unranked := sum(row.rank is None for row in rows):
        note(f"Warning: {unranked} of {len(rows)} experiments have no result at this budget, and took no part.")
    if as_json:
        print_json(rows[0])
    else:
        print(rows[0].experiment_id)
