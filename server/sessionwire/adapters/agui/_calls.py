"""An agent's tool calls, their results and its interrupts, as tool parts."""

from collections.abc import Callable
from typing import Any

from ag_ui import core

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import Audience
from sessionwire.session.results import as_text
from sessionwire.session.stream import Stream

from .._upstream import SkippedKinds, audience_keys, parse_arguments, parts_of
from ._interrupts import Prompt, awaiting_part, finished_part, is_answered, is_denied
from ._messages import LAST_TEXT_ID

LONG_RESULT = 1000
"""In characters. A longer result may have to be cut, which takes a second op."""


class CallWriter:
    def __init__(
        self,
        reply: Stream,
        audience: Audience,
        skipped: SkippedKinds,
        on_new_part: Callable[[Object], None],
    ) -> None:
        self._reply, self._audience_keys, self._skipped = reply, audience_keys(audience), skipped
        self._on_new_part = on_new_part
        self._parts: dict[str, Object] = {}
        """The message's tool parts, by their own ids."""
        self._part_ids: dict[str, list[str]] = {}
        """The parts for each of the agent's call ids, which it may use again."""
        self._arguments: dict[str, list[str]] = {}
        """The fragments of the calls that are still being written."""
        self._results: dict[str, str] = {}
        """The part that each of the agent's tool messages is the result of."""
        self._chunked_call: str | None = None
        for part in parts_of(reply):
            if part["type"] == "tool":
                self._remember(dict(part))

    # As they stream

    async def start(self, event: core.ToolCallStartEvent) -> None:
        await self._open(event.tool_call_id, event.tool_call_name, event.parent_message_id)

    async def arguments(self, event: core.ToolCallArgsEvent) -> None:
        if event.tool_call_id in self._arguments:
            self._arguments[event.tool_call_id].append(event.delta)

    async def end(self, event: core.ToolCallEndEvent) -> None:
        await self._close(event.tool_call_id)

    async def chunk(self, event: core.ToolCallChunkEvent) -> None:
        """Chunks have no end of their own: a call is complete at its result, or the run's end."""
        id = self._chunked_call = event.tool_call_id or self._chunked_call
        if id not in self._arguments:
            if not (id and event.tool_call_name):
                raise SessionwireError(
                    "invalid", "A call's first TOOL_CALL_CHUNK needs toolCallId and toolCallName."
                )
            await self._open(id, event.tool_call_name, event.parent_message_id)
        self._arguments[id].append(event.delta or "")

    async def result(self, event: core.ToolCallResultEvent) -> None:
        await self._close(event.tool_call_id)
        if call := self._latest(event.tool_call_id):
            await self._put(await self._finished(call, event) | {"resultId": event.message_id})
            self._results[event.message_id] = call["id"]
        else:
            self._skipped.note("TOOL_CALL_RESULT without a call")

    async def outcome(self, event: core.ReasoningEncryptedValueEvent) -> None:
        """A result has no field for an error, so Pydantic AI sends this event next, unencrypted."""
        if event.entity_id in self._results:
            match parse_arguments(event.encrypted_value):
                case {"pydantic_ai": {"outcome": "failed" | "retried" | "interrupted"}}:
                    await self._put(_failed(self._parts[self._results[event.entity_id]]))

    async def close_all(self) -> None:
        for call_id in list(self._arguments):
            await self._close(call_id)

    async def _open(self, call_id: str, name: str, parent_id: str | None) -> None:
        self._arguments[call_id] = []
        call = self._latest(call_id)
        # A resumed run may announce its call again. A model may also repeat one that was denied.
        is_repeat = call and is_denied(call) and parent_id not in (None, call.get("parentId"))
        if not call or _has_result(call) or is_repeat:
            await self._put(self._new(call_id, name, parent_id or self._text_before()))

    def _text_before(self) -> str | None:
        """The id of the text that a call follows, unless a result lies between them."""
        id: str | None = self._reply.metadata.get(LAST_TEXT_ID)
        is_over = any(p.get("parentId") == id and _has_result(p) for p in self._parts.values())
        return None if is_over else id

    async def _close(self, call_id: str) -> None:
        if call_id in self._arguments and (call := self._latest(call_id)):
            text = "".join(self._arguments.pop(call_id))
            if text or "input" not in call:
                await self._put({**call, "input": _input(text)})

    # As a MESSAGES_SNAPSHOT lists them. `matched` has the parts found so far for each call id.

    async def from_snapshot(
        self, message: core.AssistantMessage, is_new: bool, matched: dict[str, list[str]]
    ) -> None:
        for call in message.tool_calls or ():
            found = matched.setdefault(call.id, [])
            if left := self._part_ids.get(call.id, [])[len(found) :]:
                part = {**self._parts[left[0]], "parentId": message.id}
            elif is_new:
                part = self._new(call.id, call.function.name, message.id)
            else:
                continue
            if not _has_result(part) and "respondedBy" not in part:
                part["input"] = _input(call.function.arguments)  # What an approval would run.
            found.append(await self._put(part))

    async def result_from_snapshot(
        self, message: core.ToolMessage, matched: dict[str, list[str]]
    ) -> None:
        found = matched.get(message.tool_call_id)
        if not (part_id := found[-1] if found else self._results.get(message.id)):
            return
        part = {**self._parts[part_id], "resultId": message.id}
        if not _has_result(part):
            part = await self._finished(part, message)
        if message.error:  # LangGraph's says only "error", and the content says what it was.
            part = _failed(part, None if message.error == "error" else message.error)
        await self._put(part)

    # Interrupts

    def answered(self) -> list[Object]:
        return list(filter(is_answered, self._parts.values()))

    async def finish_answered(self) -> None:
        for part in self.answered():
            await self._put(finished_part(part))

    async def ask(self, prompts: list[Prompt], approval: Audience, thread_id: str | None) -> None:
        for prompt in prompts:
            call = self._call_for(prompt, is_alone=len(prompts) == 1)
            part = awaiting_part(prompt, call, thread_id)
            if approval != "user":
                part |= {"approval": approval, **self._audience_keys}
            elif self._audience_keys and not call:  # Users get its message, not its input.
                part["input"] = prompt.interrupt.get("message")
            await self._put(part)

    def _call_for(self, prompt: Prompt, *, is_alone: bool) -> Object | None:
        if prompt.call_id:
            call = self._latest(prompt.call_id)
            return call if call and call["state"] != "awaiting" else None
        running = [part for part in self._parts.values() if part["state"] == "running"]
        return prompt.find_call(running, is_alone)

    async def _finished(
        self, call: Object, result: core.ToolCallResultEvent | core.ToolMessage
    ) -> Object:
        output = result.model_dump(mode="json", by_alias=True, include={"content"})["content"]
        if len(as_text(output)) > LONG_RESULT and not is_denied(call):
            await self._reply.tool_result(call["id"], output)  # It cuts what has no room.
            parts = parts_of(self._reply)
            output = next((p.get("output") for p in parts if p["id"] == call["id"]), None)
        return {**finished_part(call), "output": output}

    def _new(self, call_id: str, name: str, parent_id: str | None) -> Object:
        part = {"type": "tool", "name": name, "callId": call_id, "state": "running"}
        part |= self._audience_keys
        return {**part, "parentId": parent_id} if parent_id else part

    def _latest(self, call_id: str) -> Object | None:
        return self._parts[self._part_ids[call_id][-1]] if call_id in self._part_ids else None

    async def _put(self, part: Object) -> str:
        if "id" not in part:
            self._on_new_part(part)
        elif part == self._parts[part["id"]]:
            return str(part["id"])
        id = await self._reply.part(part)
        self._remember({**part, "id": id})
        return id

    def _remember(self, part: Object) -> None:
        if "callId" in part and part["id"] not in self._parts:
            self._part_ids.setdefault(part["callId"], []).append(part["id"])
        self._parts[part["id"]] = part


def _has_result(call: Object) -> bool:
    return "output" in call or call["state"] == "failed"


def _failed(call: Object, error: str | None = None) -> Object:
    if call["state"] != "done":
        return call
    rest = {key: value for key, value in call.items() if key != "output"}
    return {**rest, "state": "failed", "error": error or call.get("output")}


def _input(text: str) -> Any:
    input = parse_arguments(text)
    return text if input is None else input
