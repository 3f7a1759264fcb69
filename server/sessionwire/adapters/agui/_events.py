"""An AG-UI event stream, written into a message."""

from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

from ag_ui import core
from pydantic import TypeAdapter, ValidationError

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import Audience
from sessionwire.session.session import Session
from sessionwire.session.stream import Stream

from .._upstream import SkippedKinds, closing, upstream_error
from . import _langgraph
from ._calls import CallWriter
from ._interrupts import Prompt, prompt_of
from ._state import AgentState
from ._text import TextWriter

_EVENT: TypeAdapter[core.Event] = TypeAdapter(core.Event)
_IGNORED_EVENTS = {
    "REASONING_START",
    "REASONING_MESSAGE_START",
    "REASONING_END",
    "STEP_STARTED",
    "STEP_FINISHED",
    "SUBAGENT_STARTED",
    "SUBAGENT_FINISHED",
}


async def pipe(
    events: AsyncIterable[Any],
    reply: Stream,
    session: Session,
    *,
    component: str | None = None,
    audience: Audience = "user",
    approval: Audience = "user",
) -> None:
    """Write a run's events, as objects or dicts, into `reply`.

    The agent's state is for staff, unless it is shared in a `component`. `audience` is that of the
    reasoning and the calls, and `approval` who may answer interrupts.

    Text, reasoning and calls are written as they stream, or else from a `MESSAGES_SNAPSHOT`. A
    result has no field for an error, so a call is `failed` only if Pydantic AI marks it so, or a
    snapshot gives it an `error`. An interrupt goes into its call's part, or a part of its own, as
    `interrupt`, with the agent's `message` and `responseSchema`. Output tokens are added to
    `metadata.tokenCount`. Unknown events are skipped with a warning.

    Raises if the run fails or breaks off, which fails the message. The stream is always closed.
    """
    async with closing(events):
        await EventWriter(reply, AgentState(session, component), audience, approval).write(events)


class EventWriter:
    def __init__(
        self,
        reply: Stream,
        state: AgentState,
        audience: Audience,
        approval: Audience,
        input: core.RunAgentInput | None = None,
    ) -> None:
        self.snapshot: list[core.Message] | None = None
        """The agent's messages, as it last listed them."""
        self.error: str | None = None
        """What the agent's RUN_ERROR said."""
        self.asked_again: list[Object] = []
        """The answered parts that a graph still waited for, in a `CATCH_UP` run."""
        self._is_catching_up = bool(input and input.resume == [_langgraph.CATCH_UP])
        self._reply, self._state, self._approval = reply, state, approval
        self._thread_id = input.thread_id if input else None
        self._given = {message.id for message in input.messages} if input else set()
        self._finished = False
        self._announced: list[Prompt] = []
        self._skipped = SkippedKinds("an AG-UI event")
        self._text = text = TextWriter(reply, audience)
        self._calls = calls = CallWriter(reply, audience, self._skipped, text.note_part)
        self._handlers: dict[str, Callable[[Any], Awaitable[None]]] = {
            "RUN_STARTED": self._run_started,
            "RUN_FINISHED": self._run_finished,
            "RUN_ERROR": self._run_error,
            "TEXT_MESSAGE_START": text.start,
            "TEXT_MESSAGE_CONTENT": text.content,
            "TEXT_MESSAGE_CHUNK": text.chunk,
            "TEXT_MESSAGE_END": text.end,
            "REASONING_MESSAGE_CONTENT": text.reasoning,
            "REASONING_MESSAGE_CHUNK": text.reasoning,
            "REASONING_MESSAGE_END": text.reasoning_end,
            "TOOL_CALL_START": calls.start,
            "TOOL_CALL_ARGS": calls.arguments,
            "TOOL_CALL_END": calls.end,
            "TOOL_CALL_CHUNK": calls.chunk,
            "TOOL_CALL_RESULT": calls.result,
            "REASONING_ENCRYPTED_VALUE": calls.outcome,
            "MESSAGES_SNAPSHOT": self._messages,
            "STATE_SNAPSHOT": state.take,
            "STATE_DELTA": state.take,
        }

    async def write(self, events: AsyncIterable[Any]) -> None:
        try:
            async for event in events:
                await self._take(event)
        except Exception:
            await self._text.flush()
            raise
        await self._text.flush()
        if not self._finished:
            raise upstream_error("The agent's stream ended without RUN_FINISHED.")

    async def _take(self, event: Any) -> None:
        kind = _langgraph.field(event, "type")
        if handle := self._handlers.get(kind or ""):
            await handle(self._parse(event) if isinstance(event, dict) else event)
        elif kind == "RAW":
            if call := _langgraph.model_call(_langgraph.field(event, "event"), "end"):
                await self._text.end_of(call)
        elif kind == "CUSTOM" and _langgraph.field(event, "name") == "on_interrupt":
            self._announced += _langgraph.announced(event)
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

    async def _run_started(self, event: core.RunStartedEvent) -> None:
        self._finished = False

    async def _run_error(self, event: core.RunErrorEvent) -> None:
        self._count_tokens(event.usage)
        self.error = event.message
        raise upstream_error(f"The agent's run failed: {quote(event.message)}")

    async def _run_finished(self, event: core.RunFinishedEvent) -> None:
        self._count_tokens(event.usage)
        await self._text.flush()
        await self._calls.close_all()
        if isinstance(event.outcome, core.RunFinishedCancelledOutcome):
            raise upstream_error("The agent's run was cancelled on its side.")
        is_blank = self.snapshot == [] and not _langgraph.app_state(self._state.read())
        if is_blank and any(map(_langgraph.is_graph_interrupt, self._calls.answered())):
            raise upstream_error("The graph's checkpointer no longer has the run that asked.")
        prompts, self._announced = self._announced, []
        if isinstance(event.outcome, core.RunFinishedInterruptOutcome):
            prompts = [
                prompt
                for interrupt in event.outcome.interrupts
                for prompt in _langgraph.in_outcome(interrupt, prompts) or [prompt_of(interrupt)]
            ]
        self._finished = True
        if self._is_catching_up:
            asked = [p.interrupt for p in prompts if p.interrupt["id"] != _langgraph.NO_ID]
            self.asked_again = [p for p in self._calls.answered() if p["interrupt"] in asked]
        if not self.asked_again:
            await self._calls.finish_answered()
            await self._calls.ask(prompts, self._approval, self._thread_id)

    def _count_tokens(self, usage: list[core.TokenUsage] | None) -> None:
        if tokens := sum(entry.output_tokens or 0 for entry in usage or ()):
            self._reply.metadata["tokenCount"] = self._reply.metadata.get("tokenCount", 0) + tokens

    async def _messages(self, event: core.MessagesSnapshotEvent) -> None:
        """Write what the agent lists after the question and hasn't streamed, and note its ids."""
        self.snapshot = messages = event.messages
        question = self._reply.message and self._reply.message.get("replyTo")
        asked = [n for n, message in enumerate(messages) if message.id == question]
        asked = asked or [n for n, message in enumerate(messages) if message.role == "user"]
        answer = messages[asked[-1] + 1 :] if asked else messages
        await self._calls.close_all()
        unwritten = self._text.unwritten(answer)
        matched: dict[str, list[str]] = {}
        for message in answer:
            is_new = message.id not in self._given
            if isinstance(message, core.AssistantMessage):
                await self._text.from_snapshot(message, is_new and message.id in unwritten)
                await self._calls.from_snapshot(message, is_new, matched)
            elif isinstance(message, core.ToolMessage) and is_new:
                await self._calls.result_from_snapshot(message, matched)
