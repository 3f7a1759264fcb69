"""One run of an agent, as the answer to a question or to a person's approval."""

from collections.abc import AsyncIterable, Callable
from copy import deepcopy
from typing import Any
from uuid import uuid4

from ag_ui.core import PROTOCOL_VERSION, RunAgentInput

from sessionwire.protocol import Message
from sessionwire.session.session import Session

from ._events import pipe
from ._input import messages_up_to
from ._interrupts import is_answered, resume_entry
from ._state import COMPONENT


async def run(
    agent: Callable[[RunAgentInput], AsyncIterable[Any]],
    session: Session,
    message: Message,
    *,
    component: str = COMPONENT,
) -> None:
    """Do all that a reply handler must: call `agent` with the history, and pipe its events."""
    if message["type"] == "user":
        stream = session.stream(reply_to=message["id"])
    elif message["status"] in ("waiting", "interrupted"):
        stream = session.stream(resume=message["id"])
    else:
        return
    message = deepcopy(message)
    parts = message.get("parts", [])
    history = deepcopy(await session.history())
    async with stream as reply:
        if any(part.get("state") == "awaiting" for part in parts):
            return  # A run must answer all of its interrupts at once, so the message waits again.
        shared = session.component(component).current
        input = RunAgentInput(
            thread_id=session.id,
            run_id=str(uuid4()),
            protocol_version=PROTOCOL_VERSION,
            messages=messages_up_to(message, history),
            state=deepcopy(shared["state"]) if shared else {},
            tools=[],
            context=[],
            forwarded_props={},
            resume=[resume_entry(part) for part in parts if is_answered(part)] or None,
        )
        await pipe(agent(input), reply, session, component=component)
