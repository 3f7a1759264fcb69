"""One run of an agent, as the answer to a question or to a person's approval, and its input."""

from collections.abc import AsyncIterable, Callable, Container, Iterable, Iterator
from copy import deepcopy
from itertools import takewhile
from typing import Any
from uuid import uuid4

from ag_ui import core

from sessionwire.protocol import Message, Part
from sessionwire.protocol.state import Audience, message_text
from sessionwire.session.session import Session

from .. import _turns
from ._events import COMPONENT, pipe
from ._interrupts import is_answered, resume_entry


async def run(
    agent: Callable[[core.RunAgentInput], AsyncIterable[Any]],
    session: Session,
    message: Message,
    *,
    component: str = COMPONENT,
    audience: Audience = "user",
    approval: Audience = "user",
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
        input = core.RunAgentInput(
            thread_id=session.id,
            run_id=str(uuid4()),
            protocol_version=core.PROTOCOL_VERSION,
            messages=_messages_up_to(message, history),
            state=deepcopy(shared["state"]) if shared else {},
            tools=[],
            context=[],
            forwarded_props={},
            resume=[resume_entry(part) for part in parts if is_answered(part)] or None,
        )
        await pipe(
            agent(input), reply, session, component=component, audience=audience, approval=approval
        )


def to_messages(history: Iterable[Message]) -> list[core.Message]:
    """The `messages` of a `RunAgentInput`."""
    return [entry for message in _turns.latest(history) for entry in _entries(message)]


def _messages_up_to(message: Message, history: Iterable[Message]) -> list[core.Message]:
    """The history for a run that answers this message, or goes on in it."""
    earlier = takewhile(lambda other: other["id"] != message["id"], history)
    parts = list(message.get("parts", ()))
    # A run goes on from its last call. Text after that would read as a finished answer.
    while message["type"] != "user" and parts and parts[-1]["type"] != "tool":
        parts.pop()
    to_run = {part["id"] for part in parts if is_answered(part)}
    return [*to_messages(earlier), *_entries({**message, "parts": parts}, to_run)]


def _entries(message: Message, to_run: Container[str] = ()) -> Iterator[core.Message]:
    if message["type"] in ("user", "system"):
        id, text = message["id"], message_text(message)
        files = [_file(part) for part in message.get("parts", ()) if part["type"] == "file"]
        if message["type"] == "user" and files:
            content = [core.TextPart(text=text), *files] if text else files
            yield core.UserMessage(id=id, content=content)
        elif message["type"] == "user" and text:
            yield core.UserMessage(id=id, content=text)
        elif text:
            yield core.SystemMessage(id=id, content=text)
        return
    for number, turn in enumerate(_turns.turns(message)):
        id = f"{message['id']}:{number}"
        calls = [_call(call) for call in turn.calls]
        yield core.AssistantMessage(id=id, content=turn.text or None, tool_calls=calls or None)
        for call in turn.calls:
            if call["id"] not in to_run:
                yield _result(f"{id}:{call['id']}", call)


def _call(call: Part) -> core.ToolCall:
    function = core.FunctionCall(name=call["name"], arguments=_turns.arguments(call))
    return core.ToolCall(id=_turns.call_id(call), function=function)


def _result(id: str, call: Part) -> core.ToolMessage:
    text = _turns.result(call)
    error = text if call["state"] == "failed" else None
    return core.ToolMessage(id=id, tool_call_id=_turns.call_id(call), content=text, error=error)


def _file(file: Part) -> core.ContentPart:
    media_type = _turns.media_type(file)
    header, _, data = file["url"].partition(",")
    source: core.DataSource | core.UrlSource
    if _turns.is_inline(file) and header.lower().endswith(";base64"):
        source = core.DataSource(value=data, mime_type=media_type)
    elif _turns.is_http(file):
        source = core.UrlSource(value=file["url"], mime_type=media_type)
    else:
        return core.TextPart(text=_turns.placeholder_text(file))
    match media_type.partition("/"):
        case ("image", _, _):
            return core.ImagePart(source=source)
        case ("audio", _, _):
            return core.AudioPart(source=source)
        case ("video", _, _):
            return core.VideoPart(source=source)
        case ("text", _, _) | ("application", _, "pdf"):
            return core.DocumentPart(source=source)
    return core.TextPart(text=_turns.placeholder_text(file))
