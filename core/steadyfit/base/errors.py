"""The failures that a user can cause or cure. Each has a stable `code` and says its remedy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


class SteadyfitError(Exception):
    """The base of every error that steadyfit raises on purpose."""

    code: str = "error"
    errors: Sequence["FieldError"] = ()

    @property
    def detail(self) -> str:
        """The message for people, which gives the cause and the remedy."""
        return str(self)


@dataclass(frozen=True)
class FieldError:
    """What is wrong with the field at the path `loc`."""

    loc: tuple[str | int, ...]
    msg: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.loc))}: {self.msg}" if self.loc else self.msg


class SpecError(SteadyfitError):
    """The spec cannot run. `errors` lists each field at fault."""

    code = "invalid_spec"
    errors: list[FieldError]

    def __init__(self, errors: Sequence[FieldError]) -> None:
        super().__init__(errors)
        self.errors = list(errors)

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


class DataError(SteadyfitError):
    """A data file cannot be used."""

    code = "invalid_dataset"


class DownloadError(SteadyfitError):
    """A built-in data set or a backbone could not be fetched."""

    code = "download_failed"


class ReplicaError(SteadyfitError):
    """One replica's computation failed, as it does when memory runs out. The rest are not measured without it."""

    code = "replica_failed"


class GpuMemoryError(ReplicaError):
    """The work does not fit in the GPU's memory."""

    code = "out_of_memory"


class DivergedError(SteadyfitError):
    """Training overflowed. `curves` lists the `CurvePoint`s that were measured before that."""

    code = "diverged"

    def __init__(self, message: str, curves: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.curves = list(curves)


class InputError(SteadyfitError):
    """An argument cannot be used, such as a filter on an unknown field, or a path that is taken."""

    code = "invalid_request"


class RefusedError(SteadyfitError):
    """The service has no such thing, or its state or the token does not allow this. `code` says which."""

    code = "not_found"


class UnreachableError(SteadyfitError):
    """The service does not answer, or cannot reach its database or its files."""

    code = "unreachable"


class WaitTimeoutError(SteadyfitError):
    """The time to wait is over. The work goes on."""

    code = "timeout"
