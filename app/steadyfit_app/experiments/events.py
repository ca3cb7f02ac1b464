"""Follow experiments for event streams. All the streams of a process share one poll of the database."""

import asyncio
import contextvars
from collections.abc import AsyncGenerator, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select
from sqlalchemy.orm import selectinload

from steadyfit_app.context import Service
from steadyfit_app.experiments.views import Experiment, show_experiments
from steadyfit_store.changes import fingerprints
from steadyfit_store.database import OUTAGE
from steadyfit_store.jobs import ACTIVE
from steadyfit_store.tables import ExperimentRow

_SECONDS_BETWEEN_POLLS = 0.2


@dataclass(eq=False)
class _Stream:
    """What the poll knows of one stream, and leaves for it. A slow client so gets only the latest state."""

    experiment_id: str
    latest: Experiment | None
    """None once the experiment is deleted."""
    fingerprint: Hashable = ()
    """That of `latest`. At first it matches none, so the next poll reads the experiment."""
    is_due: asyncio.Event = field(default_factory=asyncio.Event)


class Watcher:
    """Polls the experiments that streams follow, for as long as any does, and wakes those whose experiment changed."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._streams: set[_Stream] = set()
        self._polling: asyncio.Task[None] | None = None

    async def follow(self, experiment: Experiment) -> AsyncGenerator[Experiment, None]:
        """Yield the experiment and then each change, until it has ended or is deleted, or the service closes."""
        yield experiment
        stream = _Stream(experiment.id, experiment)
        self._streams.add(stream)
        try:
            while experiment.status in ACTIVE and not self._service.closing.is_set():
                polling = self._keep_polling()
                await stream.is_due.wait()
                stream.is_due.clear()
                if polling.done():
                    polling.result()  # a fault of the poll is one of each request that relied on it
                if stream.latest is None:
                    return
                if stream.latest != experiment:
                    experiment = stream.latest
                    yield experiment
        finally:
            self._streams.remove(stream)

    def _keep_polling(self) -> asyncio.Task[None]:
        if self._polling is None or self._polling.done():
            # In a context of its own, or its log lines would name the first stream's experiment.
            self._polling = asyncio.create_task(self._poll(), context=contextvars.Context())
        return self._polling

    async def _poll(self) -> None:
        try:
            while self._streams and not self._service.closing.is_set():
                await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
                with suppress(*OUTAGE):
                    for stream, fingerprint, latest in await run_in_threadpool(self._read, list(self._streams)):
                        stream.fingerprint, stream.latest = fingerprint, latest
                        stream.is_due.set()
        finally:
            for stream in self._streams:
                stream.is_due.set()

    def _read(self, streams: Sequence[_Stream]) -> list[tuple[_Stream, Hashable, Experiment | None]]:
        """Return the streams whose experiment may have changed, each with its new fingerprint and state."""
        with self._service.store.database.reading() as session:
            now = fingerprints(session, {stream.experiment_id for stream in streams})
            due = [stream for stream in streams if now.get(stream.experiment_id) != stream.fingerprint]
            if not due:
                return []
            query = select(ExperimentRow).where(ExperimentRow.id.in_({stream.experiment_id for stream in due}))
            rows = session.scalars(query.options(selectinload(ExperimentRow.jobs))).all()
            shown = {each.id: each for each in show_experiments(session, rows)}
        return [(stream, now.get(stream.experiment_id), shown.get(stream.experiment_id)) for stream in due]


async def _watcher(request: Request) -> Watcher:
    watcher: Watcher = request.app.state.watcher
    return watcher


TheWatcher = Annotated[Watcher, Depends(_watcher)]
