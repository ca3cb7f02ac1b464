"""Strict reading of JSON request bodies: nothing is dropped silently, and every refusal gives its cause."""

import re
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from steadyfit.spec.reading import parse_json
from steadyfit_app.limits import check_depth
from steadyfit_app.problems import Refusal

_JSON_TYPE = re.compile(r"\s*application/([\w.-]+\+)?json\s*(;.*)?", re.IGNORECASE)


class _StrictRequest(Request):
    async def json(self) -> Any:
        try:
            value = parse_json(await self.body())
        except (ValueError, RecursionError) as error:
            raise Refusal(422, "invalid_json", f"The body is not valid JSON: {error}.") from None
        check_depth(value)
        return value


class JsonRoute(APIRoute):
    """The route class for routers whose bodies are all JSON. It checks the content type, and parses strictly."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_strictly(request: Request) -> Response:
            request = _StrictRequest(request.scope, request.receive)
            is_json = _JSON_TYPE.fullmatch(request.headers.get("content-type", ""))
            if self.body_field and not is_json and (self.body_field.field_info.is_required() or await request.body()):
                detail = "Send the body as JSON, with the header `Content-Type: application/json`."
                raise Refusal(422, "invalid_content_type", detail)
            return await handle(request)

        return handle_strictly
