"""Turn the service's error responses (problem documents) into exceptions."""

from typing import Any

import httpx

from steadyfit.base.errors import (
    DataError,
    FieldError,
    InputError,
    RefusedError,
    SpecError,
    SteadyfitError,
    UnreachableError,
)

# The service, or a gateway before it, is there but cannot answer just now.
_UNAVAILABLE = (502, 503, 504)


class NotConnected(UnreachableError):
    """No connection was made, so nothing was sent."""


class Interrupted(UnreachableError):
    """The request may have been carried out, and sending it again may help."""


def with_code(error: SteadyfitError, code: str) -> SteadyfitError:
    """Set the error's `code`, and return the error."""
    error.code = code
    return error


def error_of(response: httpx.Response, url: str) -> SteadyfitError:
    """Return the exception for an unsuccessful response, with the service's code, message and field errors."""
    try:
        problem: dict[str, Any] = response.json()
        code, detail = problem["code"], problem["detail"]
        errors = [FieldError(tuple(each["loc"]), each["msg"]) for each in problem.get("errors", [])]
    except (ValueError, KeyError, TypeError):
        return foreign_answer(response, url)
    error: SteadyfitError
    if code == SpecError.code:
        return SpecError(errors or [FieldError((), detail)])
    if code == DataError.code:
        error = DataError(detail)
    elif response.status_code in (400, 413, 422):
        error = InputError(detail)
    elif response.status_code in (500, 507):
        error = SteadyfitError(detail)
    elif response.status_code in _UNAVAILABLE:
        error = UnreachableError(detail) if code == "storage_refused" else Interrupted(detail)
    elif response.status_code == 401:
        cause = detail.partition(" Send ")[0]
        error = RefusedError(f"{cause} Set STEADYFIT_TOKEN to one from `steadyfit token create`.")
    else:
        error = RefusedError(detail)
    error.errors = errors
    return with_code(error, code)


def foreign_answer(response: httpx.Response, url: str) -> SteadyfitError:
    """Return the exception for a response that came from a gateway or another program, and not from steadyfit."""
    status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
    if response.status_code == 413:
        return with_code(InputError(f"A gateway before {url} answered {status}. Have its limit raised."), "too_large")
    if response.status_code in _UNAVAILABLE:
        return Interrupted(f"A gateway before {url} answered {status}. Try again shortly.")
    return UnreachableError(f"The answer from {url} ({status}) is not steadyfit's. Check STEADYFIT_URL.")
