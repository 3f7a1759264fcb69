"""Whole sessions as documents: export, import, and fork, which is one after the other.

Every version of the export format that was released has to stay readable.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from msgspec import Meta, Struct, field
from msgspec.json import encode

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.parsing import convert
from sessionwire.protocol.patch import apply
from sessionwire.protocol.state import Metadata, empty_state, is_app_key
from sessionwire.protocol.values import check_value
from sessionwire.records import Row

from . import sensitive, staff
from .access import MAX_SUBJECT_LENGTH
from .feature import Features
from .transaction import Environment, Transaction

FORMAT, VERSION = "sessionwire", 4
MAX_COUNT = 10**14  # An imported count needs room to go on.


class Copy(NamedTuple):
    """A session to install. It is encoded, since a lost race installs it again."""

    seq: int
    at: int
    state: bytes
    internal: bytes
    archive: list[Row]


class _State(TypedDict):
    metadata: Metadata


class _Document(Struct):
    format: Literal["sessionwire"]
    version: Annotated[int, Meta(ge=1)]
    seq: Annotated[int, Meta(ge=0, le=MAX_COUNT)]
    state: _State
    staff_keys: list[str] = field(default_factory=list, name="staffKeys")
    started_by: Annotated[str, Meta(max_length=MAX_SUBJECT_LENGTH)] = field(
        default="", name="startedBy"
    )


def export(tx: Transaction, at: int) -> Object:
    """The document shares objects with the state, so encode it before the next op."""
    id, seq = tx.state["id"], tx.seq - 1
    if not seq:
        raise SessionwireError("not_found", f"The session {quote(id)} has no events.")
    document = {"format": FORMAT, "version": VERSION, "session": id, "seq": seq, "at": at}
    document["state"] = tx.state
    if tx.internal["staffKeys"]:
        document["staffKeys"] = tx.internal["staffKeys"]
    if tx.internal["startedBy"]:
        document["startedBy"] = tx.internal["startedBy"]
    for feature in tx.features.all:
        document |= feature.export(tx)
    return document


def forked(document: Object, up_to: str | None, features: Features) -> Object:
    document["state"]["metadata"]["forkedFrom"] = document["session"]
    if up_to is not None:
        for feature in features.all:
            feature.truncate(document, up_to)
    return document


def build(document: Any, session: str, env: Environment, now: int, steady: int) -> Copy:
    """From a document, which may hold anything, to a session that every rule can rely on."""
    internal = env.features.empty_internal_state()
    tx = Transaction(env, empty_state(session), internal, {}, {}, 1, now, steady)
    is_export = type(document) is dict and "format" in document
    seq = _read_export(tx, document) if is_export else _read_foreign(tx, document)
    sensitive.detect(tx)
    tx.set_internal(("activeAt",), steady)
    state, limit = encode(apply(tx.state, tx.patch)), env.settings.max_state_bytes
    staffs = staff.divide(tx.state, staff.keys(internal))[1]
    staff_bytes = len(encode(staffs)) - 1 if staffs else 0
    tx.set_internal(("hadStaff",), bool(staffs))
    check_limit("bytes in its state", len(state) - staff_bytes, limit)
    check_limit("bytes of staff content", staff_bytes, limit)
    archive = [Row(kind, key, rank, encode(value)) for kind, key, rank, value in tx.row_changes]
    return Copy(seq, now, state, encode(apply(internal, tx.internal_patch)), archive)


def _read_export(tx: Transaction, document: Object) -> int:
    """Returns the copy's `seq`, which is past every rank."""
    if type(version := document.get("version")) is int and version > VERSION:
        raise SessionwireError(
            "invalid",
            f"This export has version {version}, and this release reads up to {VERSION}. "
            "Upgrade sessionwire.",
        )
    for_staff = {*convert(document, _Document, "import").staff_keys, *tx.features.staff_keys}
    tx.set_internal(("startedBy",), document.get("startedBy", ""))
    for key, value in document["state"].items():
        # An app's state is kept even if this server lacks its feature.
        is_object = type(value) is dict and (key == "staffContext" or is_app_key(key))
        if key == "metadata" or is_object:
            check_nesting(tx, f"state.{key}", value)
            tx.set((key,), value)
            if key in for_staff and is_app_key(key):
                tx.internal["staffKeys"].append(key)
    ranks = [feature.restore(tx, document) for feature in tx.features.all]
    return max(int(document["seq"]), *ranks, 1)


def _read_foreign(tx: Transaction, document: Any) -> int:
    formats = [each for feature in tx.features.all for each in feature.foreign_formats]
    for each in formats:
        if type(document) is dict and each.matches(document):
            each.read(tx, document)
            return 1
    kinds = ['an export, which is an object with "format": "sessionwire"']
    kinds += [each.description for each in formats]
    raise SessionwireError("invalid", f"This is neither {', nor '.join(kinds)}.")


# Checks for the features' `restore`


@contextmanager
def at_place(place: str) -> Iterator[None]:
    """Makes an error name the place in the document."""
    try:
        yield
    except SessionwireError as error:
        code: Any = "too_large" if error.code == "too_large" else "invalid"
        raise SessionwireError(code, f"import: in {quote(place)}: {error.message}") from None


def check_nesting(tx: Transaction, name: str, value: Any, factor: int = 1) -> None:
    check_value(name, value, factor * (2 * tx.settings.max_depth + 8))  # A field can be deep too.


def check_counter(count: int) -> None:
    if not 0 <= count <= MAX_COUNT:
        raise SessionwireError("invalid", "a count is from 0 to 10^14.")


def check_limit(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise SessionwireError(
            "too_large", f"This session has {count} {what}, and the limit is {limit}."
        )
