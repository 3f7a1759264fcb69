"""The HTTP API for short-lived programs. It uses no proxy and follows no redirect.

This is on `http.client` and signs its own token, because `sessionwire run` pays for every import
before each command. PyJWT, urllib3 or httpx would each add half as much again, or more.
"""

import base64
import hmac
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ipaddress import ip_address
from socket import socket
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from . import _stored_secret
from ._environment import variable

DEFAULT_URL = "http://127.0.0.1:8000"
_CONNECTIONS: dict[str, type[HTTPConnection]] = {
    "http": HTTPConnection,
    "ws": HTTPConnection,
    "https": HTTPSConnection,
    "wss": HTTPSConnection,
}
_TOKEN_SECONDS = 3600
_CHUNK_BYTES = 2**16


class RequestFailed(Exception):
    """`code` is the server's error code, or `unavailable` if there was no proper answer."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def session_path(session: str, rest: str = "") -> str:
    if not session or "/" in session:  # Even when escaped, it would reach another route.
        raise RequestFailed("invalid", "A session's id is made of A-Z a-z 0-9 . _ : @ ~ -")
    return f"/v1/sessions/{quote(session, errors='replace').replace('.', '%2E')}{rest}"


def with_query(path: str, **arguments: object) -> str:
    given = {name: value for name, value in arguments.items() if value is not None}
    return f"{path}?{urlencode(given, errors='replace')}"


def without_secrets(url: str) -> str:
    """The URL as errors and logs may show it."""
    scheme, host, path, *_ = urlsplit(url)
    return f"{scheme}://{host.rpartition('@')[2]}{path}"


class Api:
    """`url` and `token` default to `SESSIONWIRE_` variables. `role` is for a token minted here."""

    def __init__(self, url: str | None, token: str | None, role: str, timeout: float) -> None:
        self._url = (url or "").strip() or variable("URL") or DEFAULT_URL
        self._token = (token or "").strip() or variable("TOKEN")
        self._secret = variable("SECRET")
        self._role = role
        self._timeout = timeout

    @property
    def address(self) -> str:
        return without_secrets(self._url)

    def call(self, method: str, path: str, body: object = None, *, keys: str = "") -> Any:
        content = None if body is None else json.dumps(body).encode()
        with self.open(method, path, content) as response:
            return self.read_json(response, keys=keys)

    @contextmanager
    def open(
        self,
        method: str,
        path: str,
        content: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[HTTPResponse]:
        """A successful response, with its body still unread."""
        connection, prefix = self._connection()
        sent = {"Content-Type": "application/json", **(headers or {})}
        with closing(connection):
            with self._network_errors():
                connection.connect()
                sent |= self._authorization(connection.sock)
                # A server that refuses an upload may hang up early, after saying why.
                with suppress(ConnectionError):
                    connection.request(method, prefix + path, content, sent)
                response = connection.getresponse()
            with response:
                if response.status >= 300:
                    raise self._refusal(response)
                yield response

    def read_json(self, response: HTTPResponse, *, keys: str = "") -> Any:
        """An answer that lacks one of the space-separated `keys` is from some other server."""
        if response.status == 204 and not keys:
            return None
        self.expect_type(response, "application/json")
        try:
            value = json.loads(b"".join(self.chunks(response)))
        except (ValueError, RecursionError):
            raise self.unexpected_answer(response) from None
        if not all(type(value) is dict and key in value for key in keys.split()):
            raise self.unexpected_answer(response)
        return value

    def expect_type(self, response: HTTPResponse, media_type: str) -> None:
        if response.headers.get_content_type() != media_type:
            raise self.unexpected_answer(response)

    def chunks(self, response: HTTPResponse) -> Iterator[bytes]:
        with self._network_errors():
            while chunk := response.read(_CHUNK_BYTES):
                yield chunk
            if response.length:
                raise ConnectionError("the answer was cut short")

    def lines(self, response: HTTPResponse) -> Iterator[bytes]:
        """Complete lines only, as they arrive."""
        with self._network_errors():
            while (line := response.readline()).endswith(b"\n"):
                yield line

    def _connection(self) -> tuple[HTTPConnection, str]:
        with suppress(ValueError, HTTPException):
            parts = urlsplit(self._url)
            if (kind := _CONNECTIONS.get(parts.scheme)) and parts.hostname:
                port = kind.default_port if parts.port is None else parts.port
                prefix = quote(parts.path.rstrip("/"), safe="/%:@")
                return kind(parts.hostname, port, timeout=self._timeout), prefix
        raise RequestFailed(
            "invalid", f"The URL needs http or https and a host, as in {DEFAULT_URL}"
        )

    def _authorization(self, connected: socket) -> dict[str, str]:
        secret = self._secret
        if not (self._token or secret) and _is_local(connected):
            with suppress(_stored_secret.StoredSecretError):  # An open server does without it.
                secret = _stored_secret.read()
        token = self._token or (secret and _mint(secret, self._role))
        if not (token.isascii() and token.isprintable()):  # http.client's error would show it.
            raise RequestFailed("invalid", "The token has a character that no token has.")
        return {"Authorization": f"Bearer {token}"} if token else {}

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or str(error)[:200]
            raise RequestFailed("unavailable", f"Can't reach {self.address}: {reason}") from None

    def _refusal(self, response: HTTPResponse) -> RequestFailed:
        if response.status < 400:
            return RequestFailed(
                "invalid", f"{self.address} redirects. Give the server's own URL instead."
            )
        match self.read_json(response):
            case {"code": "unauthorized"} if not (self._token or self._secret):
                return RequestFailed("unauthorized", _why_no_token())
            case {"code": str(code), "message": str(message)}:
                return RequestFailed(code, message)
        return self.unexpected_answer(response)

    def unexpected_answer(self, response: HTTPResponse) -> RequestFailed:
        return RequestFailed(
            "unavailable",
            f"The answer from {self.address} (HTTP {response.status}) is not sessionwire's.",
        )


def _is_local(connected: socket) -> bool:
    """Judged by the socket's addresses, since a host name can resolve to any machine."""
    peer = connected.getpeername()[0]
    return bool(peer == connected.getsockname()[0]) or ip_address(peer).is_loopback


def _why_no_token() -> str:
    advice = "The server needs a token: set SESSIONWIRE_TOKEN or SESSIONWIRE_SECRET."
    try:
        _stored_secret.read()
    except _stored_secret.StoredSecretError as error:
        return f"{advice} {error}"
    return advice


def _mint(secret: str, role: str) -> str:
    """An HS256 token."""

    def encode(part: bytes) -> bytes:
        return base64.urlsafe_b64encode(part).rstrip(b"=")

    now = int(time.time())
    claims = {"sub": "cli", "role": role, "sessions": ["*"], "iat": now}
    parts = {"alg": "HS256", "typ": "JWT"}, claims | {"exp": now + _TOKEN_SECONDS}
    signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encode(hmac.digest(os.fsencode(secret), signed, "sha256"))).decode()
