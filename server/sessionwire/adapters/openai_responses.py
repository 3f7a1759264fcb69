"""Answers from OpenAI's Responses API."""

from collections.abc import Iterable, Iterator
from typing import Any

from sessionwire.protocol import Message
from sessionwire.protocol.ops import Object

from ._models.history import Answer, File, Files, Question, conversation, system_text
from ._models.loop import Api
from ._models.piping import pipe
from ._models.tools import Tool, ToolCall

__all__ = ["Tool", "ToolCall", "pipe", "run", "to_input"]


def to_input(
    history: Iterable[Message], *, provider: str | None = None, files: Files = "all"
) -> list[Any]:
    """The `input` for a request. A message that is given twice counts in its last version.

    `provider` and `files` are as in `openai.to_messages`.
    """
    history = list(history)
    system = system_text(history)
    items: list[Object] = [{"role": "system", "content": system}] if system else []
    for entry in conversation(history, "responses", provider, files):
        if isinstance(entry, Question):
            content = entry.text() or list(map(_input_content, entry.pieces))
            items.append({"role": "user", "content": content})
        else:
            items += _output_items(entry)
    return items


def _input_content(piece: str | File) -> Object:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if piece.media_type == "application/pdf":
        return {"type": "input_file", "filename": piece.name, "file_data": piece.url}
    return {"type": "input_image", "image_url": piece.url, "detail": "auto"}


def _output_items(answer: Answer) -> Iterator[Object]:
    for kind, value, keys in answer.pieces:
        if kind == "item":
            yield value
        elif kind == "call":
            call = {"call_id": value.id, "name": value.name, "arguments": value.arguments}
            yield {"type": "function_call", **call, **keys}
        elif "id" in keys:
            content = [{"type": "output_text", "text": value, "annotations": []}]
            message = {"type": "message", "role": "assistant", "status": "completed"}
            yield {**message, "content": content, **keys}
        else:
            yield {"role": "assistant", "content": value, **keys}
    for each in answer.calls():
        yield {"type": "function_call_output", "call_id": each.id, "output": each.result}


def _prompt(history: list[Message], system: str | None, provider: str, files: Files) -> Object:
    return {"input": to_input(history, provider=provider, files=files), "instructions": system}


def _describe(tool: Tool) -> Object:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    # Strict, this API's default, would make the model fill in every optional parameter.
    return {"type": "function", **function, "strict": False}


run = Api(lambda client: client.responses.create, _prompt, _describe, "none").run
