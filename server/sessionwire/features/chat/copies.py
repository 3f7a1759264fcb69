"""Chat's part of an export, and the checks on it at import."""

from itertools import takewhile
from operator import attrgetter
from typing import Annotated, Any, TypedDict, cast

from msgspec import Meta, Struct, field
from msgspec.json import encode

from sessionwire.kernel.copies import at_place, check_counter, check_limit, check_nesting
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import ComponentUpdate, Id, MessageRemove, Object, SessionUpdate
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.state import OPEN, Component, Message, MessageStatus
from sessionwire.records import RowRange

from . import components, notes, staff_parts, stored_parts, transcript, unread, version_copies
from .content import check_content, check_part, check_parts
from .transaction import Transaction

_COUNTERS = ("interactionCount", "errorCount")


class _Business(TypedDict, total=False):
    cartItems: list[Any]
    searchHistory: list[Any]


class _Ai(TypedDict, total=False):
    topicHistory: list[Any]


class _Counters(TypedDict):
    interactionCount: int


class _Context(TypedDict):
    session: _Counters
    business: _Business
    ai: _Ai


class _State(TypedDict):
    """The state's messages are ignored, since the document's list ends with them."""

    context: _Context
    components: dict[Id, Any]
    preferences: Object


class _Version(Struct, rename="camel"):
    messages: Annotated[list[Any], Meta(min_length=1)]
    before_assignee: Annotated[int, Meta(ge=0)] = 0


class _Line(Struct):
    messages: list[Message]


class _Place(Struct, rename="camel"):
    after: Id = ""
    text_offset: Annotated[int, Meta(ge=0)] = 0


class _StaffParts(Struct, rename="camel"):
    staff_parts: dict[str, list[Object]] = field(default_factory=dict)


_Seq = Annotated[int, Meta(ge=0)]
_Marks = dict[Annotated[str, Meta(min_length=8, max_length=8)], _Seq]


class _Document(Struct, rename="camel"):
    state: _State
    messages: list[Message]
    components: list[Component] = field(default_factory=list)
    kept_components: list[str] = field(default_factory=list)
    before_assignee: Annotated[int, Meta(ge=0)] = 0
    notes: list[Message] = field(default_factory=list)
    versions: list[_Version] = field(default_factory=list)
    order: list[str] = field(default_factory=list)
    read_marks: Annotated[_Marks, Meta(max_length=unread.MAX_READERS)] = field(default_factory=dict)
    staff_readers: list[str] = field(default_factory=list)
    arrivals: dict[str, _Seq] = field(default_factory=dict)


class _OneComponent(Struct):
    component: Component


def export(tx: Transaction) -> Object:
    entries = [*transcript.in_state(tx), *transcript.in_archive(tx, RowRange("message"))]
    noted = [*notes.in_state(tx), *notes.in_archive(tx, RowRange("note"))]
    expiring = tx.internal["components"]
    return {
        "messages": [entry.message for entry in sorted(entries, key=attrgetter("rank"))],
        "components": [row.value for row in reversed(tx.get_rows(RowRange("component")))],
        "keptComponents": [id for id in tx.state["components"] if id not in expiring],
        "beforeAssignee": sum(entry.rank < tx.internal["assigneeRank"] for entry in entries),
        **({"notes": [entry.message for entry in reversed(noted)]} if noted else {}),
        **version_copies.staff_parts(stored_parts.load(tx, entries)),
        **version_copies.export(tx, entries, noted),
        "readMarks": tx.internal["marks"],
        "staffReaders": tx.internal["staffReaders"],
        "arrivals": {
            entry.message["id"]: seq
            for entry in (*entries, *noted)
            if (seq := unread.arrival_of(tx, entry.message, entry.rank))
        },
    }


def truncate(document: Object, up_to: str) -> None:
    ids = [message["id"] for message in document["messages"]]
    if up_to not in ids:
        raise SessionwireError("not_found", f'"upTo": there is no message {quote(up_to)}.')
    last = ids.index(up_to)
    del document["messages"][last + 1 :]
    document["beforeAssignee"] = min(document["beforeAssignee"], last)
    for id in ids[last + 1 :]:
        document.get("staffParts", {}).pop(id, None)
    if all_notes := document.pop("notes", None):
        earlier = set(takewhile(lambda id: id != up_to, document["order"]))
        document["notes"] = [note for note in all_notes if note["id"] in earlier]
    version_copies.drop_orphans(document)


def restore(tx: Transaction, document: Object) -> int:
    _check_shape(document)
    state = document["state"]
    with at_place("state.metadata"):
        editable = {"title", "labels", "assignee"} & state["metadata"].keys()
        convert({key: state["metadata"][key] for key in editable}, SessionUpdate, "metadata")
    with at_place("state.context.session.interactionCount"):
        check_counter(state["context"]["session"]["interactionCount"])
    for key in ("context", "preferences"):
        check_nesting(tx, f"state.{key}", state[key])
        tx.set((key,), state[key])
    highest_rank = _restore_messages(tx, document)
    _restore_components(tx, state["components"], set(document.get("keptComponents", ())))
    archived = document.get("components", [])
    _restore_archived_components(tx, archived, set(state["components"]))
    return max(highest_rank, len(archived))


def _check_shape(document: Object) -> None:
    convert(_with_blank_messages(document), _Document, "import")
    for number, version in enumerate(document.get("versions", ())):
        convert(_with_blank_messages(version), _Line, f"import.versions[{number}]")


def _with_blank_messages(line: Object) -> Object:
    lists = [key for key in ("messages", "notes") if type(line.get(key)) is list]
    return line | {key: list(map(_with_blank_parts, line[key])) for key in lists}


def _with_blank_parts(message: Any) -> Any:
    """What a part may hold depends on its type, so `check_parts` checks it later."""
    if type(message) is dict and type(parts := message.get("parts")) is list:
        blank = {"id": "", "type": ""}
        return message | {"parts": [blank if type(part) is dict else part for part in parts]}
    return message


def _restore_messages(tx: Transaction, document: Object) -> int:
    """Returns the highest rank."""
    ids: set[str] = set()
    for number, message in enumerate(document["messages"]):
        with at_place(f"messages[{number}]"):
            _prepare_message(tx, message, "interrupted")
            _add_unused(ids, message["id"])
    for n, version in enumerate(document.get("versions", ())):
        for number, message in enumerate(version["messages"]):
            with at_place(f"versions[{n}].messages[{number}]"):
                _prepare_message(tx, message, "cancelled")
                if number:  # The first is another version of a message, and has its id.
                    _add_unused(ids, message["id"])
    for n, version in enumerate(document.get("versions", ())):
        if (id := version["messages"][0]["id"]) not in ids:
            with at_place(f"versions[{n}]"):
                raise SessionwireError("invalid", f"there is no message {quote(id)}.")
        _prepare_staff_parts(tx, version, f"versions[{n}].")
    _prepare_staff_parts(tx, document, "")
    for number, note in enumerate(document.get("notes", ())):
        with at_place(f"notes[{number}]"):
            _prepare_note(tx, note)
            _add_unused(ids, note["id"])
    ranks = version_copies.ranks_of(document, ids)
    notes.fill(tx, document.get("notes", []), ranks)
    in_state = transcript.fill(tx, document["messages"], ranks)
    line = version_copies.entries_of(document, ranks)
    stored_parts.place(tx, line, in_state, room=tx.settings.max_state_bytes // 4)
    tx.set_internal(("assigneeRank",), version_copies.assignee_rank(document, ranks))
    version_copies.restore(tx, document, ranks)
    _restore_unread(tx, document, ranks)
    return len(ranks)


def _prepare_message(tx: Transaction, message: Message, if_open: MessageStatus) -> None:
    if notes.is_note(message):
        raise SessionwireError("invalid", 'a message with an "audience" belongs in "notes".')
    _check_message(tx, message)
    if message["status"] in OPEN:
        message["status"] = if_open


def _prepare_staff_parts(tx: Transaction, line: Object, prefix: str) -> None:
    with at_place(f"{prefix}staffParts"):
        by_id = convert({"staffParts": line.get("staffParts", {})}, _StaffParts, "it").staff_parts
        if unknown := by_id.keys() - {message["id"] for message in line["messages"]}:
            raise SessionwireError("invalid", f"there is no message {quote(min(unknown))}.")
        for parts in by_id.values():
            check_nesting(tx, "parts", parts)
            check_parts(parts)
            check_limit("bytes in one list", len(encode(parts)), tx.settings.max_event_bytes)
            for part in parts:
                convert(part, _Place, "part")
                part["audience"] = "staff"
    # A document that was made from `history` has them among the other parts.
    for number, message in enumerate(line["messages"]):
        with at_place(f"{prefix}messages[{number}]"):
            shown, for_staff = staff_parts.split(message.get("parts", []))
        if for_staff and message["id"] not in by_id:
            by_id[message["id"]] = cast(list[Object], for_staff)
            message["parts"] = shown
            if not shown:
                del message["parts"]
    line["staffParts"] = by_id


def _prepare_note(tx: Transaction, note: Message) -> None:
    if (note["type"], note["status"]) != ("system", "done"):
        raise SessionwireError("invalid", 'a note has the type "system" and the status "done".')
    note["audience"] = "staff"
    _check_message(tx, note)


def _check_message(tx: Transaction, message: Message) -> None:
    convert({"messageId": message["id"]}, MessageRemove, "id")
    check_nesting(tx, "message", message)
    check_content(message["type"], message["content"])
    check_parts(cast(list[Object], message.get("parts", [])))
    for tool in message.get("earlierTools", ()):
        check_part(tool["part"], "earlierTools")
    # Ending a message always succeeds, so it can be somewhat past its own limit.
    if (size := len(encode(message))) > tx.settings.max_event_bytes:
        raise transcript.too_large(tx, size)


def _restore_unread(tx: Transaction, document: Object, ranks: dict[str, int]) -> None:
    """A `seq` past the document's own would be in the copy's future, so it is cut back."""
    marks, arrivals = (
        {key: int(min(seq, document["seq"])) for key, seq in document.get(name, {}).items()}
        for name in ("readMarks", "arrivals")
    )
    messages = (*document["messages"], *document.get("notes", ()))
    arrived = [each for each in messages if each["id"] in arrivals]
    unread.fill(tx, [(each, ranks[each["id"]], arrivals[each["id"]]) for each in arrived], marks)
    staff = marks.keys() & document.get("staffReaders", ())
    tx.set_internal(("staffReaders",), sorted(filter(str.isascii, staff)))


def _restore_components(tx: Transaction, live: Object, kept: set[str]) -> None:
    check_limit("components", len(live), tx.settings.max_components)
    check_nesting(tx, "state.components", live)
    for id, component in live.items():
        with at_place(f"state.components.{id}"):
            convert({"component": component}, _OneComponent, "its shape")
        for key in _COUNTERS:
            with at_place(f"state.components.{id}.metrics.{key}"):
                check_counter(component["metrics"][key])
    tx.set(("components",), {id: component | {"id": id} for id, component in live.items()})
    tx.set_internal(("components",), {id: tx.steady for id in live if id not in kept})


def _restore_archived_components(tx: Transaction, archived: list[Any], ids: set[str]) -> None:
    check_nesting(tx, "components", archived)
    for number, component in enumerate(archived):
        with at_place(f"components[{number}]"):
            convert({"componentId": component["id"]}, ComponentUpdate, "id")
            _add_unused(ids, component["id"])
            check_limit("bytes in one", len(encode(component)), components.archivable_bytes(tx))
            for key in _COUNTERS:
                check_counter(component["metrics"][key])
            components.archive(tx, component, rank=number + 1)


def _add_unused(ids: set[str], id: str) -> None:
    if id in ids:
        raise SessionwireError("invalid", f"the id {quote(id)} is repeated.")
    ids.add(id)
