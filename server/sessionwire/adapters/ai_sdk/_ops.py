"""Building ops from what a page has posted."""

import hashlib
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.ops import Object
from sessionwire.server import Call

from ._posted import decode


def idempotent_op(name: str, args: Object, *identity: object) -> Object:
    """An op that applies once for each `identity`."""
    digest = hashlib.sha256(encode([name, identity])).hexdigest()[:32]
    return {"id": f"ai:{digest}", "op": name, "args": args}


def decode_argument(call: Call, value: Raw, subject: str) -> Any:
    """A posted value, decoded only if an op has room for it."""
    if len(value) > call.limits.op_bytes:
        raise SessionwireError(
            "too_large", f"{subject} can have at most {call.limits.op_bytes} bytes."
        )
    return decode(value, object, subject)
