"""The commands `show` and `watch`, and how every command that queues work ends."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated

import typer

import steadyfit
from steadyfit.client.answers import Answer, kind_of, noun
from steadyfit_cli.commands.arguments import AnyWork, AsJson, connected
from steadyfit_cli.commands.progress import follow
from steadyfit_cli.errors import Status
from steadyfit_cli.terminal import note, print_facts, print_json
from steadyfit_cli.views.comparisons import print_sweep
from steadyfit_cli.views.experiments import print_experiment
from steadyfit_cli.views.measures import print_privatizations
from steadyfit_cli.views.privacy import print_audit, print_baseline, print_release
from steadyfit_cli.views.work import status_facts


def show(id: AnyWork, as_json: AsJson = False) -> None:
    """Show an experiment and all that was made of it, a sweep, a release, or any other work."""
    with connected() as client:
        print_work(client, client.get(id), as_json)


def watch(
    id: AnyWork,
    timeout: Annotated[float | None, typer.Option(min=0, help="Stop waiting after this many seconds.")] = None,
    as_json: AsJson = False,
) -> None:
    """Follow work to its end with a progress bar, then show it. Ctrl-C leaves it running."""
    with connected() as client:
        print_outcome(client, follow(client, client.get(id), timeout, quiet=as_json), as_json)


def report_queued(client: "steadyfit.Client", work: Answer, wait: bool, as_json: bool) -> None:
    """Follow newly queued work and print its outcome. Without `wait`, print only its id or its JSON."""
    if wait:
        print_outcome(client, announce_and_follow(client, work, as_json), as_json)
    elif as_json:
        print_json(work)
    else:
        print(work.id)


def announce_and_follow(client: "steadyfit.Client", work: Answer, as_json: bool) -> Answer:
    """Say that the work is queued, wait for it, and return its final state."""
    if not as_json:
        note(f"Queued {noun(kind_of(work))} {work.id}")
    return follow(client, work, quiet=as_json)


def print_outcome(client: "steadyfit.Client", work: Answer, as_json: bool) -> None:
    """Print work that has ended. If it failed, or an audit exceeded its bound, end with that exit status."""
    from steadyfit.client.waiting import require_success

    print_work(client, work, as_json)
    if require_success(work).get("outcome") == "bound_exceeded":
        note("Error: The attack did better than the bound. Do not release this privatization.")
        raise typer.Exit(Status.BOUND_EXCEEDED)


def print_work(client: "steadyfit.Client", work: Answer, as_json: bool) -> None:
    """Print work of any kind. An experiment comes with all its results, and a sweep with its table."""
    kind = kind_of(work)
    if kind == "experiments":
        work = Answer(work | _results_of(client, work), kind)
    elif kind == "sweeps":
        work = Answer(work | {"table": client.compare(work)}, kind)
    if as_json:
        print_json(work)
    elif kind == "experiments":
        print_experiment(work)
    elif kind == "sweeps":
        print_sweep(work)
    elif kind == "releases":
        print_release(*with_recipe_results(client, [work]))
    else:
        print_facts(status_facts(work) | {"experiment": work.experiment_id})
        if kind == "audits":
            print_audit(work, client.get(work.privatization_id))
        elif kind == "dp-baselines":
            print_baseline(work, client.get(work.experiment_id), with_replicas=True)
        else:
            print_privatizations(work.get("points", [work]), client.get(work.experiment_id))


def with_recipe_results(client: "steadyfit.Client", releases: Sequence[Answer]) -> list[Answer]:
    """Add to each release the `baseline_metrics` and `warnings` of its recipe, and its privatization's metrics.

    A release outlives its recipe, and a token for releases may not read them. It then comes without.
    """

    @cache
    def read(id: str) -> Answer:
        try:
            return client.get(id)
        except steadyfit.RefusedError:
            return Answer({"baseline_metrics": None, "warnings": []})

    def completed(release: Answer) -> Answer:
        clean, noised = read(release.experiment_id), read(release.privatization_id)
        added = {"baseline_metrics": noised.baseline_metrics, "warnings": [*clean.warnings, *noised.warnings]}
        return Answer(release | added | {"estimated_metrics": noised.get("metrics")}, "releases")

    return [*map(completed, releases)]


def _results_of(client: "steadyfit.Client", experiment: Answer) -> dict[str, object]:
    """Fetch an experiment's measurements and all that was made of it, under the keys of `show --json`."""
    curves = client.curves(experiment)
    # Before the privatizations, so that each one's privatization is among those.
    audits, releases = client.audits(experiment), client.releases(experiment)
    return {
        "curves": curves,
        "eigenvalues": client.eigenvalues(experiment, epoch=curves[-1].epoch) if curves else [],
        "input_stability": input_stability_of(client, experiment),
        "privatizations": client.privatizations(experiment),
        "privacy_curves": client.privacy_curves(experiment),
        "audits": audits,
        "dp_baselines": client.dp_baselines(experiment),
        "releases": releases,
    }


def input_stability_of(client: "steadyfit.Client", experiment: Answer) -> Answer | None:
    """Return an experiment's input stability, or None if it has not been measured."""
    try:
        return client.input_stability(experiment)
    except steadyfit.RefusedError as error:
        if error.code != "not_measured":
            raise
        return None
