"""The export format. Every version that was released has to stay readable."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta, Struct, field

from sessionwire.features.chat import transcript
from sessionwire.features.forms import copying
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Id, Object
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.state import Component, Form, Message, Metadata
from sessionwire.records import RowRange

from ..transaction import Transaction

FORMAT, VERSION = "sessionwire", 2
MAX_SEQ = 10**14
_BARE_PART = {"id": "", "type": ""}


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
    """Its messages are left out: they are the end of the document's."""

    metadata: Metadata
    context: _Context
    forms: dict[Id, Any]
    components: dict[Id, Any]
    preferences: Object
    workflow: NotRequired[Any]


class _Document(Struct, rename="camel"):
    format: Literal["sessionwire"]
    version: Annotated[int, Meta(ge=1)]
    seq: Annotated[int, Meta(ge=0, le=MAX_SEQ)]
    state: _State
    messages: list[Message]
    forms: list[Form] = field(default_factory=list)
    components: list[Component] = field(default_factory=list)
    kept_components: list[str] = field(default_factory=list)
    sensitive_fields: dict[str, list[Any]] = field(default_factory=dict)
    before_assignee: Annotated[int, Meta(ge=0)] = 0


class _OneForm(Struct):
    form: Form


class _OneComponent(Struct):
    component: Component


_BY_ID: dict[str, type[Struct]] = {"forms": _OneForm, "components": _OneComponent}


def export(tx: Transaction, at: int) -> Object:
    """It shares objects with the state, so encode it before the next turn."""
    if tx.seq == 1:
        raise SessionwireError("not_found", f"The session {quote(tx.state['id'])} has no events.")
    entries = [*transcript.in_state(tx), *transcript.in_archive(tx, RowRange("message"))]
    completed, marks = copying.exported(tx)
    return {
        "format": FORMAT,
        "version": VERSION,
        "session": tx.state["id"],
        "seq": tx.seq - 1,
        "at": at,
        "state": tx.state,
        "messages": [entry.message for entry in sorted(entries, key=attrgetter("rank"))],
        "forms": completed,
        "components": [row.value for row in reversed(tx.get_rows(RowRange("component")))],
        "keptComponents": [
            id for id in tx.state["components"] if id not in tx.internal["components"]
        ],
        "sensitiveFields": marks,
        "beforeAssignee": sum(entry.rank < tx.internal["assigneeRank"] for entry in entries),
    }


def forked(document: Object, up_to: str | None) -> Object:
    document["state"]["metadata"]["forkedFrom"] = document["session"]
    if up_to is not None:
        ids = [message["id"] for message in document["messages"]]
        if up_to not in ids:
            raise SessionwireError("not_found", f'"upTo": there is no message {quote(up_to)}.')
        del document["messages"][ids.index(up_to) + 1 :]
        document["beforeAssignee"] = min(document["beforeAssignee"], ids.index(up_to))
    return document


def check_shape(document: Object) -> None:
    if type(version := document.get("version")) is int and version > VERSION:
        raise SessionwireError(
            "invalid",
            f"This export has version {version}, and this release reads up to {VERSION}. "
            "Upgrade sessionwire.",
        )
    if type(messages := document.get("messages")) is list:
        document = document | {"messages": list(map(_with_bare_parts, messages))}
    convert(document, _Document, "import")
    for key, kind in _BY_ID.items():  # One by one, or an error would not name the id.
        for id, each in document["state"][key].items():
            with at_place(f"state.{key}.{id}"):
                convert({key[:-1]: each}, kind, "its shape")


def _with_bare_parts(message: Any) -> Any:
    """What a part may hold depends on its type, and is for the rules to check, as in an op."""
    if type(message) is dict and type(parts := message.get("parts")) is list:
        return message | {"parts": [_BARE_PART if type(part) is dict else part for part in parts]}
    return message


@contextmanager
def at_place(place: str) -> Iterator[None]:
    try:
        yield
    except SessionwireError as error:
        code: Any = "too_large" if error.code == "too_large" else "invalid"
        raise SessionwireError(code, f"import: in {quote(place)}: {error.message}") from None
