"""From a document, which may be anything, to a session that every rule can rely on."""

from typing import Any, NamedTuple, cast

from msgspec.json import encode

from sessionwire.features import workflows
from sessionwire.features.chat import components, transcript
from sessionwire.features.chat.content import check_content, check_parts
from sessionwire.features.forms import copying
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import ComponentUpdate, MessageRemove, Object, SessionUpdate
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.patch import Path, apply, lookup
from sessionwire.protocol.state import Component, Message, empty_state
from sessionwire.protocol.values import check_value
from sessionwire.records import Row
from sessionwire.settings import Settings

from .. import sensitive
from ..internal_state import empty_internal_state
from ..registry import Registry
from ..transaction import Transaction
from .document import MAX_SEQ, at_place, check_shape


class Copy(NamedTuple):
    """It is encoded, since it may be installed more than once."""

    seq: int
    at: int
    state: bytes
    internal: bytes
    archive: list[Row]


def build(document: Any, session: str, settings: Settings, now: int, steady: int) -> Copy:
    tx = Transaction(
        empty_state(session), empty_internal_state(), settings, Registry(), {}, 1, now, steady
    )
    if type(document) is dict and "format" in document:
        seq = _from_export(tx, document)
    elif type(document) is dict and workflows.is_aiox(document):
        seq = _from_aiox(tx, document)
    else:
        raise SessionwireError(
            "invalid",
            'This is neither an export, which is an object with "format": "sessionwire", nor an '
            'AIOX session file, which has a "commandHistory".',
        )
    sensitive.notice(tx)
    tx.set_internal(("activeAt",), steady)
    state = encode(apply(tx.state, tx.patch))
    _check_count("bytes in its state", len(state), settings.max_state_bytes)
    archive = [Row(kind, key, rank, encode(value)) for kind, key, rank, value in tx.row_changes]
    return Copy(seq, now, state, encode(apply(tx.internal, tx.internal_patch)), archive)


def _from_aiox(tx: Transaction, document: Object) -> int:
    workflow = workflows.from_aiox(document, tx.now, tx.settings)
    tx.set(("workflow",), workflow)
    tx.set(("metadata", "startedAt"), workflow.get("createdAt", tx.now))
    tx.set(("context", "session", "startTime"), workflow.get("createdAt", tx.now))
    return 1


def _from_export(tx: Transaction, document: Object) -> int:
    """Returns the copy's `seq`, which is past every rank."""
    check_shape(document)
    state, messages, completed = document["state"], document["messages"], document.get("forms", [])
    depth = 2 * tx.settings.max_depth + 8  # A deep value can sit in a deep field.
    for key in ("metadata", "context", "preferences", "forms", "components"):
        check_value(f"state.{key}", state[key], depth)
    check_value("forms", completed, depth)
    check_value("sensitiveFields", document.get("sensitiveFields"), 2 * depth)
    with at_place("state.metadata"):
        named = {"title", "labels", "assignee"} & state["metadata"].keys()
        convert({key: state["metadata"][key] for key in named}, SessionUpdate, "metadata")
    _check_counters(state)

    tx.set(("metadata",), state["metadata"] | {"messageCount": len(messages)})
    tx.set(("context",), state["context"])
    tx.set(("preferences",), state["preferences"])
    if "workflow" in state:
        tx.set(("workflow",), workflows.checked(state["workflow"], "state.workflow", tx.settings))
    _check_messages(tx, messages, depth)
    transcript.adopt(tx, messages)
    if before := min(int(document.get("beforeAssignee", 0)), len(messages)):
        tx.set_internal(("assigneeRank",), before + 1)
    _adopt_components(tx, state["components"], set(document.get("keptComponents", ())))
    _adopt_forms(tx, state["forms"], completed, document.get("sensitiveFields", {}))
    archived = document.get("components", [])
    check_value("components", archived, depth)
    _archive_components(tx, archived, set(state["components"]))
    return max(int(document["seq"]), len(messages), len(completed), len(archived), 1)


def _check_counters(state: Object) -> None:
    """Each needs room to go on."""
    counters: list[Path] = [("context", "session", "interactionCount")]
    counters += [("forms", id, "submission", "attempts") for id in state["forms"]]
    for key in ("interactionCount", "errorCount"):
        counters += [("components", id, "metrics", key) for id in state["components"]]
    for path in counters:
        with at_place(".".join(map(str, ("state", *path)))):
            _check_counter(lookup(state, path))


def _check_counter(count: int) -> None:
    if not 0 <= count <= MAX_SEQ:
        raise SessionwireError("invalid", "a count is from 0 to 10^14.")


def _add_unused(ids: set[str], id: str) -> None:
    if id in ids:
        raise SessionwireError("invalid", f"the id {quote(id)} is repeated.")
    ids.add(id)


def _check_messages(tx: Transaction, messages: list[Message], depth: int) -> None:
    ids: set[str] = set()
    for number, message in enumerate(messages):
        with at_place(f"messages[{number}]"):
            convert({"messageId": message["id"]}, MessageRemove, "id")
            _add_unused(ids, message["id"])
            check_value("message", message, depth)
            check_content(message["type"], message["content"])
            check_parts(cast(list[Object], message.get("parts", [])), from_user=False)
            # An ending always passes, so a message can be somewhat past its own limit.
            if (size := len(encode(message))) > tx.settings.max_event_bytes:
                raise transcript.too_large(tx, size)
        if message["status"] in transcript.OPEN:
            message["status"] = "interrupted"


def _adopt_components(tx: Transaction, live: Object, kept: set[str]) -> None:
    _check_count("components", len(live), tx.settings.max_components)
    tx.set(("components",), {id: each | {"id": id} for id, each in live.items()})
    tx.set_internal(("components",), {id: tx.steady for id in live if id not in kept})


def _archive_components(tx: Transaction, archived: list[Component], ids: set[str]) -> None:
    for number, component in enumerate(archived):
        with at_place(f"components[{number}]"):
            convert({"componentId": component["id"]}, ComponentUpdate, "id")
            _add_unused(ids, component["id"])
            _check_count("bytes in one", len(encode(component)), components.archivable_bytes(tx))
            for key in ("interactionCount", "errorCount"):
                _check_counter(lookup(component, ("metrics", key)))
            components.archive(tx, component, rank=number + 1)


def _adopt_forms(tx: Transaction, live: Object, completed: list[Any], marks: Object) -> None:
    _check_count("forms", len(live), tx.settings.max_forms)
    ids = set()
    for number, form in enumerate(completed):
        with at_place(f"forms[{number}]"):
            if form["id"] in ids or form["status"] != "completed":
                raise SessionwireError("invalid", "each is completed, and has an id of its own.")
            ids.add(form["id"])
            copying.file(tx, form, marks.get(form["id"], []), rank=number + 1)
    for id, form in live.items():
        with at_place(f"state.forms.{id}"):
            if form["status"] == "completed" and id not in ids:
                raise SessionwireError("invalid", 'it is completed, but "forms" lacks it.')
            copying.adopt(tx, form | {"id": id}, marks.get(id, []))


def _check_count(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise SessionwireError(
            "too_large", f"This session has {count} {what}, and the limit is {limit}."
        )
