"""The commands `upload`, `datasets` and `ledger`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import steadyfit
from steadyfit.client.answers import ACTIVE, Answer
from steadyfit_cli.commands.arguments import AsJson, connected, number_of_nats
from steadyfit_cli.commands.listing import print_list
from steadyfit_cli.commands.progress import follow
from steadyfit_cli.terminal import console, print_json
from steadyfit_cli.views.datasets import print_dataset, print_datasets, print_ledger

_COLUMN = "by name, or by position from 1; -1 is the last."
_COLUMNS = """What you know of the columns: a YAML or JSON file, or JSON such as '{"id": "ignored"}'."""
_TASK = "`classification` to predict a class, which is the default, or `regression` to predict a number."
_CAP = "Limit the sum of its releases' budgets. `none` lifts the limit."


def upload(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, Parquet, xlsx, .npz, or a zip or tar of class folders.")],
    name: Annotated[str | None, typer.Option(help="What specs will call it. Left out, the file's name.")] = None,
    label: Annotated[str | None, typer.Option(help=f"The column to predict: {_COLUMN}")] = None,
    task: Annotated[str | None, typer.Option(help=_TASK)] = None,
    person: Annotated[str | None, typer.Option(help=f"The column that says whose row it is: {_COLUMN}")] = None,
    header: Annotated[bool | None, typer.Option(help="Whether a row names the columns. Left out, it is found.")] = None,
    columns: Annotated[str | None, typer.Option(help=_COLUMNS)] = None,
    test_file: Annotated[Path | None, typer.Option(help="The test rows. Left out, the file is split.")] = None,
    public_file: Annotated[Path | None, typer.Option(help="Rows that need no protection.")] = None,
    as_json: AsJson = False,
) -> None:
    """Store a data set, and show how it was read."""
    from steadyfit.client.waiting import require_success

    with connected() as client:
        declared = None if columns is None else _declared(columns)
        with console(stderr=True).status("uploading"):
            dataset = client.upload(
                file,
                name=name,
                test_file=test_file,
                public_file=public_file,
                label=label,
                task=task,
                person=person,
                header=header,
                columns=declared,
            )
        if dataset.status in ACTIVE:
            dataset = follow(client, dataset, quiet=as_json)
        _print(dataset, as_json)
        require_success(dataset)


def datasets(
    name: Annotated[str | None, typer.Argument(help="Show this one in full.")] = None, as_json: AsJson = False
) -> None:
    """List the data sets, or show one with its columns."""
    with connected() as client:
        if name is None:
            print_list(client.datasets(), as_json, "data sets", print_datasets)
        else:
            _print(client.dataset(name), as_json)


def ledger(
    name: Annotated[str, typer.Argument(help="The data set.")],
    cap: Annotated[str | None, typer.Option(metavar="NATS", help=_CAP)] = None,
    as_json: AsJson = False,
) -> None:
    """Show a data set's releases and the budget that they have spent, or set its cap."""
    with connected() as client:
        limit = None if cap in (None, "none") else number_of_nats(cap or "")
        found = client.ledger(name) if cap is None else client.set_cap(name, limit)
    (print_json if as_json else print_ledger)(found)


def _print(dataset: Answer, as_json: bool) -> None:
    (print_json if as_json else print_dataset)(dataset)


def _declared(columns: str) -> dict[str, Any]:
    """Parse `--columns`, which is JSON or the path of a YAML or JSON file."""
    from steadyfit.spec.reading import parse_json, read_fields

    try:
        declared = parse_json(columns) if columns.lstrip().startswith("{") else read_fields(columns)
    except (ValueError, RecursionError) as error:
        raise steadyfit.InputError(f"--columns is not valid JSON ({error}). Correct it, or name a file.") from None
    if not isinstance(declared, dict):
        raise steadyfit.InputError('--columns must map columns to what is known of each, as in {"id": "ignored"}.')
    return declared
