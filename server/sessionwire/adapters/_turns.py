"""A session's messages, cut into the turns that a model's API expects."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from sessionwire.protocol import Message, Part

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


def latest(history: Iterable[Message]) -> list[Message]:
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


def as_written(message: Message) -> Iterator[Part]:
    """The content as a text part, then the parts. Text that a staff part lies in is cut there."""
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
    for part in as_written(message):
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


def call_id(call: Part) -> str:
    """The id that the model gave a call. Unlike a part's, it may come again in the next turn."""
    return str(call.get("callId", call["id"]))


def arguments(call: Part) -> str:
    """Always an object, since servers refuse a whole history over one call that isn't."""
    given = call.get("input")
    return as_text(given if isinstance(given, dict) else {} if given is None else {"input": given})


def approval_of(call: Part) -> tuple[Any, str | None]:
    """A person's answer and their reason, also from a response like `{"approved", "reason"}`."""
    answer, reason = call.get("response"), call.get("reason")
    if isinstance(answer, dict) and "approved" in answer:
        answer, reason = answer["approved"], answer.get("reason", reason)
    return answer, reason if isinstance(reason, str) else None


def result(call: Part) -> str:
    """A call's result as text. APIs refuse a call without a result, even an unfinished call."""
    if call["state"] == "failed":
        return f"Error: {as_text(call.get('error', 'The tool failed.'))}"
    if call["state"] == "done" or "output" in call:
        return as_text(call.get("output"))
    approved, reason = approval_of(call)
    if approved is False or (call["state"] == "responded" and approved is not True):
        who = "Staff" if call.get("approval") == "staff" else "The user"
        reason = reason or (as_text(approved) if approved else None)
        return f"{who} denied this call: {reason}" if reason else f"{who} denied this call."
    return "The call did not finish, so it has no result."


def placeholder_text(file: Part) -> str:
    """The text that replaces a file that the model can't be given."""
    link = "" if is_inline(file) else f" at {file['url']}"
    return f"[Attached: {file.get('filename') or 'a file'} ({file['mediaType']}){link}]"


def media_type(file: Part) -> str:
    return file["mediaType"].partition(";")[0].strip().lower()


def is_inline(file: Part) -> bool:
    return file["url"][:5].lower() == "data:"


def base64_of(file: Part) -> str | None:
    header, _, data = file["url"].partition(",")
    return data if is_inline(file) and header.lower().endswith(";base64") else None


def is_http(file: Part) -> bool:
    return file["url"][:8].lower().startswith(("http://", "https://"))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
