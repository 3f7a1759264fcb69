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

from sessionwire.protocol.values import MAX_NUMBER


def to_json(value: Any, depth: int, parents: tuple[int, ...] = ()) -> Any:
    """What JSON lacks becomes text, and so does what lies deeper than `depth` or holds itself."""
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
        return {_as_text(to_json(key, 1)): to_json(item, *inside) for key, item in plain.items()}
    return [to_json(item, *inside) for item in plain]


def size_of(value: Any) -> int:
    return len(msgspec.json.encode(value))


def cut(value: Any, room: int) -> Any:
    """The value if it fits in `room` bytes, or else its text's start and a line on the rest."""
    if size_of(value) <= room:
        return value
    text = _as_text(value)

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


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
