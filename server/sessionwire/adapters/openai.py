"""Answers from any server that speaks OpenAI's chat-completions API."""

from collections.abc import Iterable, Iterator
from typing import Any

from sessionwire.protocol import Message
from sessionwire.protocol.ops import Object

from ._models.history import Answer, File, Files, Question, conversation, system_text
from ._models.loop import Api
from ._models.piping import pipe
from ._models.tools import Tool, ToolCall

__all__ = ["Tool", "ToolCall", "pipe", "run", "to_messages"]


def to_messages(
    history: Iterable[Message],
    *,
    system: str | None = None,
    provider: str | None = None,
    files: Files = "all",
) -> list[Any]:
    """The `messages` for a request. A message that is given twice counts in its last version.

    The history's system messages come first, after `system`. Questions in a row are joined, and so
    are answers. A missing turn or tool result gets a short line in its place.

    `files` is "all" for a user's images and inline PDFs, "images" for inline PNG, JPEG and WebP
    only, or "none". Other files are named in text. `provider` is the name that `pipe` was given.
    """
    history = list(history)
    instructions = "\n\n".join(filter(None, [system, system_text(history)]))
    messages = [{"role": "system", "content": instructions}] if instructions else []
    for entry in conversation(history, "chat", provider, files):
        messages += [_question(entry)] if isinstance(entry, Question) else _answer(entry)
    return messages


def _question(question: Question) -> Object:
    return {"role": "user", "content": question.text() or list(map(_content, question.pieces))}


def _content(piece: str | File) -> Object:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.media_type == "application/pdf":
        return {"type": "file", "file": {"filename": piece.name, "file_data": piece.url}}
    return {"type": "image_url", "image_url": {"url": piece.url}}


def _answer(answer: Answer) -> Iterator[Object]:
    texts = [value for kind, value, _ in answer.pieces if kind == "text"]
    message: Object = {"role": "assistant", "content": "\n\n".join(texts)}
    for kind, value, keys in answer.pieces:
        if kind == "item":
            message |= value
        elif kind == "call":
            function = {"name": value.name, "arguments": value.arguments}
            call = {"id": value.id, "type": "function", "function": function, **keys}
            message.setdefault("tool_calls", []).append(call)
    yield message
    for each in answer.calls():
        yield {"role": "tool", "tool_call_id": each.id, "content": each.result}


def _prompt(history: list[Message], system: str | None, provider: str, files: Files) -> Object:
    messages = to_messages(history, system=system, provider=provider, files=files)
    return {"messages": messages, "stream_options": {"include_usage": True}}


def _describe(tool: Tool) -> Object:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


run = Api(lambda client: client.chat.completions.create, _prompt, _describe, "none").run
