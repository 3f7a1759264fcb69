"""A session's messages, cut into the turns that a model's API expects."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sessionwire.protocol import Message, Part

from ._parts import call_id, placeholder_text

CONTENT = ""
"""Stands for a message's content among the ids of its parts, which are never empty."""

REPLAY = "replay"
"""The type of the staff parts that hold what a provider wants back with a response."""


@dataclass
class Turn:
    """What the assistant said, and the tools that it then called."""

    text: str = ""
    calls: list[Part] = field(default_factory=list)
    replay: list[Part] = field(default_factory=list)


def deduplicated(history: Iterable[Message]) -> list[Message]:
    """One of each message: at its first position, in its last version."""
    messages = list({message["id"]: message for message in history}.values())
    # After a crash, a new message goes on with copies of the calls that a person had answered.
    later: set[tuple[str | None, str]] = set()
    for position, message in reversed(list(enumerate(messages))):
        question, parts = message.get("replyTo"), message.get("parts", [])
        if message["status"] == "interrupted":
            own = [part for part in parts if (question, part["id"]) not in later]
            messages[position] = message.copy()
            messages[position]["parts"] = own
        later.update((question, part["id"]) for part in parts if part["type"] == "tool")
    return messages


def in_written_order(message: Message) -> Iterator[Part]:
    """The content as a text part, then the parts. Text is split where a staff part came in."""
    content = message["content"]
    text = content if isinstance(content, str) else content.get("summary") or ""
    last: Part = {"id": CONTENT, "type": "text", "text": text}
    start = 0
    for part in message.get("parts", ()):
        if part.get("audience") == "staff" and "textOffset" in part and "text" in last:
            if piece := last["text"][start : part["textOffset"]]:
                yield {**last, "text": piece}
            start = max(start, part["textOffset"])
            yield part
        else:
            yield {**last, "text": last["text"][start:]} if start else last
            last, start = part, 0
    yield {**last, "text": last["text"][start:]} if start else last


def turns(message: Message) -> Iterator[Turn]:
    turn = Turn()
    for part in in_written_order(message):
        if part["type"] == REPLAY or (part["type"] == "tool" and not part.get("interruptOnly")):
            # A call's `round` names the response that made it. Only a later one reuses an id.
            first = next(iter(turn.replay or turn.calls), part)
            is_reused = "round" not in part and call_id(part) in map(call_id, turn.calls)
            if is_reused or first.get("round") != part.get("round"):
                yield turn
                turn = Turn()
            (turn.replay if part["type"] == REPLAY else turn.calls).append(part)
        elif part["type"] in ("text", "reasoning", "file"):
            if turn.calls or turn.replay:
                yield turn
                turn = Turn()
            if part["type"] == "text":
                turn.text += part["text"]
            elif part["type"] == "file":
                turn.text += f"\n{placeholder_text(part)}\n"
    if turn.text or turn.calls or turn.replay:
        yield turn
