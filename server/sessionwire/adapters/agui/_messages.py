"""A session's messages as AG-UI's, under the ids that the agent gave them."""

from collections.abc import Container, Iterable, Iterator
from itertools import groupby

from ag_ui import core

from sessionwire.protocol import Message, Part
from sessionwire.protocol.state import message_text

from .. import _parts, _turns

LAST_TEXT_ID = "agentMessageId"
"""In a message's metadata. The ids of the agent's other messages are in the tool parts."""


def to_messages(history: Iterable[Message]) -> list[core.Message]:
    """The `messages` of a `RunAgentInput`."""
    return [entry for entries in by_message(history).values() for entry in entries]


def by_message(
    history: Iterable[Message], to_run: Container[str] = ()
) -> dict[str, list[core.Message]]:
    """What each message becomes. The calls with the part ids `to_run` get no result."""
    messages = _turns.deduplicated(history)
    taken = {message["id"] for message in messages}
    return {message["id"]: list(_entries(message, to_run, taken)) for message in messages}


def _entries(message: Message, to_run: Container[str], taken: set[str]) -> Iterator[core.Message]:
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

    def choose(agents: object, own: str) -> str:
        """Some agents give every answer the same id."""
        taken.add(id := agents if isinstance(agents, str) and agents not in taken else own)
        return id

    for number, (agents_id, text, calls) in enumerate(_rounds(message)):
        own = f"{message['id']}:{number}"
        yield core.AssistantMessage(
            id=choose(agents_id, own),
            content=text or None,
            tool_calls=[_call(call) for call in calls] or None,
        )
        for call in calls:
            if call["id"] not in to_run:
                yield _result(choose(call.get("resultId"), f"{own}:{call['id']}"), call)


def _rounds(message: Message) -> Iterator[tuple[object, str, list[Part]]]:
    """The id, text and calls of each of the agent's messages."""
    for turn in _turns.turns(message):
        if turn.text and not turn.calls:
            yield message.get("metadata", {}).get(LAST_TEXT_ID), turn.text, []
        rounds = groupby(turn.calls, lambda call: call.get("parentId"))
        for number, (id, calls) in enumerate(rounds):
            yield id, "" if number else turn.text, list(calls)


def _call(call: Part) -> core.ToolCall:
    function = core.FunctionCall(name=call["name"], arguments=_parts.arguments(call))
    return core.ToolCall(id=_parts.call_id(call), function=function)


def _result(id: str, call: Part) -> core.ToolMessage:
    text = _parts.result(call)
    error = text if call["state"] == "failed" else None
    return core.ToolMessage(id=id, tool_call_id=_parts.call_id(call), content=text, error=error)


def _file(file: Part) -> core.ContentPart:
    media_type = _parts.media_type(file)
    source: core.DataSource | core.UrlSource
    if (data := _parts.base64_of(file)) is not None:
        source = core.DataSource(value=data, mime_type=media_type)
    elif _parts.is_http(file):
        source = core.UrlSource(value=file["url"], mime_type=media_type)
    else:
        return core.TextPart(text=_parts.placeholder_text(file))
    match media_type.partition("/"):
        case ("image", _, _):
            return core.ImagePart(source=source)
        case ("audio", _, _):
            return core.AudioPart(source=source)
        case ("video", _, _):
            return core.VideoPart(source=source)
        case ("text", _, _) | ("application", _, "pdf"):
            return core.DocumentPart(source=source)
    return core.TextPart(text=_parts.placeholder_text(file))
