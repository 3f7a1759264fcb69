"""Adding, changing and removing whole messages."""

from typing import Any, cast

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import (
    MessageAdd,
    MessageReact,
    MessageRemove,
    MessageRetry,
    MessageUpdate,
    Object,
)
from sessionwire.protocol.patch import Step
from sessionwire.protocol.state import Message, Part, message_text
from sessionwire.protocol.values import same

from ..archive import Span
from . import components, context, jobs, streams, transcript
from .content import check_content, check_parts
from .decision import Decision, Happened, Rules
from .edits import retract_deletions, without_nulls
from .transcript import Entry


def add(d: Decision, op: MessageAdd) -> Happened:
    if d.is_user and (op.type != "user" or op.streaming):
        raise SessionwireError(
            "forbidden",
            'A user adds only finished messages: "type" is "user", with no "streaming".',
        )
    content = "" if op.content is None else op.content
    check_content(op.type, content)
    message: Message = {
        "id": transcript.new_id() if op.message_id is None else _unused_id(d, op.message_id),
        "type": op.type,
        "content": content,
        "timestamp": d.now,
        "status": "streaming" if op.streaming else "done",
        "by": d.by,
    }
    if op.parts:
        check_parts(op.parts, d.is_user)
        message["parts"] = cast(list[Part], op.parts)
    if op.reply_to is not None:
        _check_reply(d, op.reply_to, op.type)
        message["replyTo"] = op.reply_to
    elif op.type == "assistant" and "assignee" in d.state["metadata"]:
        d.note(("assigneeRank",), d.seq)
    if op.metadata and (metadata := without_nulls(op.metadata)):
        message["metadata"] = metadata
    if isinstance(content, dict):
        message.setdefault("metadata", {})["componentType"] = content["type"]
        components.show(d, content)
    if op.streaming:
        streams.begin(d, message["id"])

    transcript.insert(d, message)
    d.set(("metadata", "lastActiveAt"), d.now)
    if op.type == "user":
        context.interacted(d)
        if d.settings.analysis:
            context.learn_from(d, message_text(message))
    return "message-added", {"messageId": message["id"]}


def retry(d: Decision, op: MessageRetry) -> Happened:
    entry = _find_own(d, op.message_id)
    if entry.position is None:
        raise SessionwireError(
            "conflict",
            f"The message {quote(op.message_id)} has left the state, and is too old to retry."
            " Send a new one.",
        )
    later = [other for other in transcript.in_state(d) if other.rank > entry.rank]
    later += transcript.in_archive(d, Span("message", after=entry.rank))
    if d.is_user and _someone_else_wrote(d, entry, later):
        raise SessionwireError(
            "conflict",
            f"Another person wrote after the message {quote(op.message_id)}, and a retry would"
            " remove their words. Send a new one.",
        )
    if steps := _edit_steps(d, entry.message, op.content, op.parts, {}):
        transcript.rewrite(d, entry, steps, d.settings.max_message_bytes)
    if taken_back := [entry, *later] if steps else later:
        _retract(d, taken_back)
    if jobs.is_replying(d):  # Its streams that came earlier stay, but nobody writes to them now.
        earlier = {
            other.message["id"] for other in transcript.in_state(d) if other.rank < entry.rank
        }
        cut_off = earlier & d.ledger["streams"].keys() & set(d.ledger["replies"])
        streams.end_all(d, sorted(cut_off), "cancelled")
    jobs.cancel_replies(d)
    if later:
        transcript.discard(d, later)
    d.note(("stopped",), min(d.ledger["stopped"], entry.rank - 1))
    d.note(("assigneeRank",), min(d.ledger["assigneeRank"], entry.rank))
    return "message-retried", {"messageId": op.message_id}


def update(d: Decision, op: MessageUpdate) -> Happened | None:
    entry = _find_own(d, op.message_id)
    steps = _edit_steps(d, entry.message, op.content, None, op.metadata or {})
    if not steps:
        return None
    if steps[0][1] == ("content",):
        _retract(d, [entry])
    retract_deletions(d, steps)
    return "message-updated", transcript.edit(d, entry, steps)


def react(d: Decision, op: MessageReact) -> Happened | None:
    entry = transcript.find(d, op.message_id)
    reactions = entry.message.get("reactions", {})
    if same(reactions.get(d.by), op.value):
        return None
    step: Step
    if op.value is None:
        step = ("del", ("reactions", d.by) if len(reactions) > 1 else ("reactions",))
    elif reactions:
        step = ("set", ("reactions", d.by), op.value)
    else:
        step = ("set", ("reactions",), {d.by: op.value})
    retract_deletions(d, [step])
    return "message-reacted", transcript.edit(d, entry, [step])


def remove(d: Decision, op: MessageRemove) -> Happened:
    entry = _find_own(d, op.message_id)
    transcript.discard(d, [entry])
    _retract(d, [entry])
    return "message-removed", {"messageId": op.message_id}


def _retract(d: Decision, entries: list[Entry]) -> None:
    d.retract()
    context.forget_searches(d, [entry.message for entry in entries])


def _unused_id(d: Decision, message_id: str) -> str:
    if message_id.startswith("~"):
        raise SessionwireError(
            "invalid", '"messageId" starts with "~", as only the server\'s ids do. Choose another.'
        )
    if transcript.look_up(d, message_id):
        raise SessionwireError(
            "conflict", f'"messageId": {quote(message_id)} is taken. Choose another, or omit it.'
        )
    return message_id


def _check_reply(d: Decision, reply_to: str, message_type: str) -> None:
    question = transcript.find(d, reply_to, "replyTo")
    if message_type == "assistant" and question.rank <= d.ledger["stopped"]:
        raise SessionwireError(
            "conflict",
            f'"replyTo": answers to {quote(reply_to)} were stopped. Only a retry allows another.',
        )


def _find_own(d: Decision, message_id: str) -> Entry:
    entry = transcript.find(d, message_id)
    if d.is_user and (entry.message["type"] != "user" or entry.message.get("by") != d.by):
        raise SessionwireError(
            "forbidden",
            f"The message {quote(message_id)} is not yours. A user changes only their own.",
        )
    return entry


def _someone_else_wrote(d: Decision, entry: Entry, later: list[Entry]) -> bool:
    return d.ledger["assigneeRank"] > entry.rank or any(
        other.message["type"] == "user" and other.message.get("by") != d.by for other in later
    )


def _edit_steps(
    d: Decision, message: Message, content: Any, parts: list[Object] | None, metadata: Object
) -> list[Step]:
    steps: list[Step] = []
    if content is not None and not same(content, message["content"]):
        check_content(message["type"], content)
        steps.append(("set", ("content",), content))
        if message["type"] == "component":
            metadata = {**metadata, "componentType": content["type"]}
            components.no_longer_shown(d, message["content"])
            components.show(d, content)
    if parts is not None and not same(parts, message.get("parts", [])):
        check_parts(parts, d.is_user)
        steps.append(("set", ("parts",), parts) if parts else ("del", ("parts",)))
    if steps:
        steps.append(("set", ("editedAt",), d.now))
    return steps + transcript.metadata_steps(message, metadata)


RULES: Rules = {
    MessageAdd: add,
    MessageRetry: retry,
    MessageUpdate: update,
    MessageReact: react,
    MessageRemove: remove,
}
