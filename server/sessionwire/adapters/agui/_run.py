"""One run of an agent, as the answer to a question or to a person's approval."""

from collections.abc import AsyncIterable, Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from itertools import takewhile
from typing import Any
from uuid import uuid4

from ag_ui import core

from sessionwire.protocol import Message, Part, SessionwireError
from sessionwire.protocol.staff import staff_parts_of
from sessionwire.protocol.state import Audience, awaits_answer
from sessionwire.session.session import Session
from sessionwire.session.stream import Stream

from .._upstream import closing, log, parts_of, stream_for
from . import _langgraph
from ._events import EventWriter
from ._interrupts import finished_part, is_answered, is_denied
from ._messages import by_message
from ._resume import resume_entries
from ._state import AgentState
from ._thread import HISTORY_LIMIT, Conversation, Thread


async def run(
    agent: Callable[[core.RunAgentInput], AsyncIterable[Any]],
    session: Session,
    message: Message,
    *,
    component: str | None = None,
    audience: Audience = "user",
    approval: Audience = "user",
) -> None:
    """Do all that a reply handler must: call `agent` with the history, and pipe its events.

    The options are those of `pipe`. The input has no frontend tools, context or forwarded props,
    but `agent` can add them.

    A thread goes on while the session only grows. After a retry, switch, edit, removal or clear, or
    an answer that didn't finish, a new one starts from the latest 50 messages and the state. A
    change to an older message goes unnoticed. A graph's `messages` and `tools` are no part of its
    state here, and the staff context's `agentThread` and `agentNulls` are the adapter's own.

    Responses to an interrupt, other than a yes or a no:

    - A value reaches the agent only if the interrupt has a schema, or the reason `input_required`.
      One that doesn't fit the schema fails the message.
    - `editedArgs` beside `approved` replace the call's arguments, with `HumanInTheLoopMiddleware`
      or a schema that lists them. Any other agent gets a denial.
    - `None`, or a denial that the schema has no form for, cancels the interrupt. LangGraph would
      read that as consent, so it gets a denial, or isn't resumed if none fits.

    With LangGraph's `emit_raw_events=False`, interrupts side by side fail the message unless
    `emit_interrupt_outcome` is set.
    """
    if not (stream := stream_for(session, message)):
        return
    if is_question := message["type"] == "user":
        await _cancel_approvals(session)
    message = deepcopy(message)
    answered = [] if is_question else list(filter(is_answered, message.get("parts", ())))
    history = deepcopy(await session.history(limit=HISTORY_LIMIT))
    earlier = list(takewhile(lambda other: other["id"] != message["id"], history))
    thread, state = Thread(session), AgentState(session, component)
    conversation = _conversation_up_to(message, earlier, answered)

    async def run_once(reply: Stream, resume: list[core.ResumeEntry] | None) -> EventWriter | None:
        """`None` if a denial ended the answer."""
        if resume is None:
            await _end_denied(reply)
            return None
        input = core.RunAgentInput(
            thread_id=thread.id,
            run_id=str(uuid4()),
            protocol_version=core.PROTOCOL_VERSION,
            messages=thread.messages(conversation),
            state=thread.state(state.read()),
            tools=[],
            context=[],
            forwarded_props={},
            resume=resume or None,
        )
        writer = EventWriter(reply, state, audience, approval, input)
        try:
            async with closing(events := agent(input)):
                await writer.write(events)
        except SessionwireError:
            # The graph read `["approved"]` or `.get("approved")` of a denial, which is `False`.
            if not ("'bool' object" in (writer.error or "") and any(map(is_denied, answered))):
                raise
            await _end_denied(reply)
            return None
        return writer

    writer = None
    async with stream as reply:
        # A run must answer all of its interrupts at once, so the message waits again.
        if awaits_answer(message):
            return
        resume = resume_entries(answered)
        if is_question:
            await thread.begin(conversation, is_whole=len(history) < HISTORY_LIMIT)
        elif answered:
            _continue_thread(thread, answered[0], session)
            has_crashed = message["status"] == "interrupted"
            if resume and has_crashed and _langgraph.is_graph_interrupt(answered[0]):
                resume = [_langgraph.CATCH_UP]
        writer = await run_once(reply, resume)
        if writer and writer.asked_again:
            writer = await run_once(reply, resume_entries(writer.asked_again))
    if writer and reply.status == "done" and (answer := reply.message):
        conversation = by_message([*earlier, *([message] if is_question else []), answer])
        kept = writer.snapshot if state.is_checkpointed else None
        await thread.end(conversation, None if kept is None else (kept, state.read()))


async def _cancel_approvals(session: Session) -> None:
    """The conversation has moved on, and the agent may ask for the same thing again."""
    for message in list(session.state["messages"]):
        if message["status"] == "waiting":
            parts = [*message.get("parts", ()), *staff_parts_of(session.state, message["id"])]
            if any("interrupt" in part for part in parts):
                with suppress(SessionwireError):  # It may have ended meanwhile.
                    await session.cancel_message(message["id"])


def _conversation_up_to(
    message: Message, earlier: list[Message], answered: list[Part]
) -> Conversation:
    """The history for a run that answers this message, or goes on in it."""
    parts = list(message.get("parts", ()))
    # A run goes on from its last call. Text after that would read as a finished answer.
    while message["type"] != "user" and parts and parts[-1]["type"] != "tool":
        parts.pop()
    return by_message([*earlier, {**message, "parts": parts}], {part["id"] for part in answered})


def _continue_thread(thread: Thread, part: Mapping[str, Any], session: Session) -> None:
    id = part.get("threadId", session.id)
    if thread.is_own(id):
        thread.join(id)
    elif _langgraph.is_graph_interrupt(part):
        raise SessionwireError("conflict", "This approval belongs to the session that was copied.")


async def _end_denied(reply: Stream) -> None:
    log.warning(
        "The agent can't be told of a denial, so its answer ends there. "
        "Give the interrupt a response schema that is a boolean or has `approved`."
    )
    for part in parts_of(reply):
        if is_denied(part):
            await reply.part(finished_part(dict(part)))
