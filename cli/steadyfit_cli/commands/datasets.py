"""The commands `upload`, `datasets` and `ledger`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import steadyfit
from steadyfit.client.answers import ACTIVE, Answer
from steadyfit_cli.commands.arguments import AsJson, connected, number_of_nats
from steadyfit_cli.commands.listing import print_list
from steadyfit_cli.commands.progress import follow
from steadyfit_cli.terminal import console, note, print_json
from steadyfit_cli.views.datasets import print_dataset, print_datasets, print_ledger

_COLUMN = "by name, or by position from 1; -1 is the last."
_COLUMNS = """What you know of the columns: a YAML or JSON file, or JSON such as '{"id": "ignored"}'."""
_TASK = "`classification` to predict a class, which is the default, or `regression` to predict a number."
_CAP = "Limit the sum of its releases' budgets. `none` lifts the limit."
_EPSILON_CAP = "Limit the epsilon of its releases together, and refuse those that have none. `none` lifts the limit."
_CONTINUES = "A data set whose ledger this one shares, such as last month's."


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
    continues: Annotated[str | None, typer.Option(metavar="NAME", help=_CONTINUES)] = None,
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
                continues=continues,
            )
        if dataset.status in ACTIVE:
            dataset = follow(client, dataset, quiet=as_json)
        _print(dataset, as_json)
        require_success(dataset)
    if not as_json:
        note(f"\nFor a model that may leave the lab: steadyfit publish {dataset.name} -o model.safetensors")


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
    epsilon_cap: Annotated[str | None, typer.Option(metavar="EPSILON", help=_EPSILON_CAP)] = None,
    as_json: AsJson = False,
) -> None:
    """Show a data set's releases and what they have spent, or set its caps."""
    with connected() as client:
        nats, epsilon = (None if text in (None, "none") else number_of_nats(text or "") for text in (cap, epsilon_cap))
        if epsilon_cap is not None:
            client.set_epsilon_cap(name, epsilon)
        found = client.ledger(name) if cap is None else client.set_cap(name, nats)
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
