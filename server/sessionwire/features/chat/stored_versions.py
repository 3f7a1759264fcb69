"""How the versions that are not current are kept in the archive.

A version's *line* is its message and what followed. Each message of it is a `line` row, and the
rows of a line have adjacent ranks, so that one read gets them. A `versions` row, with the key and
the rank of the versioned message, says where its lines are. A later message in a line keeps its own
rows, which is all that nesting takes. Staff parts are in a `lineParts` row with the key and the
rank of their message's.
"""

from collections.abc import Iterator, Mapping
from typing import NotRequired, TypedDict

import orjson

from sessionwire.protocol.staff import with_staff_parts
from sessionwire.protocol.state import EarlierTool, Message, Part
from sessionwire.records import UNBOUNDED, RowRange

from . import earlier_tools, stored_parts
from .entry import Entry
from .transaction import Transaction


class Version(TypedDict):
    version: int
    ids: list[str]
    """Those of its line, oldest first."""
    top: int
    """The rank of the first message's row. They count down, since ranges are read that way."""
    reach: int
    """No message in it, or in a version nested in it, ranks higher."""
    assigneeRank: int
    """The session's, when this version was last current."""
    tools: list[EarlierTool]
    staffTools: NotRequired[list[EarlierTool]]
    """The same with their staff parts, if that makes a difference."""


def of(tx: Transaction, message_id: str) -> list[Version]:
    row = tx.internal["lineRank"] and tx.get_row("versions", message_id)
    return row.value if row else []


def with_staff_tools(tx: Transaction, entries: list[Entry]) -> dict[str, list[Version]]:
    """By id, the other versions of those messages whose `earlierTools` say more for staff."""
    ranks = [entry.rank for entry in entries if "versions" in entry.message]
    if not (ranks and tx.internal["hasPartRows"]):
        return {}
    rows = tx.get_rows(RowRange("versions", min(ranks) - 1, max(ranks) + 1))
    return {row.key: row.value for row in rows if any("staffTools" in each for each in row.value)}


def has_id(tx: Transaction, message_id: str) -> bool:
    return bool(tx.internal["lineRank"] and tx.get_row("line", _key(message_id)))


def read(
    tx: Transaction, version: Version, skip: int = 0, max_bytes: int = UNBOUNDED
) -> list[Entry]:
    """The line, oldest first. `max_bytes` holds for its messages, and for their staff parts."""
    top, length = version["top"], len(version["ids"])
    span = RowRange("line", after=top - length, before=top - skip + 1, max_bytes=max_bytes)
    parts = _staff_parts(tx, span)
    return [_entry(row.value, parts.get(row.key)) for row in tx.get_rows(span)]


def read_all(tx: Transaction) -> Iterator[tuple[Version, list[Entry]]]:
    if not tx.internal["lineRank"]:
        return
    indexes = tx.get_rows(RowRange("versions"))
    rows = {row.key: row.value for row in tx.get_rows(RowRange("line"))}
    parts = _staff_parts(tx, RowRange("line"))
    for index in reversed(indexes):
        for version in index.value:
            yield version, [_entry(rows[key], parts.get(key)) for key in _keys(version)]


def put_line(
    tx: Transaction,
    line: list[Entry],
    nested: Mapping[str, list[Version]],
    *,
    above: int,
    reach: int,
    assignee_rank: int,
) -> Version:
    """Store a line in rows that rank higher than `above`. Its first message names the version.

    `nested` has the other versions of its later messages, at least where those have `staffTools`.
    """
    messages = [entry.message for entry in line]
    first = messages[0] = messages[0].copy()
    first.pop("earlierTools", None)
    number = first.setdefault("version", 1)
    version = Version(
        version=number,
        ids=[message["id"] for message in messages],
        top=above + len(line),
        reach=reach,
        assigneeRank=assignee_rank,
        tools=earlier_tools.of_line(tx, number, messages),
    )
    for_staff = []
    for n, key in enumerate(_keys(version)):
        tx.put_row("line", key, version["top"] - n, (line[n].rank, messages[n]))
        if parts := line[n].staff_parts:
            stored_parts.put_row(tx, "lineParts", key, version["top"] - n, parts)
        others = nested.get(messages[n]["id"], ()) if n else ()
        for_staff.append(earlier_tools.for_staff(tx, with_staff_parts(messages[n], parts), others))
    if (staff_tools := earlier_tools.of_line(tx, number, for_staff)) != version["tools"]:
        version["staffTools"] = staff_tools
    tx.set_internal(("lineRank",), version["top"])
    return version


def put_index(tx: Transaction, entry: Entry, versions: list[Version]) -> None:
    tx.put_row("versions", entry.message["id"], entry.rank, versions)


def delete_line(tx: Transaction, version: Version) -> None:
    for key in _keys(version):
        tx.delete_row("line", key)
        if tx.internal["hasPartRows"]:
            tx.delete_row("lineParts", key)


def delete_all(tx: Transaction, entry: Entry) -> None:
    """Delete a message's versions, and those of the messages in them."""
    if "versions" not in entry.message:
        return
    to_delete = {entry.message["id"]}
    reach = max((each["reach"] for each in of(tx, entry.message["id"])), default=entry.rank)
    for index in reversed(tx.get_rows(RowRange("versions", entry.rank - 1, reach + 1))):
        if index.key in to_delete:
            tx.delete_row("versions", index.key)
            for version in index.value:
                to_delete.update(version["ids"])
                delete_line(tx, version)


def _staff_parts(tx: Transaction, span: RowRange) -> dict[str, list[Part]]:
    rows = tx.get_rows(span._replace(kind="lineParts")) if tx.internal["hasPartRows"] else ()
    return {row.key: row.value for row in rows}


def _entry(row: tuple[int, Message], staff_parts: list[Part] | None) -> Entry:
    rank, message = row
    return Entry(message, rank, len(orjson.dumps(message)), None, staff_parts or ())


def _keys(version: Version) -> list[str]:
    first, *later = version["ids"]
    return [_key(first, version["version"]), *map(_key, later)]


def _key(message_id: str, version: int = 0) -> str:
    """Only a line's first message is stored more than once, so only its key needs the version."""
    return f"{version}:{message_id}"
