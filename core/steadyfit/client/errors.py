"""The error that only a client raises."""

from typing import TYPE_CHECKING

from steadyfit.base.errors import SteadyfitError

if TYPE_CHECKING:
    from steadyfit.client.answers import Answer


class WorkError(SteadyfitError):
    """The awaited work failed or was cancelled. `work` is its last state, and `code` is that of its `error`."""

    work: "Answer"
