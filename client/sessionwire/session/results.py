"""Whatever a tool returns, as a JSON value that a message can hold."""

from base64 import b64encode
from bisect import bisect_right
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time
from enum import Enum
from typing import Any

import msgspec

from sessionwire.protocol.frames import Limits
from sessionwire.protocol.ops import Object
from sessionwire.protocol.values import MAX_NUMBER

from .message_writer import ENVELOPE_BYTES

SMALL_BYTES = 128
"""A result up to this size is never cut, since the notice of the cut would be as long."""


def to_json(value: Any, depth: int, parents: tuple[int, ...] = ()) -> Any:
    """Types that JSON lacks become text, as do cycles and values nested past `depth`."""
    if value is None or isinstance(value, bool):
        return value
    if id(value) in parents:
        return "[circular]"
    plain = _unwrapped(value)
    if isinstance(plain, int | float):
        return plain if -MAX_NUMBER <= plain <= MAX_NUMBER else str(plain)
    if isinstance(plain, str) or not isinstance(plain, Collection) or depth <= 0:
        return None if plain is None else well_formed(str(plain))
    inside = (depth - 1, (*parents, id(value)))
    if isinstance(plain, Mapping):
        return {as_text(to_json(key, 1)): to_json(item, *inside) for key, item in plain.items()}
    return [to_json(item, *inside) for item in plain]


def size_of(value: Any) -> int:
    return len(msgspec.json.encode(value))


def room_for(part: Object, stored: object, limits: Limits) -> int:
    """The bytes that a result may take in `part`, if its message has `stored` already.

    The message's last eighth is kept for the rest of the answer, and for short results.
    """
    free = limits.message_bytes - size_of(stored)
    in_message = max(free - limits.message_bytes // 8, free // 16)
    return min(in_message, limits.op_bytes - ENVELOPE_BYTES - size_of(part))


def fitted(values: Object, room: int) -> Object:
    """The values, cut so that together they take `room` bytes. The earlier ones come first."""
    kept = {}
    for key, value in values.items():
        kept[key] = _cut(value, max(room, SMALL_BYTES))
        room -= size_of(kept[key])
    return kept


def _cut(value: Any, room: int) -> Any:
    """The value if it fits in `room` bytes, or else the start of its text and a notice."""
    if size_of(value) <= room:
        return value
    text = as_text(value)

    def start(length: int) -> str:
        return f"{text[:length]}\n[Cut off: only the first {length} of {len(text)} characters fit.]"

    lengths = range(1, min(len(text), room))
    return start(bisect_right(lengths, room, key=lambda length: size_of(start(length))))


def _unwrapped(value: Any) -> Any:
    if type(value) in (str, int, float, list, dict):
        return value
    if isinstance(value, type):
        return str(value)
    if isinstance(value, Enum):
        return _unwrapped(value.value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return b64encode(value).decode()
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}".removesuffix(": ")
    if isinstance(value, set | frozenset):
        with suppress(TypeError):
            return sorted(value)
    if hasattr(value, "model_dump"):
        try:
            return value.model_dump(mode="json", by_alias=True, round_trip=True)
        except (ValueError, RuntimeError):  # A field holds something that Pydantic can't write.
            return value.model_dump(by_alias=True)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):  # Such as a database's row.
        return {key: value[key] for key in value.keys()}  # noqa: SIM118
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return value.tolist()
    return float(value) if isinstance(value, float) else value


def well_formed(text: str) -> str:
    """With pairs of surrogates joined and lone ones replaced, since JSON can't carry them."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
