"""The commands `edit`, `cancel`, `retry` and `delete`."""

import sys
from typing import Annotated

import typer

import steadyfit
from steadyfit.base.messages import listed
from steadyfit.client.answers import Answer, kind_of, noun
from steadyfit_cli.commands.arguments import AsJson, Experiment, Run, Wait, connected
from steadyfit_cli.commands.showing import report_queued
from steadyfit_cli.terminal import note, one_line, print_facts, print_json


def edit(
    id: Experiment,
    name: Annotated[str | None, typer.Option(help="A new name; '' removes it.")] = None,
    notes: Annotated[str | None, typer.Option(help="New notes, in place of the old.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag to add. Repeat it for more.")] = None,
    untag: Annotated[list[str] | None, typer.Option(help="A tag to remove. Repeat it for more.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change an experiment's name, tags or notes."""
    with connected() as client:
        if name is None and notes is None and not (tag or untag):
            raise steadyfit.InputError("Say what to change: --name, --notes, --tag or --untag.")
        found = client.get(id)
        had = found.get("tags", [])
        if absent := [each for each in untag or () if each not in had]:
            raise steadyfit.InputError(f"It has no tag {absent[0]!r}. Its tags are: {', '.join(had) or 'none'}.")
        tags = [each for each in [*had, *(tag or ())] if each not in (untag or ())] if tag or untag else None
        edited = client.edit(found, name=name, tags=tags, notes=notes, expected=None if tags is None else {"tags": had})
    if as_json:
        print_json(edited)
    else:
        print_facts(
            {"experiment": edited.id, "name": edited.name, "tags": ", ".join(edited.tags), "notes": edited.notes}
        )


def cancel(id: Run, as_json: AsJson = False) -> None:
    """Stop an experiment or a sweep, and all that was asked of it later. What was measured stays."""
    with connected() as client:
        stopped = client.cancel(id)
    if as_json:
        print_json(stopped)
    elif stopped.status == "cancelled" and not _later_work(stopped):
        note(f"Stopped all work on {_described(stopped)}.")
    else:
        note(f"Stopped all work on {_described(stopped)}{_later_work(stopped)}. Its status is {stopped.status}.")


def retry(id: Run, wait: Wait = False, as_json: AsJson = False) -> None:
    """Queue again what failed or was cancelled. Training goes on from its last checkpoint."""
    with connected() as client:
        report_queued(client, client.retry(id), wait, as_json)


def delete(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="An experiment or a sweep.")] = None,
    dataset: Annotated[str | None, typer.Option(help="An uploaded data set, in place of ID.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete an experiment, a sweep or a data set for good. Releases and the ledger stay."""
    with connected() as client:
        if (id is None) == (dataset is None):
            raise steadyfit.InputError("Give either the id of an experiment or a sweep, or --dataset NAME.")
        found = client.dataset(dataset or "") if id is None else client.get(id)
        if kind_of(found) not in ("experiments", "sweeps", "datasets"):
            raise steadyfit.InputError(f"The {noun(kind_of(found))} cannot be deleted by itself.")
        if not yes:
            _confirm(_described(found))
        (client.delete_dataset if id is None else client.delete)(found)
    note(f"Deleted {_described(found)}.")


def _later_work(cancelled: Answer) -> str:
    """Return a clause that names what a cancellation stopped besides experiments, or "" if there was nothing."""
    later = [each for each in cancelled.get("stopped", []) if each["kind"] != "experiment"]
    named = [f"the {each['kind'].replace('dp_', 'DP-SGD ').replace('_', ' ')} {each['id']}" for each in later]
    if not later:
        return ""
    return f"{':' if len(later) == len(cancelled.stopped) else ', and with it'} {listed(named, 10)}"


def _confirm(what: str) -> None:
    """Ask before deleting. Without a terminal to ask at, raise `InputError`."""
    if not (sys.stdin and sys.stdin.isatty()):
        raise steadyfit.InputError(f"This would delete {what} for good. Add --yes to do so.")
    typer.confirm(f"Delete {what} for good?", abort=True, err=True)


def _described(work: Answer) -> str:
    """Return the work's kind, id and name, for a sentence."""
    size = f"with its {work.count} experiments" if kind_of(work) == "sweeps" else None
    name = work.name and f'"{one_line(work.name)}"'
    return " ".join(filter(None, [f"the {noun(kind_of(work))}", work.get("id"), name, size]))
