"""How staff put a message and its staff parts together."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from .state import Message, Part, State


def staff_parts_of(state: State, message_id: str) -> Sequence[Part]:
    staff = state.get("staff")
    return staff.get("parts", {}).get(message_id, ()) if staff else ()


def is_asked(part: Mapping[str, Any]) -> bool:
    """Whether it asks a person or has their answer. Users see that even of a staff part."""
    return part.get("state") in ("awaiting", "responded") or "respondedBy" in part


def with_staff_parts(message: Message, staff_parts: Sequence[Part]) -> Message:
    """The message with all of its parts in order. It shares its values with the arguments."""
    if not staff_parts:
        return message
    shown = {part["id"]: part for part in message.get("parts", ())}
    following: dict[str | None, list[Part]] = defaultdict(list)
    for part in map(Part.copy, staff_parts):
        after = part.pop("after", None)
        before = shown[after].get("text") if after in shown else message["content"]
        is_inside = type(before) is str and part.get("textOffset", len(before)) < len(before)
        if part["id"] in shown or not is_inside:
            part.pop("textOffset", None)
        if part["id"] in shown:
            shown[part["id"]] = shown[part["id"]] | part
        else:
            following[after if after in shown else None].append(part)
    parts = following[None]
    for id, part in shown.items():
        parts += (part, *following[id])
    return {**message, "parts": parts}
