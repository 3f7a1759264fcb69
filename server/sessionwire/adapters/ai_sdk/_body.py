"""The `body` that a page gives `useChat`. It is kept in the question's metadata."""

from collections.abc import Sequence

import msgspec

from sessionwire.protocol import Message
from sessionwire.protocol.ops import Object

BODY_KEY = "requestBody"


def body(history: Sequence[Message]) -> Object:
    """The `body` of the last question in a handler's history, or `{}`. The user chose all of it.

    An edit or a regeneration replaces it, and the asker's approval or tool output adds to it.
    """
    question = next((m for m in reversed(history) if m["type"] == "user"), None)
    text = question.get("metadata", {}).get(BODY_KEY, "") if question else ""
    try:
        return msgspec.json.decode(text, type=Object)
    except (msgspec.DecodeError, TypeError, RecursionError):  # Any client can write that key.
        return {}


def as_metadata(fields: Object) -> Object:
    """As JSON text, since a merge into metadata would drop nulls and keep the keys from before."""
    return {BODY_KEY: msgspec.json.encode(fields).decode() if fields else None}
