"""steadyfit's errors, as subclasses of those that scikit-learn and its users expect."""

from collections.abc import Iterator
from contextlib import contextmanager

from sklearn import exceptions

from steadyfit.base.errors import DataError, InputError


class DataValueError(DataError, ValueError):
    """The rows, the labels or a model's file cannot be used."""


class InputValueError(InputError, ValueError):
    """A parameter or a path cannot be used."""


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """The estimator has been neither fitted nor loaded."""


@contextmanager
def as_value_errors() -> Iterator[None]:
    """Turn the `DataError` of a reader that uploads share into a `DataValueError`, with an estimator's remedy."""
    try:
        yield
    except DataValueError:
        raise
    except DataError as error:
        remedy = (
            " Only an upload has `columns`. For an estimator, change the data itself: make such cells missing, or use "
            '`pd.to_numeric`, `astype("category")` or `drop` on the column.'
        )
        raise DataValueError(f"{error}{remedy * ('`columns`' in str(error))}") from None
