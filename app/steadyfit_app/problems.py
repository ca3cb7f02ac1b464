"""Every error leaves as an RFC 9457 problem document with a stable `code`."""

import logging
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response, params
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from steadyfit.base.errors import DataError, FieldError, SpecError
from steadyfit.base.frozen import FrozenModel
from steadyfit.base.messages import printable
from steadyfit_store.artifacts import MissingArtifactError, StorageRefusedError, StorageUnavailableError, is_disk_full
from steadyfit_store.database import OUTAGE, is_database_full
from steadyfit_store.deletion import InUseError
from steadyfit_store.filters import SearchError
from steadyfit_store.jobs import ExperimentGone
from steadyfit_store.ledger import LedgerError
from steadyfit_store.schema import SchemaError
from steadyfit_store.uploads import NameTakenError

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
_MEANINGS = {
    401: "A valid token is needed.",
    403: "This token, or this page, may not do that.",
    404: "There is no such resource.",
    409: "The resource's state does not allow this.",
    410: "The release has been withdrawn.",
    413: "The body is too large.",
    422: "The request is not valid.",
    429: "Too much work is waiting.",
    503: "The database, or the storage of the files, cannot be used just now.",
    507: "There is no room to store it.",
}


class FieldProblem(FrozenModel):
    """What is wrong with one field."""

    loc: list[str | int]
    """The path to the field in the body, or `query`, `path` or `header` and then the parameter's name."""
    msg: str
    """The cause and the remedy."""


class Problem(FrozenModel):
    """An error, as RFC 9457 describes it."""

    type: str = "about:blank"
    """Always `about:blank`: tell problems apart by `code`."""
    title: str
    """The name of the HTTP status."""
    status: int
    """The HTTP status."""
    code: str
    """A stable name for the kind of error, for programs."""
    detail: str
    """The cause and the remedy, for people."""
    errors: list[FieldProblem]
    """Each field at fault; empty if the error is not about fields."""


class Refusal(HTTPException):
    """Raise this from a route to answer with a problem document."""

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        errors: Sequence[FieldError] = (),
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(status, detail, headers)
        self.code, self.errors = code, errors


def problem_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the descriptions of these error statuses, for a route's `responses` in the OpenAPI document."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": _MEANINGS[status], "content": content} for status in statuses}


def answer_errors_with_problems(app: FastAPI) -> None:
    """Make the application answer every error with a problem document, and describe that in OpenAPI."""
    known = (HTTPException, RequestValidationError, SpecError, DataError, MissingArtifactError, LedgerError)
    of_the_store = (
        InUseError,
        NameTakenError,
        ExperimentGone,
        SchemaError,
        SearchError,
        StorageUnavailableError,
        StorageRefusedError,
    )
    for kind in (*known, *of_the_store, *OUTAGE, Exception):
        app.add_exception_handler(kind, answer_with_problem)
    app.add_exception_handler(OSError, _answer_a_full_disk)
    describe = app.openapi

    def describe_with_problems() -> dict[str, Any]:
        # FastAPI lists a model only if some route answers with it as application/json.
        document, schema = describe(), Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= {**schema.pop("$defs"), "Problem": schema}
        return document

    app.openapi = describe_with_problems  # type: ignore[method-assign]


async def answer_with_problem(request: Request, error: Exception) -> Response:
    """Return the problem document for any error."""
    refusal = _as_refusal(request, error)
    problem = Problem(
        title=HTTPStatus(refusal.status_code).phrase,
        status=refusal.status_code,
        code=refusal.code,
        detail=printable(refusal.detail),
        errors=[
            FieldProblem(loc=[printable(p) if isinstance(p, str) else p for p in e.loc], msg=printable(e.msg))
            for e in refusal.errors
        ],
    )
    headers = error.headers if isinstance(error, HTTPException) else None
    return Response(problem.model_dump_json(), problem.status, headers, MEDIA_TYPE)


async def _answer_a_full_disk(request: Request, error: Exception) -> Response:
    if not is_disk_full(error):
        raise error  # to be logged, and answered as any other surprise
    return await answer_with_problem(request, error)


def _as_refusal(request: Request, error: Exception) -> Refusal:
    """Return the status, the code and the message that an error is answered with."""
    match error:
        case Refusal():
            return error
        case HTTPException(__cause__=cause) if is_disk_full(cause):  # FastAPI takes it for a body that is malformed
            detail = "The service's temporary folder has no room for the upload. Make room, or set TMPDIR to another."
            return Refusal(507, "disk_full", detail)
        case HTTPException(status_code=status):
            detail = f"{str(error.detail).rstrip('.')}. /docs describes every route."
            return Refusal(status, HTTPStatus(status).name.lower(), detail)
        case SpecError():
            return Refusal(422, error.code, str(error), error.errors)
        case SearchError():
            return Refusal(422, error.code, str(error), [FieldError(("query", error.parameter), str(error))])
        case RequestValidationError():
            return _invalid_request(request, error)
        case DataError():
            return Refusal(422, error.code, str(error), [FieldError(("file",), str(error))])
        case ExperimentGone():
            return Refusal(404, "not_found", "The experiment has just been deleted.")
        case LedgerError() | InUseError() | NameTakenError():
            return Refusal(409, error.code, str(error))
        case MissingArtifactError():
            return Refusal(404, error.code, str(error))
        case SchemaError():
            return Refusal(503, error.code, str(error))
        case StorageUnavailableError():
            log.warning("%s", error)
            return Refusal(503, error.code, "The storage of the files is not answering. Try again shortly.")
        case StorageRefusedError():
            log.error("%s", error)
            return Refusal(503, error.code, "The storage of the files refuses the service. Run `steadyfit doctor`.")
        case OSError() if is_disk_full(error):
            log.warning("%s", error)
            return Refusal(507, "disk_full", "The storage of the files is full. Make room, then send it again.")
        case _ if is_database_full(error):
            log.warning("The database's disk is full")
            return Refusal(507, "disk_full", "The database's disk is full. Make room on it, then send this again.")
        case _ if isinstance(error, OUTAGE):
            log.warning("The database is not answering: %s", error.orig)
            return Refusal(503, "database_unavailable", "The database is not answering. Try again shortly.")
        case _:
            return Refusal(500, "internal_error", "The service failed unexpectedly. Its log has the cause.")


def _invalid_request(request: Request, failure: RequestValidationError) -> Refusal:
    """Return a 422 with each fault's `loc` and `msg`, but not its input, which may be NaN or a lone surrogate."""
    errors = [
        FieldError(tuple(error["loc"][1:] if error["loc"][0] == "body" else error["loc"]), error["msg"])
        for error in failure.errors()
    ]
    in_body = all(error["loc"][0] == "body" for error in failure.errors())
    detail = "\n".join(map(str, errors))
    if not in_body:
        return Refusal(422, "invalid_request", detail, errors)
    if isinstance(request.scope["route"].body_field.field_info, params.Form):
        remedy = "Send a multipart form with the file attached, as in `curl -F name=NAME -F file=@PATH`."
        return Refusal(422, "invalid_request", f"{detail}\n{remedy}", errors)
    return Refusal(422, SpecError.code, detail, errors)
