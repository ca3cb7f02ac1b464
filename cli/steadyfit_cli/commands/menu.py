"""The commands, as `steadyfit --help` groups them."""

from collections.abc import Callable

import typer

from steadyfit_cli.commands import (
    comparing,
    datasets,
    exporting,
    listing,
    managing,
    predicting,
    privacy,
    publishing,
    releasing,
    showing,
    submitting,
)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "Data": [datasets.upload, publishing.publish, datasets.datasets, datasets.ledger],
    "Experiments": [
        *(submitting.init, submitting.submit, showing.watch),
        *(managing.cancel, managing.retry, managing.edit, managing.delete),
    ],
    "Results": [showing.show, comparing.compare, comparing.rank, comparing.best, exporting.export, exporting.report],
    "Privacy": [
        *(privacy.privatize, privacy.privacy_curve, privacy.dp_baseline, privacy.audit),
        *(releasing.release, releasing.download, releasing.withdraw, predicting.predict),
    ],
    "Lists": [listing.ls, listing.sweeps, listing.releases, listing.presets, listing.fields, listing.workers],
}


def add_commands(app: typer.Typer) -> None:
    """Register the commands of this package, each under its heading in the help."""
    for panel, commands in _PANELS.items():
        for command in commands:
            app.command(rich_help_panel=panel)(command)
