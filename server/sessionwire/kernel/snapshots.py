"""A state as `snapshot` messages, each of which fits in a frame."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder, encode

from sessionwire.protocol.frames import MAX_FRAME_BYTES, Snapshot
from sessionwire.protocol.state import State

ROOM = MAX_FRAME_BYTES - 1024  # What is left for the steps inside a message.
WORST_CHARACTER_BYTES = len("\\u0000")
SMALL_BYTES = 1024
NULL = Raw(b"null")

# The state is encoded once. A value that is too large is split into views of those bytes.
_split = Decoder(dict[str, Raw] | list[Raw] | str | float | bool | None).decode


def snapshot(state: State) -> list[bytes]:
    messages, steps = [], bytearray()
    for step in _steps("set", [], [], Raw(encode(state))):
        if steps and len(steps) + len(step) > ROOM:
            messages.append(encode(Snapshot(state["id"], [Raw(bytes(steps[:-1]))])))
            steps.clear()
        steps += step
        steps += b","
    return [*messages, encode(Snapshot(state["id"], [Raw(bytes(steps[:-1]))]))]


def _steps(kind: str, target: list[Any], path: list[Any], raw: Raw) -> Iterator[bytes]:
    """Steps that put a value at `path`, starting with a `kind` step on `target`."""
    room = ROOM - len(encode((kind, path, "")))
    value = _split(raw) if len(raw) > room else None
    if not value or not isinstance(value, dict | list | str):
        yield encode((kind, target, raw))
    elif isinstance(value, str):
        yield encode((kind, target, ""))
        length = max(1, room // WORST_CHARACTER_BYTES)
        for start in range(0, len(value), length):
            yield encode(("add", path, value[start : start + length]))
    elif isinstance(value, list):
        first = _first_share(enumerate(value), room)
        yield encode((kind, target, list(first.values())))
        yield from _rest(path, {key: value[key] for key in first}, first)
        for index in range(len(first), len(value)):
            if len(item := value[index]) <= SMALL_BYTES:
                yield encode(("add", path, item))
            else:
                yield from _steps("add", path, [*path, index], item)
    else:
        first = _first_share(iter(value.items()), room)
        yield encode((kind, target, first))
        yield from _rest(path, value, first)


def _rest(path: list[Any], items: dict[Any, Raw], first: dict[Any, Raw]) -> Iterator[bytes]:
    for key, item in items.items():
        if first.get(key) is not item:
            place = [*path, key]
            if len(item) <= SMALL_BYTES:
                yield encode(("set", place, item))
            else:
                yield from _steps("set", place, place, item)


def _first_share(items: Iterator[tuple[Any, Raw]], room: int) -> dict[Any, Raw]:
    """As many items as fit, the smallest first, with null holding the places of the others.

    Every item that is left out costs a step that repeats its whole path.
    """
    first: dict[Any, Raw] = {}
    left_out, room_for_places = {}, room * 3 // 4
    for key, item in items:
        held = item if len(item) <= len(NULL) else NULL
        place = len(held) + 1 + (len(encode(key)) + 1 if type(key) is str else 0)
        if (room_for_places := room_for_places - place) < 0:
            break
        first[key], room = held, room - place
        if held is NULL:
            left_out[key] = item
    for key in sorted(left_out, key=lambda key: len(left_out[key])):
        if (room := room - len(left_out[key]) + len(NULL)) < 0:
            break
        first[key] = left_out[key]
    return first
