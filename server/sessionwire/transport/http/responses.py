"""Answers and errors as HTTP responses."""

import math

from msgspec.json import encode
from starlette.responses import Response

from sessionwire.protocol.errors import ErrorCode
from sessionwire.protocol.frames import Error

STATUSES: dict[ErrorCode, int] = {
    "invalid": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "gone": 410,
    "too_large": 413,
    "rate_limited": 429,
    "damaged": 500,
    "unavailable": 503,
}

# Without no-store, a proxy may cache a response to a request that only a cookie authenticated.
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def json_response(value: object, status: int = 200, retry_after: int | None = None) -> Response:
    response = Response(encode(value), status, HEADERS, "application/json")
    if retry_after is not None:
        response.headers["Retry-After"] = str(math.ceil(retry_after / 1000))
    return response


def error_response(error: Error, status: int | None = None) -> Response:
    status = status or next((s for code, s in STATUSES.items() if code == error.code), 400)
    response = json_response(error, status, error.retry_after)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
