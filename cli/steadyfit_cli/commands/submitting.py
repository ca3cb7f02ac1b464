"""The commands `init` and `submit`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import steadyfit
from steadyfit.client.bodies import without_none
from steadyfit.client.saving import check_writable, saving
from steadyfit_cli.commands.arguments import AsJson, Overwrite, Preset, Scale, Wait, connected
from steadyfit_cli.commands.showing import report_queued
from steadyfit_cli.errors import explained
from steadyfit_cli.tables import print_table
from steadyfit_cli.terminal import note, print_json
from steadyfit_cli.views.comparisons import settings_of


def init(
    file: Annotated[Path | None, typer.Argument(help="The YAML file to write. Left out, it is printed.")] = None,
    dataset: Annotated[str | None, typer.Option(help="Left out, digits; or a preset's own.")] = None,
    preset: Preset = None,
    case: Annotated[int | None, typer.Option(min=1, help="Which of the preset's experiments, from 1.")] = None,
    scale: Scale = None,
    auto: Annotated[
        bool, typer.Option("--auto", help="The private model with nothing to tune, as in `publish`.")
    ] = False,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Sweep that spec over weight decay, or with --auto epsilon.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a spec in which every field is explained, from the defaults, for the `auto` model, or from a preset."""
    from steadyfit_cli.commands.templates import template

    with explained():
        if preset is None and (case or scale):
            raise steadyfit.InputError("--case and --scale choose within a preset. Add --preset NAME.")
        if preset is not None and auto:
            raise steadyfit.InputError("A preset has its own model. Give either --preset or --auto.")
        if file and file.suffix.lower() == ".json":
            raise steadyfit.InputError("JSON has no comments. End the file's name in .yaml.")
        if file:
            check_writable(file, overwrite)
        text = template(dataset, preset, case or 1, scale or "small", is_sweep=sweep, is_auto=auto)
        if file is None:
            print(text, end="")
            return
        with saving(file, overwrite) as saved:
            saved.write(text.encode())
    note(f"Wrote {file}")


def submit(
    file: Annotated[Path | None, typer.Argument(help="A spec, or a sweep with `base` and `grid`.")] = None,
    preset: Preset = None,
    scale: Scale = None,
    dataset: Annotated[str | None, typer.Option(help="For the preset, in place of CIFAR-10.")] = None,
    queue: Annotated[Literal["default", "gpu"], typer.Option(help="`gpu` waits for a worker with one.")] = "default",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and list a sweep, and queue nothing.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Queue a spec, a sweep or all of a preset, and print its id."""
    with connected() as client:
        if preset is not None and not (file or dry_run):
            report_queued(
                client, client.submit_preset(preset, scale=scale, dataset=dataset, queue=queue), wait, as_json
            )
        elif file is None or without_none(preset=preset, scale=scale, dataset=dataset):
            raise steadyfit.InputError(
                "Give a file, with --dry-run if you like; or --preset, with --scale and --dataset."
            )
        elif not dry_run:
            report_queued(client, client.submit(file, queue=queue), wait, as_json)
        elif as_json:
            print_json(client.dry_run(file))
        else:
            planned = enumerate(client.dry_run(file), start=1)
            print_table([{"": number} | settings_of(each.values, list(each.values)) for number, each in planned])
