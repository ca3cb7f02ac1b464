"""The Idempotency-Key header: a request that is sent again queues nothing more."""

import hashlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from steadyfit_app.context import Service, TheService
from steadyfit_app.limits import check_queue
from steadyfit_app.problems import Refusal
from steadyfit_store.tables import IdempotencyRow, ReleaseRow, new_id

_KEY = Header(
    min_length=1,
    max_length=255,
    pattern=r"^[ -~]+$",
    description="Any ASCII text. The same request with the same key gives the first one's resource again.",
)
# What can be deleted, by the start of the path. All else goes with its experiment.
_NOUNS = {"sweeps": "sweep", "presets": "sweep", "datasets": "data set"}


@dataclass(frozen=True)
class _IdempotencyKey:
    """A request's key, if it sent one, with the path and the queue that it is valid for."""

    path: str
    key: str | None
    wants_gpu: bool

    def queue_once(self, session: Session, body: BaseModel | None, add: Callable[[str], object]) -> str:
        """Return the id of an earlier request's resource, or else a new id, under which `add` has queued the work."""
        resource_id = new_id()
        if earlier := self.earlier(session, body, resource_id):
            return earlier
        add(resource_id)
        check_queue(session)
        return resource_id

    def is_used(self, session: Session) -> bool:
        """Return whether an earlier request has taken the key. If so, this one will queue nothing."""
        return self.key is not None and session.get(IdempotencyRow, (self.path, self.key)) is not None

    def earlier(self, session: Session, body: BaseModel | None, resource_id: str) -> str | None:
        """Return the resource's id of an earlier request with this key, or else take the key and return None.

        Call it in the transaction that queues the work, so that the key and the work commit together.
        """
        if self.key is None:
            return None
        digest = hashlib.sha256(
            f"{body.model_dump_json() if body else ''}{'gpu' * self.wants_gpu}".encode()
        ).hexdigest()
        try:
            with session.begin_nested():  # a concurrent request with the same key waits here for the first
                session.add(
                    IdempotencyRow(path=self.path, key=self.key, request_sha256=digest, resource_id=resource_id)
                )
        except IntegrityError:
            first = session.get_one(IdempotencyRow, (self.path, self.key))
            if first.request_sha256 != digest:
                detail = "This Idempotency-Key was used with another body or queue. Use a new key for a new request."
                raise Refusal(422, "idempotency_key_reused", detail) from None
            return first.resource_id
        return None


async def _from_request(
    request: Request, service: TheService, idempotency_key: Annotated[str | None, _KEY] = None
) -> AsyncIterator[_IdempotencyKey]:
    """Give the route its key. A 404 for a path and key that once succeeded means a deletion, and is made to say so."""
    key = _IdempotencyKey(request.url.path, idempotency_key, request.query_params.get("queue") == "gpu")
    try:
        yield key
    except Refusal as refusal:
        if key.key and refusal.code == "not_found" and (detail := await run_in_threadpool(_deleted, service, key)):
            raise Refusal(404, refusal.code, detail) from None
        raise


def _deleted(service: Service, key: _IdempotencyKey) -> str | None:
    """Say what became of the resource of the first request with this key, or return None if there was none."""
    if not key.path.isprintable():  # no such path was ever stored, and the database would refuse a NUL
        return None
    with service.store.database.reading() as session:
        if (first := session.get(IdempotencyRow, (key.path, key.key))) is None:
            return None
        used = f"This Idempotency-Key was first used on {first.created_at:%Y-%m-%d %H:%M} UTC"
        if session.scalar(select(ReleaseRow.id).filter_by(id=first.resource_id)):
            stays = f"The release stays: GET /v1/releases/{first.resource_id}."
            return f"{used}, for a release whose experiment has since been deleted. {stays}"
    noun = _NOUNS.get(key.path.split("/")[2], "experiment")
    remedy = f"Nothing was queued. To make the {noun} again, send it with a new key."
    return f"{used}, and that request's {noun} has since been deleted. {remedy}"


Idempotency = Annotated[_IdempotencyKey, Depends(_from_request, scope="function")]
