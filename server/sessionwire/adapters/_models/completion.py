"""Writes one response of a model into a message, whichever API it came by."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sessionwire.protocol import Message, SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.staff import is_asked
from sessionwire.protocol.state import Audience
from sessionwire.protocol.values import without_nones
from sessionwire.session.backend import new_id
from sessionwire.session.stream import Stream

from .. import _turns
from .._upstream import SkippedKinds, audience_keys, log, parse_arguments, parts_of, upstream_error
from . import replay
from .think import ThinkSplitter
from .tools import ToolCall


@dataclass
class PartialCall:
    """A tool call that is still arriving."""

    call_id: str | None = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    is_complete: bool = True
    part_id: str = field(default_factory=new_id)


class Completion:
    def __init__(
        self, reply: Stream, audience: Audience, provider: str | None, *, has_tools: bool = False
    ) -> None:
        self.skipped = SkippedKinds("a chunk")
        self.calls: list[PartialCall] = []
        self.finish_reason: str | None = None
        """In the words of the chat-completions API."""
        self.calls_are_complete = False
        self._reply, self._audience, self._audience_keys = reply, audience, audience_keys(audience)
        self._round = {"round": new_id(), **replay.provider_keys(provider)}
        self._separator = _separator(reply.message) if self._audience_keys else ""
        self._tokens_before = reply.metadata.get("tokenCount", 0)
        self._has_tools = has_tools
        self._think = ThinkSplitter()
        self._text_length = 0

    async def write_text(self, text: str) -> None:
        await self._write(*self._think.split(text))

    async def flush(self) -> None:
        await self._write(*self._think.rest())

    async def end_text(self) -> int:
        """One block of text is over. Gives back its length."""
        await self.flush()
        length, self._text_length = self._text_length, 0
        return length

    async def _write(self, thought: str, text: str) -> None:
        if thought:
            await self.write_reasoning(thought)
        if text:
            text, self._separator = self._separator + text, ""
            self._text_length += len(text)
            await self._reply.append(text)

    async def write_reasoning(self, text: str) -> None:
        await self._reply.reason(text, audience=self._audience)

    def note_refusal(self) -> None:
        self._reply.metadata["refusal"] = True

    def count_tokens(self, tokens: int | None) -> None:
        """`tokens` is this response's total so far."""
        if tokens is not None:
            self._reply.metadata["tokenCount"] = self._tokens_before + tokens

    def end(self, reason: str, *, calls_are_complete: bool) -> None:
        # Some gateways follow the model's own reason with a "stop".
        if self.finish_reason is None or self.calls_are_complete:
            self.finish_reason, self.calls_are_complete = reason, calls_are_complete

    def uses_tools(self) -> bool:
        """Whether the request is known to offer any, or the message calls one."""
        parts = parts_of(self._reply)
        return self._has_tools or bool(self.calls) or any(part["type"] == "tool" for part in parts)

    async def finish(
        self, api: str, slots: list[Object], initial_state: Callable[[ToolCall], Object] | None
    ) -> list[ToolCall]:
        """Write the calls, and return those that `initial_state` leaves `running`."""
        if self.finish_reason is None:
            raise upstream_error("The model's stream ended without a finish_reason.")
        if self.finish_reason in ("error", "abort"):
            raise upstream_error(f"The model's stream ended with {quote(self.finish_reason)}.")
        self._reply.metadata["finishReason"] = self.finish_reason
        for part in replay.to_parts(api, slots):
            if refusal := await self._put(part):
                log.warning("The provider won't get its reasoning back: %s", refusal.message)
                break
        calls = [await self._write_call(partial, initial_state) for partial in self.calls]
        return [call for call in calls if call]

    async def _write_call(
        self, partial: PartialCall, initial_state: Callable[[ToolCall], Object] | None
    ) -> ToolCall | None:
        part: Object = {"id": partial.part_id, "type": "tool", "name": partial.name}
        part |= self._audience_keys
        if partial.call_id:
            part["callId"] = partial.call_id
        text = "".join(partial.arguments)
        is_complete = self.calls_are_complete and partial.is_complete
        input = parse_arguments(text) if is_complete or text.strip() else None
        call, state = ToolCall(partial.part_id, partial.name, input or {}), {"state": "running"}
        if input is None:
            state = failed("The arguments are not a JSON object.")
        elif not is_complete:
            state = failed(f"The call was cut off ({self.finish_reason}), so it was not run.")
        elif initial_state:
            state |= initial_state(call)
        if refusal := await self._put({**part, "input": text if input is None else input, **state}):
            state = failed(f"The arguments can't be stored: {refusal.message}")
            await self._reply.part({**part, **self._round, **state})
        return call if state["state"] == "running" else None

    async def _put(self, part: Object) -> SessionwireError | None:
        """Write the part. If the message can't hold it, return the refusal."""
        try:
            await self._reply.part({**part, **self._round})
        except SessionwireError as refusal:
            if refusal.code not in ("invalid", "too_large"):
                raise
            return refusal
        return None


def failed(why: str) -> Object:
    return {"state": "failed", "error": why}


def fields(value: Any) -> Object:
    """A dict as it is, or an object's attributes, with a Pydantic model's extra ones."""
    if isinstance(value, dict):
        return value
    known: Object = getattr(value, "__dict__", {})
    extra = getattr(value, "__pydantic_extra__", None)
    return known | extra if extra else known


def as_json(value: Any) -> Object:
    """A copy of an SDK's object or of a dict, with only the keys that the provider sent."""
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return without_nones(fields(value))


def _separator(message: Message | None) -> str:
    """Users don't see a call for staff, so the text after it needs a paragraph of its own."""
    parts = list(_turns.in_written_order(message)) if message else []
    shown = [part for part in parts if part.get("audience") != "staff" or is_asked(part)]
    if not shown or shown[-1] is parts[-1] or shown[-1]["type"] != "text":
        return ""
    return "\n\n" if shown[-1]["text"][-1:].strip() else ""
