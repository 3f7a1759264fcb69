"""Versions of a message: a retry starts one, and a switch makes another one current."""

from collections.abc import Iterator
from itertools import chain
from operator import attrgetter, itemgetter

import orjson
from msgspec.json import encode

from sessionwire.kernel import jobs
from sessionwire.kernel.feature import NewEvent
from sessionwire.protocol import ops
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Step
from sessionwire.protocol.queries import VersionQuery
from sessionwire.protocol.state import OPEN, EarlierTool, Message
from sessionwire.records import RowRange

from . import (
    authors,
    context,
    earlier_tools,
    messages,
    notes,
    seen,
    staff_view,
    stops,
    stored_parts,
    stored_versions,
    streams,
    transcript,
)
from .entry import Entry, page_of
from .staff_view import PAGE_BYTES
from .stored_versions import Version
from .transaction import Transaction


def retry(tx: Transaction, op: ops.MessageRetry) -> NewEvent:
    entry = _find_own(tx, op)
    message = entry.message
    if entry.position is None:
        raise _too_old(op.message_id, "retry. Send a new one")
    followers, _ = _what_follows(tx, entry, op.seen)
    number = message.get("versions", 1) + 1
    if number > (limit := tx.settings.max_versions):
        raise SessionwireError(
            "too_large", f"A message has at most {limit} versions. Send a new one."
        )
    shown, for_staff = (None, []) if op.parts is None else messages.split_parts(tx, op.parts)
    edit = messages.edit_steps(tx, message, op.content, shown, {})
    metadata = authors.signed(tx, message["type"], op.metadata or {}, is_new=False)
    changes = edit + transcript.metadata_steps(message, metadata)
    transcript.check_growth(tx, entry, changes)
    others = stored_versions.of(tx, op.message_id) if "versions" in message else []
    others = _store_current(tx, [entry, *followers], others)
    steps: list[Step] = [*changes, ("set", ("version",), number), ("set", ("versions",), number)]
    if (tools := _tools_of(tx, others)) != message.get("earlierTools", []):
        steps.append(("set", ("earlierTools",), tools))
    transcript.rewrite(tx, entry, steps, max_bytes=None)
    if edit and message["status"] in OPEN:
        seen.record_requests(tx, op.message_id, op.parts or [])
    if taken_back := [entry, *followers] if edit else followers:
        messages.retract(tx, taken_back)
    streams.end_all(tx, _cancel_replies(tx, [entry, *followers]), "cancelled")
    if followers:
        transcript.discard(tx, followers[::-1])
    if op.parts is not None:
        stored_parts.drop(tx, op.message_id)
    if for_staff:
        stored_parts.hold(tx, op.message_id, for_staff)
    stops.record_retry(tx, entry.rank)
    seen.record_change(tx)
    tx.set_internal(("assigneeRank",), min(tx.internal["assigneeRank"], entry.rank))
    return "message-retried", {"messageId": op.message_id}


def switch(tx: Transaction, op: ops.MessageSwitch) -> NewEvent | None:
    entry = _find_own(tx, op)
    if op.version == entry.message.get("version", 1):
        return None
    others = stored_versions.of(tx, op.message_id)
    if not (wanted := _numbered(others, op.version)):
        raise _no_version(op.message_id, op.version)
    if entry.position is None and tx.internal["displaced"] != op.message_id:
        raise _too_old(op.message_id, 'switch. Read its versions with the query "version"')
    followers, staying = _what_follows(tx, entry, op.seen)
    old, new = [entry, *followers], stored_versions.read(tx, wanted)
    stored_versions.delete_line(tx, wanted)
    others = _store_current(tx, old, [other for other in others if other is not wanted])
    new[0] = _with_versions(tx, new[0], others)

    tx.retract()
    context.replace_searches(tx, [e.message for e in old], [e.message for e in new])
    cut_off = [transcript.find(tx, id) for id in _cancel_replies(tx, old)]
    # What is archived among the new line has to come back with it, or the state would have a gap.
    moved = cut_off + [other for other in staying if other.position is None]
    in_state = transcript.replace(tx, old + moved, new + [_ended(other) for other in moved])
    _switch_staff_parts(tx, old, new, in_state)
    stops.record_switch(tx, entry.rank)
    seen.record_change(tx, displaced="" if op.message_id in in_state else op.message_id)
    assignee_rank = wanted["assigneeRank"]
    if assignee_rank <= entry.rank:
        assignee_rank = min(tx.internal["assigneeRank"], entry.rank)
    tx.set_internal(("assigneeRank",), assignee_rank)
    return "message-switched", {"messageId": op.message_id, "version": op.version}


def _switch_staff_parts(
    tx: Transaction, old: list[Entry], new: list[Entry], in_state: set[str]
) -> None:
    if not stored_parts.any_stored(tx):
        return
    for entry in old:
        stored_parts.drop(tx, entry.message["id"])
    for id in tx.internal["staffSizes"]:
        if id not in in_state:
            stored_parts.archive(tx, id)
    used = len(encode(tx.patch)) + 2 * transcript.ENVELOPE_BYTES
    stored_parts.place(tx, new, in_state, room=tx.settings.max_event_bytes - used)


def _find_own(tx: Transaction, op: ops.MessageRetry | ops.MessageSwitch) -> Entry:
    authors.check_may_change_version(tx, op.name)
    entry = messages.find_own(tx, op.message_id)
    if notes.is_note(entry.message):
        raise SessionwireError("invalid", "A note has no versions. Edit it with message.update.")
    return entry


def read(tx: Transaction, query: VersionQuery) -> Object:
    others = stored_versions.of(tx, query.message_id)
    if not (version := _numbered(others, query.version)):
        page, more = page_of(_current_line(tx, query), PAGE_BYTES)
        if tx.is_staff:
            page, is_cut = _for_staff(tx, page)
            more = more or is_cut
        return {"messages": [entry.message for entry in page], "more": more}
    ids = version["ids"]
    if query.after is not None and query.after not in ids:
        raise SessionwireError(
            "not_found", f'"after": this version has no message {quote(query.after)}.'
        )
    skip = 0 if query.after is None else ids.index(query.after) + 1
    line = stored_versions.read(tx, version, skip, PAGE_BYTES)
    if not skip:
        line[0].message["versions"] = len(others) + 1
    if tx.is_staff:  # A version's first message has no `earlierTools`.
        first = [] if skip else staff_view.of_loaded(tx, line[:1], with_tools=False)
        line = first + staff_view.of_loaded(tx, line[len(first) :])
    page, _ = page_of(line, PAGE_BYTES)
    return {"messages": [entry.message for entry in page], "more": skip + len(page) < len(ids)}


def _for_staff(tx: Transaction, page: list[Entry]) -> tuple[list[Entry], bool]:
    """As much of the page as fits with its staff parts, and whether that leaves some out."""
    kept = page
    # A range is read newest first, so it has to fit as a whole.
    while kept[1:] and (span := stored_parts.rows_of(tx, kept, PAGE_BYTES)) and tx.overflows(span):
        kept = kept[: len(kept) // 2]
    kept, _ = page_of(staff_view.of(tx, kept), PAGE_BYTES)
    return kept, len(kept) < len(page)


def _current_line(tx: Transaction, query: VersionQuery) -> Iterator[Entry]:
    entry = transcript.find(tx, query.message_id)
    if query.version != entry.message.get("version", 1):
        raise _no_version(query.message_id, query.version)
    known, after = {query.message_id: entry}, entry.rank
    if query.after is None:
        yield entry
    else:
        after = max(after, transcript.find(tx, query.after, "after").rank)
    for later in chain.from_iterable(transcript.batches_after(tx, after)):
        known[later.message["id"]] = later
        if not _stays(tx, later, entry.rank, known):
            yield later


def _what_follows(
    tx: Transaction, entry: Entry, seen_seq: int | None
) -> tuple[list[Entry], list[Entry]]:
    """The later messages that belong to this one's version, and those that stay, oldest first.

    It refuses a sender who may not put them aside.
    """
    seen.check_conversation(tx, seen_seq)
    later = [other for other in transcript.in_state(tx) if other.rank > entry.rank]
    later += transcript.in_archive(tx, RowRange("message", after=entry.rank))
    if tx.is_user and _someone_else_wrote(tx, entry, later):
        raise SessionwireError(
            "conflict",
            f"Another person wrote after the message {quote(entry.message['id'])}, and this would"
            " hide their words. Send a new one.",
        )
    known = {other.message["id"]: other for other in (entry, *later)}
    followers: list[Entry] = []
    staying: list[Entry] = []
    for other in sorted(later, key=attrgetter("rank")):
        (staying if _stays(tx, other, entry.rank, known) else followers).append(other)
    return followers, staying


def _stays(tx: Transaction, entry: Entry, rank: int, known: dict[str, Entry]) -> bool:
    """Whether it is a system message, or answers a message from before this rank."""
    if entry.message["type"] == "system":
        return True
    while entry.rank > rank:
        if entry.message["type"] == "user" or not (id := entry.message.get("replyTo")):
            return False
        asked = known.get(id) or transcript.look_up(tx, id)
        if not asked or asked.rank >= entry.rank:  # It was removed, and its id may be in use again.
            return False
        entry = asked
    return entry.rank < rank


def _someone_else_wrote(tx: Transaction, entry: Entry, later: list[Entry]) -> bool:
    return tx.internal["assigneeRank"] > entry.rank or any(
        other.message["type"] == "user" and other.message.get("by") != tx.by for other in later
    )


def _store_current(tx: Transaction, line: list[Entry], others: list[Version]) -> list[Version]:
    """Store the current version, and return it with the others."""
    version = stored_versions.put_line(
        tx,
        stored_parts.load(tx, list(map(_ended, line))),
        stored_versions.with_staff_tools(tx, line[1:]),
        above=tx.internal["lineRank"],
        reach=tx.seq,
        assignee_rank=tx.internal["assigneeRank"],
    )
    others = sorted([*others, version], key=itemgetter("version"))
    stored_versions.put_index(tx, line[0], others)
    return others


def _cancel_replies(tx: Transaction, line: list[Entry]) -> list[str]:
    """Drop the reply jobs for this line, and return the streams that they leave outside it."""
    ids = {entry.message["id"] for entry in line}
    was_running = jobs.cancel_replies(tx, lambda job: job["replyTo"] in ids)
    return sorted(set(streams.of_run(tx)) - ids) if was_running else []


def _ended(entry: Entry) -> Entry:
    if entry.message["status"] not in OPEN:
        return entry
    return _changed(entry, {**entry.message, "status": "cancelled"})


def _with_versions(tx: Transaction, entry: Entry, others: list[Version]) -> Entry:
    message: Message = {**entry.message, "versions": len(others) + 1}
    if tools := _tools_of(tx, others):
        message["earlierTools"] = tools
    return _changed(entry, message)


def _changed(entry: Entry, message: Message) -> Entry:
    return entry._replace(message=message, size=len(orjson.dumps(message)))


def _tools_of(tx: Transaction, versions: list[Version]) -> list[EarlierTool]:
    return earlier_tools.fit(tx, [tool for version in versions for tool in version["tools"]])


def _numbered(versions: list[Version], number: int) -> Version | None:
    return next((each for each in versions if each["version"] == number), None)


def _no_version(message_id: str, number: int) -> SessionwireError:
    return SessionwireError(
        "not_found", f'"version": the message {quote(message_id)} has no version {number}.'
    )


def _too_old(message_id: str, advice: str) -> SessionwireError:
    return SessionwireError(
        "conflict",
        f"The message {quote(message_id)} has left the state, and is too old to {advice}.",
    )
