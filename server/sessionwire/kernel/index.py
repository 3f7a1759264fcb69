"""Where a summary puts its session in the store's index, and where a filtered list looks.

The index has partitions: one of all sessions, and one for each label. Within a partition, the
sessions that answer every filter alike form a group, in the order of their activity. A list merges
the groups that pass its filters, so it reads no session that it won't show.

`unread` asks who has *not* read a session. So one that some staff have read to its end is also in a
second partition, in a group that names them, and a list takes the groups that don't name the
caller. Those groups are more numerous, and no other filter goes through them.

What is stored depends on this file. A change needs a migration that empties the index.
"""

from functools import lru_cache
from typing import Any

from sessionwire.protocol.queries import SessionsQuery
from sessionwire.records import MAIN_PARTITION, IndexKeys, Selection

from .access import ANONYMOUS, Identity
from .readers import ANYONE_ELSE, KEY_LENGTH, counts_as_staff, reader_key

# A group is a byte of these flags, the assignee's key, and in a second partition readers' keys.
_WAITING = 1
_UNREAD_BY_VISITOR = 2
_UNREAD_BY_ASSIGNEE = 4
_UNREAD_BY_ALL_STAFF = 8

_NOBODY = "." * KEY_LENGTH
_READERS_START = 1 + KEY_LENGTH
_PARTLY_READ = b"!"
_VISITOR = reader_key(ANONYMOUS.sub)


def index_keys(summary: dict[str, Any]) -> IndexKeys:
    """Takes a summary as it is stored."""
    assignee = reader_key(summary["assignee"]) if "assignee" in summary else _NOBODY
    flags, readers = _WAITING if summary.get("waiting") else 0, ""
    if counts := summary.get("unread"):
        default = counts[ANYONE_ELSE]
        if counts.get(_VISITOR, default)[0]:
            flags |= _UNREAD_BY_VISITOR
        if default[1]:
            if counts.get(assignee, default)[1]:
                flags |= _UNREAD_BY_ASSIGNEE
            if staff := summary.get("staffReaders"):
                readers = "".join([key for key in staff if not counts.get(key, default)[1]])
            if not readers:
                flags |= _UNREAD_BY_ALL_STAFF
    return _keys(flags, assignee, readers, *summary.get("labels", ()))


@lru_cache(1024)
def _keys(flags: int, assignee: str, readers: str, *labels: str) -> IndexKeys:
    group = bytes([flags]) + assignee.encode()
    partitions = dict.fromkeys(map(_partition, labels), group)
    if readers:
        for partition in (MAIN_PARTITION, *partitions):
            partitions[_PARTLY_READ + partition] = group + readers.encode()
    return IndexKeys(group, tuple(partitions.items()))


def selections(query: SessionsQuery, who: Identity) -> list[Selection]:
    """They hold every session that passes the filters. With none, it is the whole list.

    They can hold more, as the keys are short hashes and a user's `unread` is not in them.
    """
    partition, own = _partition(query.label), reader_key(who.sub).encode()
    flags, assignee, is_for_other_staff = _WAITING if query.waiting else 0, None, False
    if query.assignee is not None or query.unassigned:
        assignee = (_NOBODY if query.assignee is None else reader_key(query.assignee)).encode()
    if query.unread and who == ANONYMOUS:
        flags |= _UNREAD_BY_VISITOR
    elif query.unread and counts_as_staff(who):
        is_for_other_staff = assignee != own
        flags |= 0 if is_for_other_staff else _UNREAD_BY_ASSIGNEE

    def passes(group: bytes) -> bool:
        return group[0] & flags == flags and assignee in (None, group[1:_READERS_START])

    def is_read_by_nobody(group: bytes) -> bool:
        return passes(group) and bool(group[0] & _UNREAD_BY_ALL_STAFF)

    def is_read_by_others(group: bytes) -> bool:
        starts = range(_READERS_START, len(group), KEY_LENGTH)
        is_named = own in group and any(group.startswith(own, start) for start in starts)
        return not is_named and passes(group)

    if is_for_other_staff:
        return [
            Selection(partition, is_read_by_nobody),
            Selection(_PARTLY_READ + partition, is_read_by_others),
        ]
    return [Selection(partition, passes)] if partition or flags or assignee else []


def _partition(label: str | None) -> bytes:
    return MAIN_PARTITION if label is None else reader_key(label).encode()
