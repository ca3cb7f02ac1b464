"""Send requests to one service, and turn its responses into answers or errors."""

import os
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote
from uuid import uuid4

import httpx

from steadyfit.base.errors import InputError, RefusedError, UnreachableError
from steadyfit.client.answers import Answer, Answers, Kind
from steadyfit.client.bodies import as_json, without_none
from steadyfit.client.problems import Interrupted, NotConnected, error_of, foreign_answer
from steadyfit.client.retries import with_retries

DEFAULT_URL = "http://127.0.0.1:8000"
ANSWER_SECONDS = 120.0
_CONNECT_SECONDS = 5.0
_PAGE = 1000


class Connection:
    """An HTTP session with one service. `url` and `token` default to STEADYFIT_URL and STEADYFIT_TOKEN."""

    def __init__(self, url: str | None, token: str | None) -> None:
        address = _address(url or os.environ.get("STEADYFIT_URL") or DEFAULT_URL)
        self.url = str(address).rstrip("/")
        token = (os.environ.get("STEADYFIT_TOKEN", "") if token is None else token).strip()
        if not re.fullmatch(r"[!-~]*", token):
            raise InputError("The token has characters that no token has. Copy it again into STEADYFIT_TOKEN.")
        # Plain HTTP is spared the time that it takes to load certificates.
        verify = address.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # With a transport of its own httpx uses none of the environment's proxies, which would see token and data.
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            transport=httpx.HTTPTransport(verify=verify),
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, kind: Kind | None = None, **params: Any) -> Answer:
        """Send a GET, with retries. Query parameters that are None are left out."""
        return with_retries(lambda: self.request_once("GET", path, kind, params=without_none(**params)))

    def items(self, path: str, kind: Kind | None = None, max_items: int | None = None, **params: Any) -> Answers:
        """Return the items of a paginated list: all of them, or the first `max_items`."""
        found, cursor = Answers(), None
        while max_items is None or len(found) < max_items:
            limit = _PAGE if max_items is None else min(max_items - len(found), _PAGE)
            page = self.get(path, limit=limit, cursor=cursor, **params)
            if "items" not in page:
                raise UnreachableError(f"The answer from {self.url} is not steadyfit's. Check STEADYFIT_URL.")
            for item in page["items"]:
                item._kind = kind
            found += page["items"]
            if (cursor := page.get("next")) is None:
                break
        return found

    def send(self, method: str, path: str, kind: Kind | None = None, body: object = None, **params: Any) -> Answer:
        """Send a write, with retries. Every try has the same Idempotency-Key, so nothing is queued twice."""
        headers = {"Idempotency-Key": str(uuid4())} | ({} if body is None else {"Content-Type": "application/json"})
        content = None if body is None else as_json(body)
        with _outcome_unknown():
            return with_retries(
                lambda: self.request_once(
                    method, path, kind, params=without_none(**params), content=content, headers=headers
                )
            )

    def send_form(self, path: str, kind: Kind, fields: Mapping[str, str], files: Mapping[str, Any]) -> Answer:
        """Upload files, with no retry and no timeout: the service may take long to read them."""
        with _outcome_unknown():
            return self.request_once("POST", path, kind, seconds=None, data=fields, files=files)

    def request_once(self, method: str, path: str, kind: Kind | None = None, **options: Any) -> Answer:
        """Send one request with no retry, and return its JSON. `options` go to `stream`."""
        with self.stream(method, path, **options) as response:
            response.read()
        try:
            return Answer({} if response.status_code == 204 else response.json(), kind)
        except (ValueError, TypeError):
            raise foreign_answer(response, self.url) from None

    @contextmanager
    def stream(
        self, method: str, path: str, seconds: float | None = ANSWER_SECONDS, **options: Any
    ) -> Iterator[httpx.Response]:
        """Yield a successful response whose body is not yet read. `seconds` is the longest silence to wait through.

        Raises `NotConnected` if nothing was sent, `Interrupted` if the exchange broke off, or the service's own error.
        """
        timeout = httpx.Timeout(seconds, connect=min(seconds or _CONNECT_SECONDS, _CONNECT_SECONDS))
        try:
            request = self._http.build_request(method, path, timeout=timeout, **options)
        except (UnicodeError, httpx.InvalidURL):
            raise InputError("An argument is too long, or is not valid Unicode. Check it.") from None
        try:
            with closing(self._http.send(request, stream=True)) as response:
                if not response.is_success:
                    response.read()
                    raise error_of(response, self.url)
                yield response
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise NotConnected(
                f"No steadyfit service answers at {self.url} ({_cause(error)}). Start one with `steadyfit serve`, or "
                "set STEADYFIT_URL."
            ) from None
        except httpx.RequestError as error:
            raise Interrupted(f"The service at {self.url} stopped answering ({_cause(error)}).") from None


def path_of(kind: Kind | str, name: str | Mapping[str, Any], *rest: str) -> str:
    """Return the URL path of one resource, given its id, its name or an answer about it, with `rest` appended."""
    text = name if isinstance(name, str) else name["name" if kind in ("datasets", "presets") else "id"]
    if text in ("", ".", "..") or "/" in text:  # however they are quoted, these would lead to another route
        raise RefusedError(f"None of the {kind} is called {text!r}.")
    return "/".join(["/v1", kind, quote(text, safe="", errors="backslashreplace"), *rest])


@contextmanager
def _outcome_unknown() -> Iterator[None]:
    """Add to an `Interrupted` error that the write may have been carried out."""
    try:
        yield
    except Interrupted as error:
        error.args = (f"{error} It may have carried out the request: look before you repeat it.",)
        raise


def _address(url: str) -> httpx.URL:
    """Parse the service's URL. Raises `InputError` unless it is HTTP or HTTPS, with no password or query."""
    try:
        address = httpx.URL(url.strip())
        host = re.fullmatch(rb"[\w.:-]+", address.raw_host.decode().encode("idna"))
        is_usable = address.scheme in ("http", "https") and host and 0 <= (address.port or 0) < 2**16
        if is_usable and not (address.userinfo or address.query or address.fragment):
            return address
    except (httpx.InvalidURL, UnicodeError):
        pass
    # The URL is not repeated: it may hold a password.
    raise InputError(f"Give the service's address (STEADYFIT_URL) in the form {DEFAULT_URL}, without a password.")


def _cause(error: Exception) -> str:
    return re.sub(r"^\[Errno -?\d+\] ", "", str(error)).rstrip(".") or type(error).__name__
