"""The service's JSON, with attribute access. Nothing is checked, so a newer service may add what it likes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from steadyfit.base.csv_text import csv_text

if TYPE_CHECKING:
    import pandas as pd

# What has a status, under its name in the routes.
Kind = Literal[
    "experiments", "sweeps", "privatizations", "privacy-curves", "dp-baselines", "audits", "releases", "datasets"
]
ACTIVE = ("queued", "running")


class Answer(dict[str, Any]):
    """A JSON object whose fields are also attributes: `answer.spec.training.epochs`."""

    _kind: Kind | None = None

    def __init__(self, fields: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), kind: Kind | None = None) -> None:
        super().__init__((name, _wrapped(value)) for name, value in dict(fields).items())
        self._kind = kind

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"This answer has no field {name!r}. It has: {', '.join(self)}.")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    @property
    def values(self) -> Any:
        """The API's field `values` if there is one, which the method of `dict` would hide; else that method."""
        return self.get("values", super().values)


class Answers(list[Answer]):
    """A list of answers that is also a table."""

    def to_frame(self) -> "pd.DataFrame":
        """Return a data frame with a row for each answer. Nested fields are columns such as `spec.training.epochs`."""
        import pandas as pd

        columns, rows = self._table()
        frame = pd.DataFrame(rows, columns=columns)
        for name in {"created_at", "started_at", "finished_at"}.intersection(columns):
            frame[name] = pd.to_datetime(frame[name], utc=True, format="ISO8601")
        return frame

    def to_csv(self) -> str:
        """Return the same table as CSV. Unlike pandas, it marks text that a spreadsheet would run as a formula."""
        return csv_text(*self._table()) if self else ""

    def _table(self) -> tuple[list[str], list[dict[str, Any]]]:
        rows = [self._cells(answer) for answer in self]
        names = dict.fromkeys(name for row in rows for name in row)
        # A section that is null in some rows has no column of its own beside those of its fields.
        sections = {name.rpartition(".")[0] for name in names}
        columns = [name for name in names if name not in sections or any(row.get(name) is not None for row in rows)]
        return columns, [{name: row.get(name) for name in columns} for row in rows]

    def _cells(self, answer: Answer) -> dict[str, Any]:
        return dict(flattened(answer))


class ResultRows(Answers):
    """Answers that are already rows of a table. They are not flattened, so a varied section stays in one column."""

    def _cells(self, answer: Answer) -> dict[str, Any]:
        return answer


def kind_of(answer: Answer) -> Kind | None:
    """Return the kind of resource that an answer describes, or None for any other object."""
    return answer._kind


def noun(kind: Kind | None) -> str:
    """Return what messages call one resource of this kind, such as "privacy curve"."""
    return {"dp-baselines": "DP-SGD baseline", "datasets": "data set"}.get(kind or "", str(kind)[:-1].replace("-", " "))


def flattened(fields: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each leaf of nested mappings."""
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{within}{name}.")
        else:
            yield f"{within}{name}", value


def _wrapped(value: Any) -> Any:
    """Return the JSON value with each object in it as an `Answer`."""
    match value:
        case dict():
            return Answer(value)
        case [dict(), *_] if all(isinstance(item, dict) for item in value):
            return Answers(map(Answer, value))
        case list():
            return [_wrapped(item) for item in value]
        case _:
            return value
