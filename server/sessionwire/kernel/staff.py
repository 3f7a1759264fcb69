"""What only staff may see, and a state or an event without it.

Staff content lives under keys of the state that are all its own, so users' patches fit whether or
not it is there. An event that differs by audience is one *staff line* of the log: `!`, what
users get of it, a tab, and the event as staff get it. So it stays staff's whatever the app becomes.
"""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder, encode

from sessionwire.protocol.frames import Event
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Patch, Step
from sessionwire.protocol.state import STAFF_KEYS, Audience

from .internal_state import InternalState
from .transaction import Transaction

LINE_START = b"!"
TAB = ord("\t")
"""No encoded event has one, so it also finds a staff line among joined events."""


class UsersShare(Struct, omit_defaults=True):
    """How to get the users' event from the staff's."""

    without: list[str]
    """The keys whose steps are left out."""
    data: Object | None = None


class _Stamp(Struct):
    session: str
    seq: int
    at: int


_decode_share = Decoder(UsersShare | None).decode
_decode_stamp = Decoder(_Stamp).decode
_decode_event = Decoder(Event).decode


# The state


def keys(internal: InternalState) -> Collection[str]:
    """The keys that this session keeps for staff, whatever the app's features say today."""
    return STAFF_KEYS.union(internal["staffKeys"]) if internal["staffKeys"] else STAFF_KEYS


def state_for(audience: Audience, state: Any, internal: InternalState) -> Any:
    """It shares its values with the state."""
    if audience == "staff" or not internal["hadStaff"]:
        return state
    return divide(state, keys(internal))[0]


def divide(state: Mapping[str, Any], staff_keys: Collection[str]) -> tuple[Object, Object]:
    """The users' part, and the staff's."""
    users = dict(state)
    return users, {key: users.pop(key) for key in staff_keys if key in users}


def divide_steps(patch: Patch, staff_keys: Collection[str]) -> tuple[list[Step], list[Step]]:
    users = [step for step in patch if step[1][0] not in staff_keys]
    return users, [step for step in patch if step[1][0] in staff_keys]


def claim_keys(tx: Transaction) -> list[str]:
    """The staff keys that the patch changes. A staff feature's key becomes one when it is made."""
    known, declared, changed = keys(tx.internal), tx.features.staff_keys, []
    for key in dict.fromkeys(step[1][0] for step in tx.patch):
        if key in known:
            changed.append(key)
        elif key in declared and key not in tx.state:
            changed.append(key)
            tx.internal_patch.insert(0, ("add", ("staffKeys",), key))
        else:
            assert tx.audience != "staff", f"an event for staff changes {key}, which users have"
    return changed


def exposed_keys(tx: Transaction) -> list[str]:
    """The keys that users have, although the app has since made their features staff's."""
    known = keys(tx.internal)
    return sorted(key for key in tx.features.staff_keys if key in tx.state and key not in known)


# Events


def line(share: UsersShare | None, event: bytes) -> bytes:
    """With no share, the event is hidden from users."""
    return b"%b%b\t%b" % (LINE_START, encode(share), event)


def read_line(line: bytes) -> tuple[UsersShare | None, bytes]:
    head, _, event = line.partition(b"\t")
    return _decode_share(head[1:]), event


def event_for(audience: Audience, line: bytes) -> bytes:
    """What a subscriber gets for a line of the log that holds an event."""
    if not line.startswith(LINE_START):
        return line
    if audience == "staff":
        return line[line.index(TAB) + 1 :]
    share, encoded = read_line(line)
    if not share:
        at = _decode_stamp(encoded)
        return encode(
            Event(session=at.session, seq=at.seq, at=at.at, name="hidden", data={}, patch=[])
        )
    event = _decode_event(encoded)
    event.patch = divide_steps(event.patch, share.without)[0]
    if share.data is not None:
        event.data = share.data
    return encode(event)
