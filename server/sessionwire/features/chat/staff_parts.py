"""Writing the parts that only staff see.

One that asks a person also has a *stub* among the message's own parts. The stub shows that it
waits, and holds as much of the answer as users may see.
"""

from collections.abc import Mapping
from typing import Any, cast

import orjson

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Path, lookup
from sessionwire.protocol.staff import is_asked, staff_parts_of
from sessionwire.protocol.state import Message, Part
from sessionwire.protocol.values import same

from . import stored_parts
from .parts import staff_part_index
from .transaction import Transaction

_STUB_KEYS = ("id", "type", "name", "state", "approval")
_ANSWER_KEYS = ("response", "respondedBy")
_PLACE_KEYS = ("after", "textOffset")


def split(parts: list[Object]) -> tuple[list[Object], list[Part]]:
    """A whole list of parts, as those for users and those for staff."""
    shown: list[Object] = []
    hidden: list[Part] = []
    for part in parts:
        if part.get("audience") != "staff":
            shown.append(part)
            continue
        stub = stub_of(part, {})
        hidden.append(_for_staff(part, stub, {"after": shown[-1]["id"]} if shown else {}))
        if stub:
            shown.append(stub)
    return shown, hidden


def is_for_staff(tx: Transaction, message_id: str, part: Object) -> bool:
    """A part that replaces a staff part is for staff, even if it has no `audience`."""
    if staff_part_index(tx, message_id, part["id"]) is None:
        return part.get("audience") == "staff"
    if part.get("audience") == "user":
        raise SessionwireError(
            "conflict", f"The part {quote(part['id'])} is for staff. Give this one another id."
        )
    return True


def stub_of(part: Object, old: Mapping[str, Any]) -> Object | None:
    """`old` is what users have of this part so far."""
    if not (old or is_asked(part)):
        return None
    if part["type"] in ("text", "reasoning", "file"):
        raise SessionwireError(
            "invalid",
            f"The part {quote(part['id'])} has the type {quote(part['type'])}. For staff, such a"
            " part can't await an answer, or replace one that users see.",
        )
    if part.get("runsOn") == "client":
        raise SessionwireError(
            "invalid",
            f"The part {quote(part['id'])} runs on the client, which needs its input. It can't be"
            " for staff.",
        )
    is_answered = is_asked(part) and part.get("state") != "awaiting"
    keys = _STUB_KEYS + _ANSWER_KEYS if is_answered else _STUB_KEYS
    # Users keep a response that they already see. Any other counts as staff's.
    shown = part if _same_response(old, part) else _with_verdict(part)
    return {key: shown[key] for key in keys if key in shown}


def _same_response(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return same(one.get("response"), other.get("response"))


def _with_verdict(part: Object) -> Object:
    """The part with its response cut to yes or no, without remarks or edited arguments."""
    if isinstance(part.get("response"), bool | None):
        return part
    rest = dict(part)
    verdict = lookup(rest.pop("response"), ("approved",))
    return rest | {"response": verdict} if type(verdict) is bool else rest


def put(tx: Transaction, message: Message, part: Object, stub: Object | None) -> bool:
    """Add or replace a staff part of an open message. Returns whether that changes it."""
    id, parts = message["id"], staff_parts_of(tx.state, message["id"])
    index = staff_part_index(tx, id, part["id"])
    new = _for_staff(part, stub, _end_of(message) if index is None else parts[index])
    if not parts:
        stored_parts.hold(tx, id, [new])
        return True
    size = tx.internal["staffSizes"][id] + len(orjson.dumps(new))
    if index is None:
        tx.add(("staff", "parts", id), new)
        size += len(",")
    elif same(parts[index], new):
        return False
    else:
        tx.set(("staff", "parts", id, index), new)
        size -= len(orjson.dumps(parts[index]))
    stored_parts.resize(tx, id, size)
    stored_parts.make_room(tx, id, size)
    return True


def follow_new_stub(tx: Transaction, message: Message, part_id: str) -> None:
    """A stub joins the end of the users' parts, so the staff parts after its own now follow it."""
    if (index := staff_part_index(tx, message["id"], part_id)) is None:
        return
    parts, last = staff_parts_of(tx.state, message["id"]), _end_of(message).get("after")
    for later in range(index + 1, len(parts)):
        if parts[later].get("after") == last:
            tx.set(("staff", "parts", message["id"], later, "after"), part_id)


def record_answer(tx: Transaction, message_id: str, stub: Part, answer: Object) -> Object:
    """Store the private keys of an answer in the staff part, if any. Returns the other keys."""
    if (index := staff_part_index(tx, message_id, stub["id"])) is None:
        return answer
    shown = _with_verdict(answer) if tx.is_staff else answer
    keys = ("reason",) if _same_response(shown, answer) else ("reason", "response")
    private = {key: answer[key] for key in keys if key in answer}
    for key, value in {"state": "responded", **private}.items():
        tx.set(("staff", "parts", message_id, index, key), value)
    if private:
        size = tx.internal["staffSizes"][message_id] + len(orjson.dumps(private))
        if tx.is_staff:
            stored_parts.resize(tx, message_id, size)
        else:  # A refusal would tell a user how large the staff parts are.
            tx.set_internal(("staffSizes", message_id), size)
    return {key: value for key, value in shown.items() if key != "reason"}


def text_path(tx: Transaction, message_id: str, part_id: str) -> Path | None:
    index = staff_part_index(tx, message_id, part_id)
    if index is None or type(staff_parts_of(tx.state, message_id)[index].get("text")) is not str:
        return None
    return ("staff", "parts", message_id, index, "text")


def _end_of(message: Message) -> Object:
    """The place for a new staff part. It has an offset, since the text before it may still grow."""
    last = message["parts"][-1] if message.get("parts") else None
    text = last.get("text") if last else message["content"]
    place: Object = {"after": last["id"]} if last else {}
    return place | {"textOffset": len(text)} if type(text) is str else place


def _for_staff(part: Object, stub: Object | None, place: Mapping[str, Any]) -> Part:
    """The part as it is stored for staff: with its place, and without what its stub holds."""
    is_awaiting = part.get("state") == "awaiting"
    has_answer = stub and (is_awaiting or stub.keys() & _ANSWER_KEYS)
    left_out = _PLACE_KEYS + _ANSWER_KEYS if has_answer else _PLACE_KEYS
    kept = {key: value for key, value in part.items() if key not in left_out}
    if stub and not is_awaiting and not _same_response(stub, part):
        kept["response"] = part["response"]
    return cast(
        Part, kept | {"audience": "staff"} | {k: place[k] for k in _PLACE_KEYS if k in place}
    )
