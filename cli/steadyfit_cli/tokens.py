"""The `steadyfit token` commands. They work on the database itself, so whoever can run them belongs to the lab."""

import sys
from typing import Annotated, Literal

import typer

from steadyfit_cli.errors import explained

app = typer.Typer(no_args_is_help=True, help="Create, list and revoke the service's bearer tokens.")


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what it is for.")] = "",
    scope: Annotated[
        Literal["lab", "release"], typer.Option(help="`lab` does everything; `release` only reads releases.")
    ] = "lab",
) -> None:
    """Print a new token, once. From the first one on, every request needs a token."""
    from steadyfit_cli.services import transaction
    from steadyfit_store.tokens import create_token

    with explained(), transaction() as session:
        row, secret = create_token(session, name, scope)
    print(f"Token {row.id} ({scope}). It cannot be shown again:", file=sys.stderr)
    print(secret)


@app.command("list")
def list_tokens() -> None:
    """Show every token's id, scope and name."""
    from rich.console import Console
    from rich.text import Text

    from steadyfit_cli.display import new_table
    from steadyfit_cli.services import transaction
    from steadyfit_store.tokens import all_tokens

    table = new_table(["id", "scope", "name", "created", "revoked"])
    with explained(), transaction() as session:
        for row in all_tokens(session):
            days = (f"{time:%Y-%m-%d}" if time else "-" for time in (row.created_at, row.revoked_at))
            table.add_row(str(row.id), row.scope, Text(row.name), *days)
    Console().print(table)


@app.command()
def revoke(token_id: Annotated[int, typer.Argument(metavar="ID", help="As `list` shows it.")]) -> None:
    """Refuse a token from now on."""
    from steadyfit_cli.services import transaction
    from steadyfit_store.tokens import revoke_token

    with explained(), transaction() as session:
        revoke_token(session, token_id)
    print(f"Token {token_id} is revoked.")
