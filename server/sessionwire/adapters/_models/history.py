"""A session's messages as a conversation that every provider accepts.

It has one system text, starts with a question, and alternates between questions and answers.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, get_args

from sessionwire.protocol import Message, Part
from sessionwire.protocol.state import message_text

from .. import _parts, _turns
from . import replay
from .replay import Piece
from .tools import MAX_NAME_LENGTH, NOT_IN_A_NAME

Files = Literal["all", "images", "none"]
"""Which files a model is given. `images` are those that any model with vision takes."""

BEGINNING = "[The conversation so far follows.]"
UNFINISHED = "[The answer ended here.]"
CONTINUE = "[Go on with your answer.]"
PENDING = "The call is waiting for a response, and may still run. Don't repeat it."
_COMMON_IMAGES = ("image/png", "image/jpeg", "image/webp")


@dataclass
class File:
    media_type: str
    name: str
    url: str
    base64: str | None


@dataclass
class Call:
    id: str
    name: str
    arguments: str
    result: str
    is_error: bool


@dataclass
class Question:
    pieces: list[str | File]

    def text(self) -> str | None:
        """All of it, unless it has a file."""
        texts = [piece for piece in self.pieces if isinstance(piece, str)]
        return "\n\n".join(texts) if len(texts) == len(self.pieces) else None


@dataclass
class Answer:
    pieces: list[Piece] = field(default_factory=list)
    is_paused: bool = False

    def calls(self) -> list[Call]:
        return [value for kind, value, _ in self.pieces if kind == "call"]


def system_text(history: Iterable[Message]) -> str:
    """Many models take a system message only at the start."""
    messages = _turns.deduplicated(history)
    texts = [message_text(each) for each in messages if each["type"] == "system"]
    return "\n\n".join(filter(str.strip, texts))


def conversation(
    history: Iterable[Message], api: str, provider: str | None, files: Files
) -> list[Question | Answer]:
    if files not in get_args(Files):
        raise ValueError(f'files must be "all", "images" or "none", not {files!r}')
    messages = list(history)
    is_open = bool(messages) and messages[-1]["status"] == "streaming"
    if is_open:  # Others may have written since the answer began, and it still comes last.
        messages = [each for each in messages if each["id"] != messages[-1]["id"]] + messages[-1:]
    entries: list[Question | Answer] = []
    for entry in _entries(_with_calls_restored(messages), api, provider, files):
        last = entries[-1] if entries else None
        if isinstance(last, Question) and isinstance(entry, Question):
            last.pieces += entry.pieces
        elif isinstance(last, Answer) and isinstance(entry, Answer) and not last.calls():
            last.pieces, last.is_paused = last.pieces + entry.pieces, entry.is_paused
        else:
            if isinstance(last, Answer) and isinstance(entry, Question) and last.calls():
                entries.append(Answer([Piece("text", UNFINISHED, {})]))
            entries.append(entry)
    last = entries[-1] if entries else None
    if is_open and isinstance(last, Answer) and not (last.calls() or last.is_paused):
        entries.append(Question([CONTINUE]))
    if any(isinstance(each, Question) for each in entries) and isinstance(entries[0], Answer):
        entries.insert(0, Question([BEGINNING]))
    return entries


def _with_calls_restored(history: list[Message]) -> list[Message]:
    """Each message once. A call that a crash moved to a new message is back in its round."""
    messages = list({message["id"]: message for message in history}.values())
    cut_off: dict[tuple[str | None, str], tuple[list[Part], int]] = {}
    for position, message in enumerate(messages):
        parts: list[Part] = []
        for part in message.get("parts", ()):
            key = (message.get("replyTo"), part["id"])
            if key in cut_off:
                first, index = cut_off[key]
                first[index] = part
                while first[-1]["type"] != "tool":  # The new message says it again.
                    first.pop()
                continue
            if message["status"] == "interrupted" and part["type"] == "tool":
                cut_off[key] = (parts, len(parts))
            parts.append(part)
        messages[position] = {**message, "parts": parts}
    return messages


def _entries(
    messages: list[Message], api: str, provider: str | None, files: Files
) -> Iterator[Question | Answer]:
    call_ids: set[str] = set()
    for message, allowed in zip(messages, _allowed_files(messages, files), strict=True):
        if message["type"] == "user":
            text = message_text(message)
            attached = [_file(part, allowed) for part in message["parts"] if part["type"] == "file"]
            if pieces := [text, *attached] if text.strip() else attached:
                yield Question(pieces)
        elif message["type"] != "system":
            for turn in _turns.turns(message):
                slots = replay.slots_of(turn, api, provider)
                answer = Answer(is_paused=any("paused" in each.get("with", ()) for each in slots))
                for kind, value, keys in replay.pieces_of(turn, slots):
                    if kind == "call":
                        id = _call_id(message, value, api, provider, call_ids)
                        value = _call(message, value, id)
                    answer.pieces.append(Piece(kind, value, keys))
                if answer.is_paused or any(kind != "item" for kind, _, _ in answer.pieces):
                    yield answer


def _allowed_files(messages: list[Message], files: Files) -> list[Files]:
    """Which files to send of each message.

    An answer that failed with nothing written may have been refused over a file. So that later
    requests pass, they leave out its question's files, and earlier ones but common images.
    """
    allowed: list[Files] = []
    is_refused = False
    for message in reversed(messages):
        allowed.append("none" if is_refused else files)
        if message["type"] == "user":
            is_refused = False
        elif message["status"] == "failed" and not (message["content"] or message["parts"]):
            is_refused, files = True, "images" if files == "all" else files
    return allowed[::-1]


def _file(part: Part, allowed: Files) -> File | str:
    media_type = _parts.media_type(part).replace("image/jpg", "image/jpeg")
    data = _parts.base64_of(part)
    is_base64 = data is not None
    is_image = media_type in (*_COMMON_IMAGES, "image/gif")
    if is_base64 and media_type in _COMMON_IMAGES:
        is_given = allowed != "none"
    elif is_base64:
        is_given = allowed == "all" and (is_image or media_type == "application/pdf")
    else:
        is_given = allowed == "all" and is_image and _parts.is_http(part)
    if not is_given:
        return _parts.placeholder_text(part)
    url = f"data:{media_type};base64,{data}" if is_base64 else part["url"]
    return File(media_type, part.get("filename") or "file.pdf", url, data)


def _call(message: Message, part: Part, id: str) -> Call:
    name = NOT_IN_A_NAME.sub("_", part["name"])[:MAX_NAME_LENGTH] or "unnamed"
    is_approved = part["state"] == "responded" and _parts.approval_of(part)[0] is True
    # A model that thinks the call was lost repeats it, and then both may be approved.
    is_pending = message["status"] == "waiting" and (part["state"] == "awaiting" or is_approved)
    result = PENDING if is_pending and "output" not in part else _parts.result(part)
    return Call(id, name, _parts.arguments(part), result, part["state"] == "failed")


def _call_id(message: Message, part: Part, api: str, provider: str | None, used: set[str]) -> str:
    """A provider gets its own ids back. Any other becomes nine letters and digits, for Mistral."""
    id = _parts.call_id(part)
    is_own = "callId" in part and id != "null" and replay.is_from(part, provider)
    own_pattern = "[a-zA-Z0-9_-]+" if api == "messages" else ".+"
    pattern = own_pattern if is_own else "[a-zA-Z0-9]{9}"
    if id in used or not re.fullmatch(pattern, id):
        id = sha256(f"{message['id']} {part['id']}".encode()).hexdigest()[:9]
    used.add(id)
    return id
