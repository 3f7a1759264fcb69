"""Open messages: those that are streaming, and those that wait for a person."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import orjson

from sessionwire.kernel import queues
from sessionwire.kernel.feature import NewEvent, Timer
from sessionwire.kernel.internal_state import QueueState
from sessionwire.protocol import ops
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.state import OPEN, Message
from sessionwire.protocol.values import same

from . import seen, staff_parts, stored_parts, transcript, unread
from .content import check_audiences, check_part
from .entry import Entry
from .parts import part_index, staff_part_index
from .transaction import Transaction

ENDING_BYTES = 1024
"""Room past the size limit for an ending's metadata, so that a full message can still end."""


def begin(tx: Transaction, message_id: str) -> None:
    limit = tx.settings.max_open_messages
    if len(tx.internal["streams"]) >= limit:
        raise SessionwireError(
            "too_large", f"A session has at most {limit} streaming messages. End one first."
        )
    # People leave approvals unanswered, and that must not block the answers after them.
    waiting = [message["id"] for message in tx.state["messages"] if message["status"] == "waiting"]
    end_all(tx, waiting[: -tx.settings.max_waiting_messages], "cancelled")
    _start_timeout(tx, message_id)


def append(tx: Transaction, op: ops.MessageAppend) -> NewEvent | None:
    message_id, internal = op.message_id, tx.internal
    written_at = internal["streams"].get(message_id)
    if written_at is None:
        raise _wrong_status(transcript.find(tx, message_id).message, "streaming")
    if written_at != tx.steady:
        tx.set_internal(("streams", message_id), tx.steady)
    if op.part_id and (path := staff_parts.text_path(tx, message_id, op.part_id)):
        return _append_for_staff(tx, message_id, path, op.text) if op.text else None
    position = transcript.position_of(tx, message_id)
    path = _text_path(tx, position, op.part_id)
    if not op.text:
        return None
    # Counting only the new text keeps a token's cost the same however long the message is.
    size = internal["sizes"][message_id] + len(orjson.dumps(op.text)) - len('""')
    if size > tx.settings.max_message_bytes:
        raise transcript.too_large(tx, size)
    tx.set_internal(("sizes", message_id), size)
    tx.add(path, op.text)
    # Only the first token after someone has caught up changes the summary.
    message = tx.state["messages"][position]
    tx.keeps_summary = not unread.arrive(tx, message, internal["ranks"][message_id])
    return "message-appended", {"messageId": message_id}


def _append_for_staff(tx: Transaction, message_id: str, path: Path, text: str) -> NewEvent:
    size = tx.internal["staffSizes"][message_id] + len(orjson.dumps(text)) - len('""')
    stored_parts.resize(tx, message_id, size)
    tx.add(path, text)
    tx.audience, tx.keeps_summary = "staff", True
    return "message-appended", {"messageId": message_id, "audience": "staff"}


def put_part(tx: Transaction, op: ops.MessagePart) -> NewEvent | None:
    check_part(op.part, "part")
    check_audiences(op.part, "part")
    entry = _find_open(tx, op.message_id)
    if entry.message["status"] == "streaming":
        tx.set_internal(("streams", op.message_id), tx.steady)
    index = part_index(tx, entry.message, op.part["id"])
    old: Mapping[str, Any] = {} if index is None else entry.message["parts"][index]
    part = _with_approval_of(old, op.part)
    if staff_parts.is_for_staff(tx, op.message_id, part):
        stub = staff_parts.stub_of(part, old)
        is_changed = staff_parts.put(tx, entry.message, part, stub)
        if not stub or same(old, stub):
            if is_changed and part.get("state") == "awaiting":
                seen.record_staff_change(tx, op.message_id)
            tx.audience, tx.keeps_summary = "staff", True
            data = {"messageId": op.message_id, "audience": "staff"}
            return ("message-updated", data) if is_changed else None
        if not old:
            staff_parts.follow_new_stub(tx, entry.message, part["id"])
        part = stub
    return _put_for_users(tx, entry, index, old, part)


def _put_for_users(
    tx: Transaction, entry: Entry, index: int | None, old: Mapping[str, Any], part: Object
) -> NewEvent | None:
    step: Step
    if "parts" not in entry.message:
        step = ("set", ("parts",), [part])
    elif index is None:
        step = ("add", ("parts",), part)
    elif same(old, part):
        return None
    else:
        step = ("set", ("parts", index), part)
    seen.record_requests(tx, entry.message["id"], [part])
    changes_counts = unread.arrive(tx, entry.message, entry.rank)
    # A waiting message may never end, so its preview can't wait for that.
    is_previewed = entry.rank == tx.internal["openingRank"] or entry.message["status"] == "waiting"
    is_asking = "awaiting" in (old.get("state"), part.get("state"))
    tx.keeps_summary = not (changes_counts or is_previewed or is_asking)
    return "message-updated", transcript.edit(tx, entry, [step])


def _with_approval_of(old: Mapping[str, Any], new: Object) -> Object:
    """A replacement keeps who may answer, and who did unless it asks again."""
    part = dict(new)
    for key in ("approval", "respondedBy"):
        if key in old:
            part.setdefault(key, old[key])
    if part.get("state") == "awaiting":
        part.pop("respondedBy", None)
        if "respondedBy" in old and part.get("reason") == old.get("reason"):
            part.pop("reason", None)
    return part


def end(tx: Transaction, op: ops.MessageEnd, *, any_size: bool = False) -> NewEvent | None:
    tx.ignores_limits = True
    entry = transcript.find(tx, op.message_id)
    message = entry.message
    if message["status"] not in OPEN:
        return None
    metadata = op.metadata or {}
    given = (message.get("metadata", {}) | metadata).get("responseTime")
    if given is None and op.status != "waiting":
        metadata = {**metadata, "responseTime": max(0, tx.now - message["timestamp"])}
    steps = _status_steps(tx, message, op.status) + transcript.metadata_steps(message, metadata)
    if not steps:
        return None
    checks_size = op.metadata and not any_size
    max_bytes = tx.settings.max_message_bytes + ENDING_BYTES if checks_size else None
    transcript.make_room_for(tx, entry, transcript.rewrite(tx, entry, steps, max_bytes))
    return _ended([op.message_id], op.status)


def respond(tx: Transaction, op: ops.MessageRespond) -> NewEvent:
    entry = _find_open(tx, op.message_id)
    index = _find_part(tx, entry.message, op.part_id)
    part = entry.message["parts"][index]
    if part.get("approval") == "staff" and not tx.is_staff:
        raise SessionwireError("forbidden", f"Only staff may answer the part {quote(op.part_id)}.")
    if part.get("state") != "awaiting":
        raise SessionwireError(
            "conflict",
            f'The part {quote(op.part_id)} takes an answer only while its "state" is "awaiting".',
        )
    seen.check_part(tx, entry, op.part_id, op.seen)
    answer = {key: value for key, value in _answer(part, op).items() if value is not None}
    answer = staff_parts.record_answer(tx, op.message_id, part, answer | {"respondedBy": tx.by})
    steps = [("set", ("parts", index, key), value) for key, value in answer.items()]
    return "message-responded", {**transcript.edit(tx, entry, steps), "partId": op.part_id}


def _answer(part: Mapping[str, Any], op: ops.MessageRespond) -> Object:
    """A client's result is never a `response`, where a handler might take it for an approval."""
    if part.get("runsOn") == "client":
        if op.error is not None:
            return {"state": "failed", "error": op.error}
        return {"state": "done", "output": op.value}
    if op.error is not None:
        raise SessionwireError(
            "invalid", f'"error": the part {quote(op.part_id)} is no tool that runs on the client.'
        )
    return {"response": op.value, "state": "responded", "reason": op.reason}


def resume(tx: Transaction, op: ops.MessageResume) -> NewEvent | None:
    entry = _find_open(tx, op.message_id)
    if entry.message["status"] == "streaming":
        return None
    _set_status(tx, entry, "streaming")
    if tx.run:
        add_to_run(tx, op.message_id)
    return "message-updated", {"messageId": op.message_id}


def of_run(tx: Transaction, queue: QueueState | None = None) -> list[str]:
    """The messages that a queue's running job is streaming. With no queue, it is the default."""
    return [id for id in (queue or tx.internal)["replies"] if id in tx.internal["streams"]]


def add_to_run(tx: Transaction, message_id: str) -> None:
    if queue := queues.of_run(tx.internal, tx.run):
        queue.set(tx, ("replies",), [*of_run(tx, queue.state), message_id])


def timers(tx: Transaction) -> Iterator[Timer]:
    # A run's streams last as long as its lease.
    running = [queue.state for queue in queues.every(tx.internal) if queue.state["run"]]
    leased = [id for queue in running for id in queue["replies"]]
    for message_id, written_at in tx.internal["streams"].items():
        if message_id not in leased:
            deadline = max(written_at, tx.disturbed_at) + tx.settings.stream_timeout
            yield Timer(deadline, partial(end_all, message_ids=[message_id], status="interrupted"))


def end_all(tx: Transaction, message_ids: list[str], status: str) -> NewEvent:
    for message_id in message_ids:
        _set_status(tx, transcript.find(tx, message_id), status)
    return _ended(message_ids, status)


def _ended(message_ids: list[str], status: str) -> NewEvent:
    return "message-ended", {"messageIds": message_ids, "status": status}


def _set_status(tx: Transaction, entry: Entry, status: str) -> None:
    transcript.rewrite(tx, entry, _status_steps(tx, entry.message, status), max_bytes=None)


def _status_steps(tx: Transaction, message: Message, status: str) -> list[Step]:
    """The step to a status. A message has a timeout only while it is `streaming`."""
    if status == message["status"]:
        return []
    rank = tx.internal["ranks"][message["id"]]
    # A message that an earlier release left open must not become unread by being cut off.
    if status not in ("cancelled", "interrupted") or unread.arrival_of(tx, message, rank):
        unread.arrive(tx, message, rank)
    if status == "streaming":
        _start_timeout(tx, message["id"])
    elif message["status"] == "streaming":
        tx.delete_internal(("streams", message["id"]))
    return [("set", ("status",), status)]


def _start_timeout(tx: Transaction, message_id: str) -> None:
    tx.set_internal(("streams", message_id), tx.steady)
    tx.wake_by(tx.steady + tx.settings.stream_timeout)


def _find_open(tx: Transaction, message_id: str) -> Entry:
    entry = transcript.find(tx, message_id)
    if entry.message["status"] not in OPEN:
        raise _wrong_status(entry.message, "streaming or waiting")
    return entry


def _wrong_status(message: Message, needed: str) -> SessionwireError:
    return SessionwireError(
        "conflict",
        f"The message {quote(message['id'])} is {message['status']}, but must be {needed}.",
    )


def _text_path(tx: Transaction, position: int, part_id: str | None) -> Path:
    message = tx.state["messages"][position]
    if part_id is None:
        if message["type"] == "component":
            raise SessionwireError(
                "invalid", 'The content of a component message is not text. Give a "partId".'
            )
        return ("messages", position, "content")
    is_for_staff = staff_part_index(tx, message["id"], part_id) is not None
    index = None if is_for_staff else _find_part(tx, message, part_id)
    if index is None or type(message["parts"][index].get("text")) is not str:
        raise SessionwireError(
            "invalid",
            f'"partId": the part {quote(part_id)} has no text. Replace it with message.part.',
        )
    return ("messages", position, "parts", index, "text")


def _find_part(tx: Transaction, message: Message, part_id: str) -> int:
    if (index := part_index(tx, message, part_id)) is None:
        raise SessionwireError(
            "not_found",
            f'"partId": the message {quote(message["id"])} has no part {quote(part_id)}.',
        )
    return index
