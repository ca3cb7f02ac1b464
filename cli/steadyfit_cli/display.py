"""Progress bars and tables for the commands that work in this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from steadyfit.base.progress import OnProgress, Progress


@contextmanager
def progress_bar(*, quiet: bool = False, title: str | None = None) -> Iterator[OnProgress]:
    """Yield a callback that draws a bar for each stage on standard error. With a `title`, only that stays after."""
    console = Console(stderr=True, quiet=quiet)
    if title:
        console.print(Text(title))
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    with rich.progress.Progress(*columns, console=console, transient=bool(title)) as bars:
        tasks: dict[str, rich.progress.TaskID] = {}

        def show(progress: Progress) -> None:
            if progress.stage not in tasks:
                tasks[progress.stage] = bars.add_task(progress.stage)
            bars.update(tasks[progress.stage], completed=progress.done, total=progress.total or None)

        yield show


def new_table(headers: Sequence[str], title: str = "") -> Table:
    """Return an empty table with right-aligned columns."""
    table = Table(title=Text(title, style="bold"), box=box.SIMPLE_HEAD)  # as Text, a name is never read as markup
    for header in headers:
        table.add_column(header, justify="right", overflow="fold")
    return table
