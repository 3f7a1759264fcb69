"""An AG-UI event stream, written into a message, and the agent's state, kept in a component."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from typing import Any

from ag_ui import core
from jsonpatch import JsonPatchException, apply_patch
from jsonpointer import JsonPointerException
from pydantic import TypeAdapter, ValidationError

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.state import Audience
from sessionwire.protocol.values import same
from sessionwire.session.session import Session
from sessionwire.session.stream import Stream

from .._upstream import SkippedKinds, closing, marks_for, parse_arguments, upstream_error
from ._interrupts import finished_part, interrupt_part, is_answered

_EVENT: TypeAdapter[core.Event] = TypeAdapter(core.Event)
_IGNORED_EVENTS = {
    "TEXT_MESSAGE_END",
    "REASONING_START",
    "REASONING_MESSAGE_START",
    "REASONING_MESSAGE_END",
    "REASONING_END",
    "STEP_STARTED",
    "STEP_FINISHED",
    "SUBAGENT_STARTED",
    "SUBAGENT_FINISHED",
}

COMPONENT = "agent"


async def pipe(
    events: AsyncIterable[Any],
    reply: Stream,
    session: Session,
    *,
    component: str = COMPONENT,
    audience: Audience = "user",
    approval: Audience = "user",
) -> None:
    """Write a run's events, as objects or dicts, into `reply`, and its state into a component.

    `audience` is that of the reasoning and the calls, and `approval` who may answer interrupts.
    Raises if the run fails or breaks off, which fails the message. The stream is always closed.
    """
    async with closing(events):
        writer = _Writer(reply, session, component, audience, approval)
        async for event in events:
            await writer.take(event)
    if not writer.finished:
        raise upstream_error("The agent's stream ended without RUN_FINISHED.")


class _Writer:
    def __init__(
        self,
        reply: Stream,
        session: Session,
        component: str,
        audience: Audience,
        approval: Audience,
    ) -> None:
        self.finished = False
        self._reply, self._audience, self._marks = reply, audience, marks_for(audience)
        self._approval = approval
        self._component = session.component(component)
        self._skipped = SkippedKinds("an AG-UI event")
        self._parts: dict[str, Object] = {}
        """The message's tool parts, by their own ids."""
        self._part_ids: dict[str, str] = {}
        """The latest part for each of the agent's call ids."""
        self._arguments: dict[str, list[str]] = {}
        """The fragments of the calls that are still being written."""
        self._results: dict[str, str] = {}
        """The part that each of the agent's tool messages is the result of."""
        self._chunked_call: str | None = None
        self._text_id: str | None = None
        self._last_written: dict[Audience, tuple[str, str | None]] = {}
        """The type and the id of what each audience's text would be joined to."""
        self._other_roles_ids: set[str | None] = set()
        self._handlers: dict[str, Callable[[Any], Awaitable[None]]] = {
            "RUN_STARTED": self._run_started,
            "RUN_FINISHED": self._run_finished,
            "RUN_ERROR": self._run_error,
            "TEXT_MESSAGE_START": self._text_start,
            "TEXT_MESSAGE_CONTENT": self._text,
            "TEXT_MESSAGE_CHUNK": self._text_chunk,
            "REASONING_MESSAGE_CONTENT": self._reasoning,
            "REASONING_MESSAGE_CHUNK": self._reasoning,
            "TOOL_CALL_START": self._call_start,
            "TOOL_CALL_ARGS": self._call_arguments,
            "TOOL_CALL_END": self._call_end,
            "TOOL_CALL_CHUNK": self._call_chunk,
            "TOOL_CALL_RESULT": self._call_result,
            "REASONING_ENCRYPTED_VALUE": self._result_outcome,
            "MESSAGES_SNAPSHOT": self._result_errors,
            "STATE_SNAPSHOT": self._state,
            "STATE_DELTA": self._state,
        }
        if message := reply.message:
            if tokens := message.get("metadata", {}).get("tokenCount"):
                reply.metadata.setdefault("tokenCount", tokens)
            for part in message.get("parts", ()):
                self._last_written["user"] = (part["type"], part["id"])
                if part["type"] == "tool":
                    self._remember(dict(part))

    async def take(self, event: Any) -> None:
        kind = event.get("type") if isinstance(event, dict) else getattr(event, "type", None)
        if handle := self._handlers.get(kind or ""):
            await handle(self._parse(event) if isinstance(event, dict) else event)
        elif isinstance(event, str | bytes):
            name = type(event).__name__
            raise TypeError(f"AG-UI events are objects or dicts, not {name}. Don't encode them.")
        elif kind not in _IGNORED_EVENTS:
            self._skipped.note(kind)

    def _parse(self, event: Object) -> core.Event:
        outcome = event.get("outcome")
        kind = outcome.get("type") if isinstance(outcome, dict) else None
        if kind not in (None, "success", "interrupt", "cancelled"):
            self._skipped.note(f"outcome {kind}")  # The protocol reads it as a success.
            event = {**event, "outcome": None}
        try:
            return _EVENT.validate_python(event)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            raise SessionwireError(
                "invalid", f"The agent's event is wrong at {quote(first['loc'])}: {first['type']}."
            ) from None

    # The run

    async def _run_started(self, event: core.RunStartedEvent) -> None:
        self.finished = False

    async def _run_error(self, event: core.RunErrorEvent) -> None:
        self._count_tokens(event.usage)
        raise upstream_error(f"The agent's run failed: {quote(event.message)}")

    async def _run_finished(self, event: core.RunFinishedEvent) -> None:
        self._count_tokens(event.usage)
        for call_id in list(self._arguments):
            await self._close_call(call_id)
        if isinstance(event.outcome, core.RunFinishedCancelledOutcome):
            raise upstream_error("The agent's run was cancelled on its side.")
        for part in list(filter(is_answered, self._parts.values())):
            await self._put(finished_part(part))
        if isinstance(event.outcome, core.RunFinishedInterruptOutcome):
            for interrupt in event.outcome.interrupts:
                call = self._call(interrupt.tool_call_id)
                is_free = call and call["state"] != "awaiting"
                part = interrupt_part(interrupt, call if is_free else None)
                if self._approval != "user":  # Else a part of its own is a question for the user.
                    part |= {"approval": self._approval, **self._marks}
                await self._put(part)
        self.finished = True

    def _count_tokens(self, usage: list[core.TokenUsage] | None) -> None:
        if tokens := sum(entry.output_tokens or 0 for entry in usage or ()):
            self._reply.metadata["tokenCount"] = self._reply.metadata.get("tokenCount", 0) + tokens

    async def _state(self, event: core.StateSnapshotEvent | core.StateDeltaEvent) -> None:
        component = self._component
        if component.current is None:
            await component.register(component.id, keep=True)
        old = component.current["state"] if component.current else {}
        # The values may be an agent's own Pydantic models.
        data = event.model_dump(mode="json", by_alias=True, include={"snapshot", "delta"})
        new = _patched(old, data["delta"]) if "delta" in data else data["snapshot"]
        if not isinstance(new, dict | None):
            raise SessionwireError("invalid", "The agent's state must be a JSON object.")
        if steps := list(_difference((), old, new or {})):
            await component.update(patch=steps)

    # Text

    async def _text_start(
        self, event: core.TextMessageStartEvent | core.TextMessageChunkEvent
    ) -> None:
        self._text_id = event.message_id or self._text_id
        if event.role not in (None, "assistant"):
            self._other_roles_ids.add(self._text_id)

    async def _text_chunk(self, event: core.TextMessageChunkEvent) -> None:
        await self._text_start(event)
        await self._text(event)

    async def _text(self, event: core.TextMessageContentEvent | core.TextMessageChunkEvent) -> None:
        id = event.message_id or self._text_id
        if event.delta and id not in self._other_roles_ids:
            await self._reply.append(self._separator("user", "text", id) + event.delta)

    async def _reasoning(
        self, event: core.ReasoningMessageContentEvent | core.ReasoningMessageChunkEvent
    ) -> None:
        if event.delta:
            separator = self._separator(self._audience, "reasoning", event.message_id)
            await self._reply.reason(separator + event.delta, audience=self._audience)

    def _separator(self, audience: Audience, type: str, id: str | None) -> str:
        """Two of the agent's messages in a row share a part, as two paragraphs."""
        if audience == "user":
            self._last_written.pop("staff", None)
        last = self._last_written.get(audience)
        if last and last[0] == type and id in (None, last[1]):
            return ""
        self._last_written[audience] = (type, id)
        return "\n\n" if last and last[0] == type else ""

    # Tool calls

    async def _call_start(self, event: core.ToolCallStartEvent) -> None:
        await self._open_call(event.tool_call_id, event.tool_call_name)

    async def _call_arguments(self, event: core.ToolCallArgsEvent) -> None:
        if event.tool_call_id in self._arguments:
            self._arguments[event.tool_call_id].append(event.delta)

    async def _call_end(self, event: core.ToolCallEndEvent) -> None:
        await self._close_call(event.tool_call_id)

    async def _call_chunk(self, event: core.ToolCallChunkEvent) -> None:
        """Chunks have no end of their own: a call is complete at its result, or the run's end."""
        id = self._chunked_call = event.tool_call_id or self._chunked_call
        if id not in self._arguments:
            if not (id and event.tool_call_name):
                raise SessionwireError(
                    "invalid", "A call's first TOOL_CALL_CHUNK needs toolCallId and toolCallName."
                )
            await self._open_call(id, event.tool_call_name)
        self._arguments[id].append(event.delta or "")

    async def _call_result(self, event: core.ToolCallResultEvent) -> None:
        await self._close_call(event.tool_call_id)
        if call := self._call(event.tool_call_id):
            output = event.model_dump(mode="json", by_alias=True, include={"content"})["content"]
            await self._put({**finished_part(call), "output": output})
            self._results[event.message_id] = call["id"]
        else:
            self._skipped.note("TOOL_CALL_RESULT without a call")

    async def _result_outcome(self, event: core.ReasoningEncryptedValueEvent) -> None:
        """A result has no field for an error, so Pydantic AI sends this event next, unencrypted."""
        if event.entity_id in self._results:
            match parse_arguments(event.encrypted_value):
                case {"pydantic_ai": {"outcome": "failed" | "retried" | "interrupted"}}:
                    await self._fail_call(event.entity_id)

    async def _result_errors(self, event: core.MessagesSnapshotEvent) -> None:
        """Only tool errors are read from a snapshot, since the session keeps the history."""
        for message in event.messages:
            if isinstance(message, core.ToolMessage) and message.error:
                await self._fail_call(message.id, message.error)

    async def _fail_call(self, result_id: str, error: str | None = None) -> None:
        if result_id in self._results:
            call = dict(self._parts[self._results[result_id]])
            if call["state"] == "done":
                output = call.pop("output", None)
                await self._put({**call, "state": "failed", "error": error or output})

    async def _open_call(self, call_id: str, name: str) -> None:
        self._arguments[call_id] = []
        call = self._call(call_id)
        if not (call and is_answered(call)):  # A resumed run may announce its call again.
            part = {"type": "tool", "name": name, "callId": call_id, "state": "running"}
            await self._put(part | self._marks)

    async def _close_call(self, call_id: str) -> None:
        if call_id in self._arguments and (call := self._call(call_id)):
            text = "".join(self._arguments.pop(call_id))
            input = parse_arguments(text)
            if text or "input" not in call:
                await self._put({**call, "input": text if input is None else input})

    def _call(self, call_id: str | None) -> Object | None:
        return self._parts[self._part_ids[call_id]] if call_id in self._part_ids else None

    async def _put(self, part: Object) -> None:
        if "id" not in part:
            self._last_written.pop("staff", None)
            self._last_written.pop(part.get("audience", "user"), None)
        self._remember({**part, "id": await self._reply.part(part)})

    def _remember(self, part: Object) -> None:
        self._parts[part["id"]] = part
        if "callId" in part:
            self._part_ids[part["callId"]] = part["id"]


def _patched(state: Any, operations: list[Any]) -> Any:
    try:
        return apply_patch(state, operations)
    except (JsonPatchException, JsonPointerException, TypeError):
        # The library's own message would put the state in the log.
        paths = quote([operation["path"] for operation in operations])
        raise SessionwireError(
            "conflict", f"The agent's STATE_DELTA at {paths} does not apply to its state."
        ) from None


def _difference(path: Path, old: Any, new: Any) -> Iterator[Step]:
    """Steps for only what changed, so that tabs aren't sent the whole state each time."""
    if isinstance(old, dict) and isinstance(new, dict):
        yield from (("del", (*path, key)) for key in old if key not in new)
        for key, value in new.items():
            if key in old:
                yield from _difference((*path, key), old[key], value)
            else:
                yield ("set", (*path, key), value)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, item in enumerate(old):
            yield from _difference((*path, index), item, new[index])
    elif isinstance(old, list) and isinstance(new, list) and same(old, new[: len(old)]):
        yield from (("add", path, item) for item in new[len(old) :])
    elif not same(old, new):
        yield ("set", path, new)
