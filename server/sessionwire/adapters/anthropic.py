"""Answers from Anthropic's Messages API."""

from collections.abc import Iterable
from typing import Any

import orjson

from sessionwire.protocol import Message
from sessionwire.protocol.ops import Object

from ._models.history import (
    UNFINISHED,
    Answer,
    Call,
    File,
    Files,
    Question,
    conversation,
    system_text,
)
from ._models.loop import Api
from ._models.piping import pipe
from ._models.tools import Tool, ToolCall

__all__ = ["Tool", "ToolCall", "pipe", "run", "to_messages", "to_system"]


def to_messages(
    history: Iterable[Message], *, provider: str | None = None, files: Files = "all"
) -> list[Any]:
    """The `messages` for a request. The history's system messages are left to `to_system`.

    `provider` and `files` are as in `openai.to_messages`.
    """
    messages: list[Object] = []
    for entry in conversation(history, "messages", provider, files):
        if isinstance(entry, Question):
            _drop_unfinished_server_calls(messages)
            messages.append({"role": "user", "content": list(map(_block, entry.pieces))})
            continue
        messages.append({"role": "assistant", "content": _answer_blocks(entry)})
        if calls := entry.calls():
            messages.append({"role": "user", "content": list(map(_result, calls))})
    return messages


def to_system(history: Iterable[Message]) -> str:
    """The `system` for a request: the history's system messages, joined."""
    return system_text(history)


def _block(piece: str | File) -> Object:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    inline = {"type": "base64", "media_type": piece.media_type, "data": piece.base64}
    source = {"type": "url", "url": piece.url} if piece.base64 is None else inline
    kind = "document" if piece.media_type == "application/pdf" else "image"
    return {"type": kind, "source": source}


def _answer_blocks(answer: Answer) -> list[Object]:
    blocks: list[Object] = []
    for kind, value, _ in answer.pieces:
        if kind == "call":
            input = orjson.loads(value.arguments)
            blocks.append({"type": "tool_use", "id": value.id, "name": value.name, "input": input})
        else:
            blocks.append(_block(value) if kind == "text" else value)
    # A turn has to start with its thinking, even if an operator's words were joined to its front.
    start = next((at for at, block in enumerate(blocks) if block["type"] != "text"), 0)
    end = start
    while end < len(blocks) and blocks[end]["type"] in ("thinking", "redacted_thinking"):
        end += 1
    return [*blocks[start:end], *blocks[:start], *blocks[end:]]


def _drop_unfinished_server_calls(messages: list[Object]) -> None:
    """Once a question follows, the API refuses a call of its own tools that has no result."""
    finished = {block.get("tool_use_id") for message in messages for block in message["content"]}
    for message in messages:
        message["content"] = [
            block
            for block in message["content"]
            if not block["type"].endswith("_tool_use") or block["id"] in finished
        ] or [_block(UNFINISHED)]


def _result(call: Call) -> Object:
    result = {"type": "tool_result", "tool_use_id": call.id, "content": call.result}
    return {**result, "is_error": True} if call.is_error else result


def _prompt(history: list[Message], system: Any, provider: str, files: Files) -> Object:
    """`system` is text, or a list of blocks, which can have a `cache_control`."""
    pieces = [*(system if isinstance(system, list) else [system]), to_system(history)]
    blocks = [_block(piece) if isinstance(piece, str) else piece for piece in pieces if piece]
    messages = to_messages(history, provider=provider, files=files)
    return {"messages": messages, "system": blocks or None}


def _describe(tool: Tool) -> Object:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


run = Api(lambda client: client.messages.create, _prompt, _describe, {"type": "none"}).run
