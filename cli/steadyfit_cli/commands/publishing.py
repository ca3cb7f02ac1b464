"""The command `publish`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from steadyfit.client.answers import Answer
from steadyfit.client.saving import check_writable
from steadyfit_cli.commands.arguments import AsJson, Overwrite, connected
from steadyfit_cli.commands.releasing import ENDINGS, release_and_save
from steadyfit_cli.commands.showing import announce_and_follow
from steadyfit_cli.terminal import note, print_json
from steadyfit_cli.views.privacy import print_estimate, print_release

_EPSILON = "Smaller is more private. Left out, 1."
_DELTA = "It should be below 1 / rows. Left out, 1e-5."


def publish(
    dataset: Annotated[str, typer.Argument(help="A data set, as `steadyfit upload` named it.")],
    epsilon: Annotated[float | None, typer.Option(help=_EPSILON)] = None,
    delta: Annotated[float | None, typer.Option(help=_DELTA)] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help=ENDINGS)] = Path("model.safetensors"),
    overwrite: Overwrite = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first, even if there are warnings.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train a differentially private model with nothing to tune, release it and download it. Each call spends."""
    from steadyfit.client.publishing import submit_auto
    from steadyfit.client.waiting import require_success

    with connected() as client:
        check_writable(output, overwrite)
        experiment = announce_and_follow(client, submit_auto(client, dataset, output, epsilon, delta), as_json)
        estimate = client.privatization(require_success(experiment))
        if not as_json:
            print_estimate(estimate)
        _heed_warnings(estimate, may_ask=not yes)
        release = require_success(release_and_save(client, estimate, output, overwrite, as_json))
    (print_json if as_json else print_release)(release)


def _heed_warnings(estimate: Answer, *, may_ask: bool) -> None:
    """Print the privatization's warnings. If it has any, ask whoever is at the terminal whether to go on."""
    sys.stdout.flush()
    for warning in estimate.warnings:
        note(f"Warning: {warning}")
    if estimate.warnings and may_ask and _is_attended() and not typer.confirm("Release it all the same?", err=True):
        note(f"Nothing is spent. To release it later, use `steadyfit release {estimate.id} -o FILE`.")
        raise typer.Abort


def _is_attended() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())
