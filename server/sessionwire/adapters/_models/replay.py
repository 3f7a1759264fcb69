"""What a provider wants back with a response, such as signed reasoning, kept in staff parts.

It is a list of *slots*, in the response's order. One is `{"item": …}`, which goes back as it came,
`{"call": part id, "with": …}` or `{"text": length, "with": …}`. The message has the calls and the
text, and `with` holds the further keys that the provider gave them.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import orjson

from sessionwire.protocol import Part
from sessionwire.protocol.ops import Object
from sessionwire.session.results import as_text

from .._turns import REPLAY, Turn

PART_LENGTH = 32_000
"""Long reasoning is spread over parts, each of which has to fit in an op."""


class Piece(NamedTuple):
    kind: Literal["item", "text", "call"]
    value: Any
    keys: Object
    """The further keys that the provider gave it."""


def provider_keys(provider: str | None) -> Object:
    """Users may see a call, and must not learn its provider's address from it."""
    return {"provider": sha256(provider.encode()).hexdigest()[:8]} if provider else {}


def is_from(part: Part, provider: str | None) -> bool:
    return not provider or part.get("provider") == provider_keys(provider)["provider"]


def to_parts(api: str, slots: list[Object]) -> Iterator[Object]:
    if any("item" in slot or slot.get("with") for slot in slots):
        text = as_text(slots)
        for start in range(0, len(text), PART_LENGTH):
            json = text[start : start + PART_LENGTH]
            yield {"type": REPLAY, "audience": "staff", "api": api, "json": json}


def slots_of(turn: Turn, api: str, provider: str | None) -> list[Object]:
    # A part that names no provider was written by an app that has only one.
    own = [part for part in turn.replay if "provider" not in part or is_from(part, provider)]
    text = "".join(str(part.get("json")) for part in own if part.get("api") == api)
    try:
        slots: list[Object] = orjson.loads(text or "[]")
    except orjson.JSONDecodeError:  # The message had no room for all of it.
        return []
    return slots


def pieces_of(turn: Turn, slots: list[Object]) -> Iterator[Piece]:
    """The turn's text and calls among the provider's items, in the response's order."""
    calls, text = {call["id"]: call for call in turn.calls}, turn.text
    lengths = [slot["text"] for slot in slots if "text" in slot]
    is_edited = sum(lengths) != len(text)
    for slot in slots:
        if "item" in slot:
            yield Piece("item", slot["item"], {})
        elif "text" in slot or not lengths:
            length = len(text) if is_edited else slot.get("text", 0)
            head, text = text[:length], text[length:]
            if head.strip():
                yield Piece("text", head, slot.get("with", {}) if "text" in slot else {})
        if call := calls.pop(slot.get("call", ""), None):
            yield Piece("call", call, slot.get("with", {}))
    if text.strip():
        yield Piece("text", text, {})
    for call in calls.values():
        yield Piece("call", call, {})
