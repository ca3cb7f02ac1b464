"""Download charts and reports, as the service draws them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from steadyfit.base.errors import InputError
from steadyfit.client.answers import Answer, kind_of
from steadyfit.client.bodies import FilePath
from steadyfit.client.connection import path_of
from steadyfit.client.downloads import download
from steadyfit.client.experiments import Experiments
from steadyfit.client.lookup import Reference


class Charts(Experiments):
    """The client's methods for charts and reports."""

    def download_chart(
        self,
        chart: str,
        works: Reference | Iterable[Reference],
        path: FilePath,
        *,
        metric: str | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Save a chart of experiments or a sweep. `path` ends in `.svg`, `.png`, or `.json` for its Vega-Lite spec.

        `metric` is what the charts `budget` and `sweep` show.
        """
        suffix = Path(path).suffix.lower()
        if suffix not in (".svg", ".png", ".json"):
            raise InputError(f"Cannot save a chart as {path}. End the file's name in .svg, .png or .json.")
        route = path_of("charts", chart)
        return download(
            self._connection, route, path, overwrite, format=suffix[1:], metric=metric, **self._subject(works)
        )

    def download_report(
        self, works: Reference | Iterable[Reference], path: FilePath, *, overwrite: bool = False
    ) -> Path:
        """Save one HTML file that needs nothing else. It carries no noise, and must not leave the lab."""
        return download(self._connection, "/v1/report", path, overwrite, **self._subject(works))

    def _subject(self, works: Reference | Iterable[Reference]) -> dict[str, Any]:
        """Return the query parameters that name one sweep, or else all the experiments of `works`."""
        found = self._locate_runs([works] if isinstance(works, str | Answer) else works)
        if len(found) == 1 and kind_of(found[0]) == "sweeps":
            return {"sweep": found[0].id}
        members = [self.get(work).experiments if kind_of(work) == "sweeps" else [work] for work in found]
        return {"experiment": [member.id for each in members for member in each]}
