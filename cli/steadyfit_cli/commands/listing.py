"""The commands that list things: `ls`, `sweeps`, `releases`, `fields`, `presets` and `workers`."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from steadyfit.base.messages import gigabytes
from steadyfit.client.answers import Answer
from steadyfit_cli.commands.arguments import AsJson, connected
from steadyfit_cli.commands.showing import input_stability_of, with_recipe_results
from steadyfit_cli.tables import Row, print_table
from steadyfit_cli.terminal import note, print_json
from steadyfit_cli.views.comparisons import print_sweeps
from steadyfit_cli.views.experiments import print_experiments
from steadyfit_cli.views.privacy import print_releases
from steadyfit_cli.wording import short

_TABLE_ROWS = 20
_FILTERS = "Such as status=failed, tags=best or 'summary.metrics.auc>0.8'. `steadyfit fields` lists the fields."

Limit = Annotated[int | None, typer.Option(min=1, help=f"Left out, {_TABLE_ROWS} in a table, and all in JSON.")]


def ls(
    filters: Annotated[list[str] | None, typer.Argument(metavar="FILTER", help=_FILTERS)] = None,
    sort: Annotated[str | None, typer.Option(help="A field, rising; or falling, with a - before it.")] = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List the experiments that pass every filter; newest first, unless sorted."""
    # A field that must equal a value is the same in every row.
    varying = [match[1] for text in filters or () if (match := re.match(r"\s*([\w.]+)\s*[<>!~]", text))]
    fields = [*[(sort or "").removeprefix("-")] * bool(sort), *varying]
    with connected() as client:
        found = _limited(lambda most: client.experiments(*filters or (), sort=sort, limit=most), limit, as_json)
        if not as_json and any("input_stability." in field for field in fields):  # a list's entries lack it
            found = [Answer(each | {"input_stability": input_stability_of(client, each)}) for each in found]
    print_list(found, as_json, "experiments", lambda rows: print_experiments(rows, fields))


def sweeps(limit: Limit = None, as_json: AsJson = False) -> None:
    """List the sweeps, newest first."""
    with connected() as client:
        print_list(_limited(lambda most: client.sweeps(limit=most), limit, as_json), as_json, "sweeps", print_sweeps)


def releases(as_json: AsJson = False) -> None:
    """List the releases, newest first."""
    with connected() as client:
        print_list(
            client.releases(), as_json, "releases", lambda found: print_releases(with_recipe_results(client, found))
        )


def fields(as_json: AsJson = False) -> None:
    """List the fields that `ls` can filter and sort on."""

    def row(field: Answer) -> Row:
        return {"name": field.name, "type": ", ".join(field.choices or [field.type])}

    with connected() as client:
        print_list(client.fields(), as_json, "fields", _table_of(row))


def presets(as_json: AsJson = False) -> None:
    """List the paper's experiments and our best recipes, for `init` and `submit`."""
    with connected() as client:
        print_list(client.presets(), as_json, "presets", print_table)


def workers(as_json: AsJson = False) -> None:
    """List the live workers, with their devices and jobs."""

    def row(worker: Answer) -> Row:
        jobs = [" ".join(filter(None, [job.kind, short(job.experiment_id or "")])) for job in worker.jobs]
        return {
            "name": worker.name,
            "device": f"{worker.device}, {worker.device_name}",
            "threads": worker.threads,
            "memory": gigabytes(worker.memory),
            "jobs": ", ".join(jobs) or "idle",
        }

    with connected() as client:
        print_list(client.workers(), as_json, "live workers", _table_of(row))


def print_list(found: Sequence[Answer], as_json: bool, what: str, view: Callable[[Sequence[Answer]], None]) -> None:
    """Print a list as JSON or through `view`, or say that no `what` were found."""
    if as_json:
        print_json(found)
    elif found:
        view(found)
    else:
        note(f"No {what} found.")


def _table_of(row: Callable[[Answer], Row]) -> Callable[[Sequence[Answer]], None]:
    """Return a view that prints a table with one `row` for each answer."""
    return lambda found: print_table([row(each) for each in found])


def _limited(fetch: Callable[[int | None], Sequence[Answer]], limit: int | None, as_json: bool) -> Sequence[Answer]:
    """Fetch up to `limit` items. Without one, fetch all for JSON, and for a table the first few, with a note."""
    if limit or as_json:
        return fetch(limit)
    found = fetch(_TABLE_ROWS + 1)
    if len(found) > _TABLE_ROWS:
        note(f"These are the first {_TABLE_ROWS}. --limit gives more.")
    return found[:_TABLE_ROWS]
