"""A message's `earlierTools`: the tool calls that a person approved in its other versions."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.json import encode

from sessionwire.features.text import shorten
from sessionwire.protocol.frames import MAX_FRAME_BYTES
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import EarlierTool, Message
from sessionwire.settings import KIB

from .transaction import Transaction

MAX_BYTES = 32 * KIB
_VALUE_CHARACTERS = (2000, 200)
_ESSENTIAL = ("id", "type", "name", "state", "response", "respondedBy")


def of_line(tx: Transaction, version: int, line: Iterable[Message]) -> list[EarlierTool]:
    """Those in these messages, and in the other versions of each."""
    parts: list[Any] = []
    for message in line:
        parts += [tool["part"] for tool in message.get("earlierTools", ())]
        parts += filter(_is_approved, message.get("parts", ()))
    return fit(tx, [{"version": version, "part": part} for part in parts])


def for_staff(tx: Transaction, message: Message, versions: Iterable[Mapping[str, Any]]) -> Message:
    """The message with the calls as staff see them, from the records of its other versions."""
    tools = [tool for version in versions for tool in version.get("staffTools", version["tools"])]
    return {**message, "earlierTools": fit(tx, tools)} if tools else message


def fit(tx: Transaction, tools: list[EarlierTool]) -> list[EarlierTool]:
    """Shorten long values, then keep only what names each call, and only then drop the oldest."""
    settings = tx.settings
    beside_a_message = MAX_FRAME_BYTES - 3 * KIB - settings.max_message_bytes
    room = min(MAX_BYTES, settings.max_event_bytes // 8, beside_a_message)
    for characters in _VALUE_CHARACTERS:
        tools = [{**tool, "part": _shortened(tool["part"], characters)} for tool in tools]
        if len(encode(tools)) <= room:
            return tools
    kept: list[EarlierTool] = []
    for tool in reversed(tools):
        part = {key: value for key, value in tool["part"].items() if key in _ESSENTIAL}
        kept.append({"version": tool["version"], "part": part})
        if (room := room - len(encode(kept[-1])) - len(",")) < 0:
            kept.pop()
            break
    return kept[::-1]


def _is_approved(part: Any) -> bool:
    response = part.get("response")
    answer = response.get("approved") if type(response) is dict else response
    return part["type"] == "tool" and answer is True


def _shortened(part: Object, characters: int) -> Object:
    short = dict(part)
    for key, value in part.items():
        text = value if type(value) is str else encode(value).decode()
        if len(text) > characters:
            short[key] = {"approved": True} if key == "response" else shorten(text, characters)
    return short
