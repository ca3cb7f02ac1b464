"""Make a release's other files on request, in subprocesses, so that the API loads no torch.

An export is no job. It is a pure function of the stored release, which a partner must get with one GET, even while
every worker is busy or down.
"""

import asyncio
import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

import steadyfit
from steadyfit.base.errors import InputError
from steadyfit.exports.formats import ExportFormat
from steadyfit_app.context import Service
from steadyfit_app.problems import Refusal
from steadyfit_app.releases.conversions import Conversion, convert, to_onnx, to_scorecard
from steadyfit_app.releases.views import StoredModel
from steadyfit_app.subprocesses import SubprocessError, call_in_subprocess

log = logging.getLogger(__name__)

_CONVERSIONS: dict[ExportFormat, Conversion] = {"onnx": to_onnx, "csv": to_scorecard}
_THREADS = 2
_TIMEOUT_SECONDS = 540  # the client waits for 600


class Exporter:
    """Runs conversions, and limits how many subprocesses there are at once."""

    def __init__(self, service: Service) -> None:
        self._service = service
        # Threads of its own, so that a queue of exports holds up no other request.
        self._threads = ThreadPoolExecutor(_THREADS, "export")

    async def stored_export(self, model: StoredModel, format: ExportFormat) -> str:
        """Return the key of the model's file in this format. The first request makes it, beside the model's own."""
        key = f"{model.key}.{steadyfit.__version__}.{format}"  # a later version may export it better
        if not await run_in_threadpool(self._service.store.artifacts.exists, key):
            await asyncio.wrap_future(self._threads.submit(self._store, model, _CONVERSIONS[format], key))
        return key

    async def converted(self, model: StoredModel, conversion: Conversion) -> bytes:
        """Return what `conversion`, which must be picklable, makes of the model. Nothing is kept."""
        return await asyncio.wrap_future(self._threads.submit(self._convert, model, conversion))

    def _store(self, model: StoredModel, conversion: Conversion, key: str) -> None:
        artifacts = self._service.store.artifacts
        if not artifacts.exists(key):  # a request before this one in the queue may have made it
            artifacts.put(key, self._convert(model, conversion))

    def _convert(self, model: StoredModel, conversion: Conversion) -> bytes:
        """Raises a `Refusal` if the stored file is damaged, the release has no such file, or the subprocess fails."""
        content = self._service.store.artifacts.read(model.key)
        if hashlib.sha256(content).hexdigest() != model.sha256:  # no client could tell it from the export
            detail = "The release's stored file does not have its hash. Restore the artifacts from a backup."
            raise Refusal(409, "artifact_damaged", detail)
        try:
            outcome = call_in_subprocess(partial(convert, content, conversion), _TIMEOUT_SECONDS)
        except SubprocessError as error:
            log.error("Exporting %s failed: %s", model.key, error)
            detail = (
                "The file could not be made, perhaps for want of memory; the service's log has the cause. Try again, "
                "or download the release as safetensors."
            )
            raise Refusal(503, "export_failed", detail) from None
        if isinstance(outcome, InputError):
            raise Refusal(409, "not_exportable", str(outcome))
        return outcome


async def _exporter(request: Request) -> Exporter:
    exporter: Exporter = request.app.state.exporter
    return exporter


TheExporter = Annotated[Exporter, Depends(_exporter)]
