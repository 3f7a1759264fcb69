"""Adding, changing and removing whole messages."""

from typing import Any, cast

from sessionwire.kernel.edits import retract_deletions, without_nulls
from sessionwire.kernel.feature import NewEvent
from sessionwire.protocol import ops
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object, Op
from sessionwire.protocol.patch import Step
from sessionwire.protocol.state import Message, Part, message_text
from sessionwire.protocol.values import same
from sessionwire.records import RowKey

from . import (
    authors,
    components,
    context,
    notes,
    seen,
    staff_parts,
    staff_view,
    stops,
    stored_parts,
    stored_versions,
    streams,
    transcript,
)
from .content import check_audiences, check_content, check_parts
from .entry import Entry
from .transaction import Transaction


def add(tx: Transaction, op: ops.MessageAdd) -> NewEvent:
    metadata = op.metadata or {}
    if tx.is_limited:
        authors.check_may_add(tx, op)
        metadata = authors.signed(tx, op.type, metadata, is_new=True)
    content = "" if op.content is None else op.content
    check_content(op.type, content)
    message: Message = {
        "id": transcript.new_id() if op.message_id is None else _unused_id(tx, op.message_id),
        "type": op.type,
        "content": content,
        "timestamp": tx.now,
        "status": "streaming" if op.streaming else "done",
        "by": tx.by,
    }
    for_staff: list[Part] = []
    if op.parts:
        shown, for_staff = split_parts(tx, op.parts)
        if parts := op.parts if op.audience == "staff" else shown:
            message["parts"] = cast(list[Part], parts)
    if op.reply_to is not None:
        message["replyTo"] = op.reply_to
    if metadata and (metadata := without_nulls(metadata)):
        message["metadata"] = metadata
    if op.audience == "staff":
        return "message-added", _add_note(tx, message)
    if op.reply_to is not None:
        _check_reply(tx, op.reply_to, op.type)
    if op.type == "user":
        seen.record_change(tx)
    elif op.type == "assistant" and (tx.is_operator or "assignee" in tx.state["metadata"]):
        seen.record_change(tx)
        if tx.is_operator or op.reply_to is None:
            tx.set_internal(("assigneeRank",), tx.seq)
    if isinstance(content, dict):
        message.setdefault("metadata", {})["componentType"] = content["type"]
        components.show(tx, content)
    if op.streaming:
        streams.begin(tx, message["id"])

    transcript.insert(tx, message)
    if for_staff:
        stored_parts.hold(tx, message["id"], for_staff)
    if tx.run and (op.streaming or op.type == "assistant"):
        streams.add_to_run(tx, message["id"])
    if op.type == "user":
        tx.report_interaction()
        if tx.settings.analysis:
            context.record_analysis(tx, message_text(message))
    return "message-added", {"messageId": message["id"]}


def _add_note(tx: Transaction, note: Message) -> Object:
    if note["type"] != "system" or note["status"] != "done":
        raise SessionwireError(
            "invalid",
            'A message with "audience": "staff" is a note: "type" is "system", with no "streaming".'
            ' In another message, give a part the "audience".',
        )
    if "replyTo" in note:
        notes.find_any(tx, note["replyTo"], "replyTo")
    return notes.insert(tx, note)


def new_row(op: Op) -> RowKey | None:
    if type(op) is ops.MessageAdd and op.message_id:
        return RowKey("message", op.message_id)
    return None


def update(tx: Transaction, op: ops.MessageUpdate) -> NewEvent | None:
    entry = find_own(tx, op.message_id)
    metadata = authors.signed(tx, entry.message["type"], op.metadata or {}, is_new=False)
    if not (steps := edit_steps(tx, entry.message, op.content, None, metadata)):
        return None
    if steps[0][1] == ("content",):
        retract(tx, [entry])
        if not notes.is_note(entry.message):
            seen.record_change(tx)
    return "message-updated", _edit(tx, entry, steps)


def react(tx: Transaction, op: ops.MessageReact) -> NewEvent | None:
    entry = notes.find_any(tx, op.message_id)
    reactions = entry.message.get("reactions", {})
    if same(reactions.get(tx.by), op.value):
        return None
    step: Step
    if op.value is None:
        step = ("del", ("reactions", tx.by) if len(reactions) > 1 else ("reactions",))
    elif reactions:
        step = ("set", ("reactions", tx.by), op.value)
    else:
        step = ("set", ("reactions",), {tx.by: op.value})
    return "message-reacted", _edit(tx, entry, [step])


def _edit(tx: Transaction, entry: Entry, steps: list[Step]) -> Object:
    retract_deletions(tx, steps)
    if notes.is_note(entry.message):
        return notes.edit(tx, entry, steps)
    data = transcript.edit(tx, entry, steps)
    if "message" in data:
        (whole,) = staff_view.of(tx, [entry._replace(message=data["message"])])
        if whole.message is not data["message"]:
            change = transcript.archived_change(whole.message, whole.size, steps)
            tx.staff_data = {"messageId": data["messageId"], **change}
    return data


def remove(tx: Transaction, op: ops.MessageRemove) -> NewEvent:
    # "not_found" would pass for "already gone", though the text can still be read.
    if not transcript.look_up(tx, op.message_id) and stored_versions.has_id(tx, op.message_id):
        raise SessionwireError(
            "conflict",
            f"The message {quote(op.message_id)} is in another version, and was not removed."
            " Switch to that version first, or remove the message whose version it is.",
        )
    entry = find_own(tx, op.message_id)
    if notes.is_note(entry.message):
        tx.retract()
        return "message-removed", notes.remove(tx, entry)
    stored_versions.delete_all(tx, entry)
    transcript.discard(tx, [entry])
    retract(tx, [entry])
    return "message-removed", {"messageId": op.message_id}


def retract(tx: Transaction, entries: list[Entry]) -> None:
    tx.retract()
    context.forget_searches(tx, [entry.message for entry in entries])


def _unused_id(tx: Transaction, message_id: str) -> str:
    if message_id.startswith("~"):
        raise SessionwireError(
            "invalid", '"messageId" starts with "~", as only the server\'s ids do. Choose another.'
        )
    if (
        transcript.look_up(tx, message_id)
        or stored_versions.has_id(tx, message_id)
        or notes.look_up(tx, message_id)
    ):
        raise SessionwireError(
            "conflict", f'"messageId": {quote(message_id)} is taken. Choose another, or omit it.'
        )
    return message_id


def _check_reply(tx: Transaction, reply_to: str, message_type: str) -> None:
    question = transcript.find(tx, reply_to, "replyTo")
    if message_type == "assistant" and not tx.is_operator and stops.is_stopped(tx, question.rank):
        raise SessionwireError(
            "conflict",
            f'"replyTo": answers to {quote(reply_to)} were stopped. Only a retry allows another.',
        )


def find_own(tx: Transaction, message_id: str) -> Entry:
    """A message or a note that the sender may change."""
    entry = notes.find_any(tx, message_id)
    if tx.is_limited:
        authors.check_owns(tx, entry.message)
    return entry


def split_parts(tx: Transaction, parts: list[Object]) -> tuple[list[Object], list[Part]]:
    """Check an op's parts, and return those for users and those for staff."""
    check_parts(parts)
    if tx.is_limited:
        authors.check_parts(tx, parts)
    for index, part in enumerate(parts):
        check_audiences(part, f"parts[{index}]")
    return staff_parts.split(parts)


def edit_steps(
    tx: Transaction, message: Message, content: Any, parts: list[Object] | None, metadata: Object
) -> list[Step]:
    steps: list[Step] = []
    if content is not None and not same(content, message["content"]):
        check_content(message["type"], content)
        steps.append(("set", ("content",), content))
        if message["type"] == "component":
            metadata = {**metadata, "componentType": content["type"]}
            components.no_longer_shown(tx, message["content"])
            components.show(tx, content)
    if parts is not None and not same(parts, message.get("parts", [])):
        steps.append(("set", ("parts",), parts) if parts else ("del", ("parts",)))
    if steps:
        steps.append(("set", ("editedAt",), tx.now))
    return steps + transcript.metadata_steps(message, metadata)
