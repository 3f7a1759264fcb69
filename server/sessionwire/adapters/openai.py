"""Chat-completions streams into a session, and a session's history back out."""

from collections.abc import AsyncIterable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from sessionwire.protocol import Message, Part
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.staff import is_asked
from sessionwire.protocol.state import Audience, message_text
from sessionwire.session.stream import Stream

from . import _turns
from ._upstream import SkippedKinds, closing, marks_for, parse_arguments, upstream_error

__all__ = ["ToolCall", "pipe", "to_messages"]

_REASONING = ("reasoning_content", "reasoning", "reasoning_text")
_KNOWN = {"role", "content", "refusal", "tool_calls", "reasoning_details", *_REASONING}
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class ToolCall:
    """A call for the app to run. Finish it with `reply.tool_result(call.id, ...)`."""

    id: str
    name: str
    input: dict[str, Any]


async def pipe(
    chunks: AsyncIterable[Any], reply: Stream, *, audience: Audience = "user"
) -> list[ToolCall]:
    """Write a completion's chunks, as objects or dicts, and give back its tool calls.

    `audience` is that of the reasoning and the calls.
    Raises if the stream breaks off, which fails the message. The stream is closed in any case.
    """
    async with closing(chunks):
        completion = _Completion(reply, audience)
        async for chunk in chunks:
            await completion.take(_fields(chunk))
    return await completion.finish()


def to_messages(history: Iterable[Message]) -> list[Any]:
    """The `messages` for a request. A message that is given twice counts in its last version."""
    return [entry for message in _turns.latest(history) for entry in _entries(message)]


@dataclass
class _PartialCall:
    """A tool call whose fragments are still arriving."""

    id: str | None = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _Completion:
    def __init__(self, reply: Stream, audience: Audience) -> None:
        self._reply, self._audience, self._marks = reply, audience, marks_for(audience)
        self._separator = _separator(reply.message) if self._marks else ""
        self._skipped = SkippedKinds("a chunk")
        self._tokens_before = reply.metadata.get("tokenCount", 0)
        self._finish_reason: str | None = None
        self._drafts: list[_PartialCall] = []
        self._draft_at: dict[int | None, _PartialCall] = {}
        self._kind_at: dict[int | None, str] = {}

    async def take(self, chunk: Object) -> None:
        if error := chunk.get("error"):
            raise upstream_error(f"The model failed: {quote(_fields(error).get('message', error))}")
        choices, usage = chunk.get("choices"), chunk.get("usage")
        if choices is None and usage is None:
            self._skipped.note(chunk.get("object") or chunk.get("type"))
        if usage and (tokens := _fields(usage).get("completion_tokens")) is not None:
            # Some servers send a running total with every chunk.
            self._reply.metadata["tokenCount"] = self._tokens_before + tokens
        for choice in map(_fields, choices or ()):
            if not choice.get("index"):
                await self._take_delta(_fields(choice.get("delta")))
                self._finish_reason = choice.get("finish_reason") or self._finish_reason

    async def _take_delta(self, delta: Object) -> None:
        for name in _REASONING:
            if thought := delta.get(name):
                await self._reply.reason(thought, audience=self._audience)
                break  # Some servers send the same text under two names.
        if content := delta.get("content"):
            if isinstance(content, str):
                await self._say(content)
            else:
                await self._take_blocks(content)
        if refusal := delta.get("refusal"):
            self._reply.metadata["refusal"] = True
            await self._say(refusal)
        for fragment in delta.get("tool_calls") or ():
            self._take_fragment(_fields(fragment))
        for name in delta.keys() - _KNOWN:
            if delta[name]:
                self._skipped.note(name)

    async def _say(self, text: str) -> None:
        separator, self._separator = self._separator, ""
        await self._reply.append(separator + text)

    async def _take_blocks(self, blocks: Iterable[Any]) -> None:
        """Mistral's reasoning models send their content as a list."""
        for block in map(_fields, blocks):
            if block.get("type") == "text":
                await self._say(block["text"])
            elif block.get("type") == "thinking":
                for thought in map(_fields, block["thinking"]):
                    await self._reply.reason(thought.get("text", ""), audience=self._audience)
            else:
                self._skipped.note(block.get("type"))

    def _take_fragment(self, fragment: Object) -> None:
        index, id = fragment.get("index"), fragment.get("id")
        function = _fields(fragment.get("function"))
        # Only a call's first fragment says its type.
        kind = self._kind_at[index] = fragment.get("type") or self._kind_at.get(index, "function")
        if not function and kind != "function":
            self._skipped.note(kind)
            return
        draft = self._draft_at.get(index)
        # Some servers give every call the same index, or none.
        is_another = draft and id and draft.id not in (None, id)
        if draft is None or (is_another and function.get("name") and draft.name):
            draft = self._draft_at[index] = _PartialCall()
            self._drafts.append(draft)
        draft.id = draft.id or id or None
        draft.name = draft.name or function.get("name") or ""
        draft.arguments.append(_turns.as_text(function.get("arguments") or ""))

    async def finish(self) -> list[ToolCall]:
        if self._finish_reason is None:
            raise upstream_error("The model's stream ended without a finish_reason.")
        if self._finish_reason in ("error", "abort"):
            raise upstream_error(f"The model's stream ended with {quote(self._finish_reason)}.")
        self._reply.metadata["finishReason"] = self._finish_reason
        calls = []
        for draft in self._drafts:
            text = "".join(draft.arguments)
            part: Object = {"type": "tool", "name": draft.name, **self._marks}
            if draft.id:
                part["callId"] = draft.id
            cut_short = not text and self._finish_reason == "length"
            if cut_short or (input := parse_arguments(text)) is None:
                error = "The arguments are not a JSON object."
                await self._reply.part({**part, "input": text, "state": "failed", "error": error})
            else:
                id = await self._reply.part({**part, "input": input, "state": "running"})
                calls.append(ToolCall(id, draft.name, input))
        return calls


def _separator(message: Message | None) -> str:
    """Users don't see a call for staff, so the text after it needs a paragraph of its own."""
    parts = list(_turns.as_written(message)) if message else []
    shown = [part for part in parts if part.get("audience") != "staff" or is_asked(part)]
    if not shown or shown[-1] is parts[-1] or shown[-1]["type"] != "text":
        return ""
    return "\n\n" if shown[-1]["text"][-1:].strip() else ""


def _fields(value: Any) -> Object:
    """A dict, or an object's attributes. Pydantic keeps those that it didn't expect apart."""
    if isinstance(value, dict):
        return value
    fields: Object = getattr(value, "__dict__", {})
    extra = getattr(value, "__pydantic_extra__", None)
    return fields | extra if extra else fields


def _entries(message: Message) -> Iterator[Object]:
    if message["type"] in ("user", "system"):
        text = message_text(message)
        files = [_file(part) for part in message.get("parts", ()) if part["type"] == "file"]
        if files and message["type"] == "user":
            yield {"role": "user", "content": [_text(text), *files] if text else files}
        elif text:
            yield {"role": message["type"], "content": text}
        return
    for turn in _turns.turns(message):
        entry: Object = {"role": "assistant", "content": turn.text}
        yield {**entry, "tool_calls": list(map(_call, turn.calls))} if turn.calls else entry
        for call in turn.calls:
            id = _turns.call_id(call)
            yield {"role": "tool", "tool_call_id": id, "content": _turns.result(call)}


def _call(call: Part) -> Object:
    function = {"name": call["name"], "arguments": _turns.arguments(call)}
    return {"id": _turns.call_id(call), "type": "function", "function": function}


def _file(file: Part) -> Object:
    media_type, inline = _turns.media_type(file), _turns.is_inline(file)
    if media_type in _IMAGES and (inline or _turns.is_http(file)):
        return {"type": "image_url", "image_url": {"url": file["url"]}}
    if media_type == "application/pdf" and inline:
        name = file.get("filename") or "file.pdf"
        return {"type": "file", "file": {"filename": name, "file_data": file["url"]}}
    return _text(_turns.placeholder_text(file))


def _text(text: str) -> Object:
    return {"type": "text", "text": text}
