"""Limits on the size of a request, on the curves that it would store, and on how many jobs may wait."""

import math
from collections.abc import Iterable, Sequence

from fastapi import Request
from sqlalchemy.orm import Session
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from steadyfit.base.errors import FieldError, SpecError
from steadyfit.spec.experiment import Spec, reported_privacy
from steadyfit.spec.training import Training
from steadyfit_app.problems import Refusal, answer_with_problem
from steadyfit_store import jobs

JSON_BYTES = 2**20
JSON_DEPTH = 32
UPLOAD_BYTES = 8 * 2**30
UNPACKED_BYTES = 16 * 2**30
QUEUED_JOBS = 20_000
# Of one experiment or one sweep. An eigenvalue takes about 20 bytes in the database.
CURVE_POINTS = 5_000_000
EIGENVALUES = 100_000_000
_UPLOAD_PATHS = ("/v1/datasets", "/ui/parts/upload")


class BodyLimit:
    """Middleware that refuses a body over the limit. Starlette's own answers in plain text, and omits the limit."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, is_upload, received = Request(scope), scope["path"] in _UPLOAD_PATHS, 0
        limit = UPLOAD_BYTES if is_upload else JSON_BYTES
        remedy = (
            "Compress it, as Parquet or by savez_compressed, or send fewer rows" if is_upload else "Send a shorter one"
        )
        refusal = Refusal(413, "too_large", f"The body is larger than the limit of {limit:,} bytes. {remedy}.")

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise refusal
            return message

        if _declared_length(request) > limit:
            return await (await answer_with_problem(request, refusal))(scope, receive, send)
        return await self._app(scope, counted, send)


def _declared_length(request: Request) -> int:
    try:
        return int(request.headers.get("content-length", 0))
    except ValueError:  # the body is counted as it comes in any case
        return 0


def check_depth(value: object) -> None:
    """Refuse a JSON value that is nested deeper than `JSON_DEPTH`."""
    level = [value]
    for _ in range(JSON_DEPTH):
        members = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [member for each in members for member in each]
    if any(isinstance(each, dict | list) for each in level):
        raise Refusal(422, "invalid_json", f"The body is nested deeper than the limit of {JSON_DEPTH}. Flatten it.")


def count_points(training: Training) -> int:
    """Return how many curve points training gives: at epoch 0, the last, and the multiples of either period."""
    between, every = training.epochs - 1, training.measure_every
    restart = training.restarts.every if training.restarts else every
    return 2 + between // every + between // restart - between // math.lcm(every, restart)


def check_curves(specs: Sequence[Spec], within: tuple[str, ...] = ()) -> None:
    """Raise a `SpecError`, for the spec at the path `within`, if the curves of these resolved specs pass a limit."""
    points = sum(count_points(spec.training) for spec in specs)
    eigenvalues = sum(count_points(spec.training) * (spec.replicas.count - 1) for spec in specs)
    if points <= CURVE_POINTS and eigenvalues <= EIGENVALUES:
        return
    has_restarts = any(spec.training.restarts for spec in specs)
    remedy = f"Raise training.measure_every{' and training.restarts.every' * has_restarts}"
    if points > CURVE_POINTS:
        cause = f"This would store {points:,} curve points, and the limit is {CURVE_POINTS:,}."
    else:
        cause = (
            f"This would store {eigenvalues:,} eigenvalues, and the limit is {EIGENVALUES:,}: each of its {points:,} "
            "curve points has one fewer than there are replicas."
        )
        remedy += ", lower replicas.count"
    remedy += ", or split the sweep." if len(specs) > 1 else ", or train fewer epochs."
    raise SpecError([FieldError((*within, "training", "measure_every"), f"{cause} {remedy}")])


def check_queue(session: Session, coming: Iterable[Spec] = ()) -> None:
    """Refuse the request with a 429 if the queued jobs, with those that `coming` would add, pass the limit.

    Call it after queueing, in the same transaction, which a refusal then undoes. For many specs, call it before too.
    """
    if jobs.count_queued(session) + sum(1 + len(reported_privacy(spec)) for spec in coming) > QUEUED_JOBS:
        detail = (
            f"This would pass the limit of {QUEUED_JOBS:,} jobs waiting. Try again when some have run, or cancel some."
        )
        raise Refusal(429, "queue_full", detail, headers={"Retry-After": "60"})
