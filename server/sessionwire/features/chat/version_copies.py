"""The versions in an export.

`versions` lists those that are not current, each with its line. `order` has the ids of all messages
and notes in the order in which they were added, since those of different lists interleave.
"""

from bisect import insort
from collections import defaultdict
from itertools import pairwise
from operator import itemgetter

from sessionwire.kernel.copies import at_place
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import VERSION_KEYS, Message

from . import stored_versions
from .entry import Entry
from .stored_versions import Version
from .transaction import Transaction


def export(tx: Transaction, current: list[Entry], notes: list[Entry]) -> Object:
    versions, ranks = [], {entry.message["id"]: entry.rank for entry in (*current, *notes)}
    for version, line in stored_versions.read_all(tx):
        ranks |= {entry.message["id"]: entry.rank for entry in line}
        before = sum(entry.rank < version["assigneeRank"] for entry in line)
        messages = [entry.message for entry in line]
        versions.append({"messages": messages, "beforeAssignee": before, **staff_parts(line)})
    order = {"order": sorted(ranks, key=ranks.__getitem__)} if versions or notes else {}
    return {"versions": versions, **order} if versions else order


def staff_parts(line: list[Entry]) -> Object:
    """The `staffParts` of the document, or of one of its versions."""
    parts = {entry.message["id"]: entry.staff_parts for entry in line if entry.staff_parts}
    return {"staffParts": parts} if parts else {}


def entries_of(line: Object, ranks: dict[str, int]) -> list[Entry]:
    """For the document, or one of its versions."""
    parts = line.get("staffParts", {})
    return [
        Entry(message, ranks[message["id"]], 0, None, parts.get(message["id"], ()))
        for message in line["messages"]
    ]


def drop_orphans(document: Object) -> None:
    """Drop the versions of messages that an export of ours has lost. Nested ones come later."""
    ids, kept = {message["id"] for message in document["messages"]}, []
    for version in document.pop("versions", ()):
        if version["messages"][0]["id"] in ids:
            ids.update(message["id"] for message in version["messages"])
            kept.append(version)
    ids.update(note["id"] for note in document.get("notes", ()))
    document["order"] = [id for id in document.get("order", ()) if id in ids]
    document["versions"] = kept


def ranks_of(document: Object, ids: set[str]) -> dict[str, int]:
    """`ids` has those of all the messages."""
    lines = [each["messages"] for each in (document, *document.get("versions", ()))]
    lines += filter(None, [document.get("notes")])
    order = document.get("order", ()) if lines[1:] else [message["id"] for message in lines[0]]
    ranks = {id: rank for rank, id in enumerate(order, 1)}
    pairs = (pair for line in lines for pair in pairwise(message["id"] for message in line))
    with at_place("order"):
        if len(order) != len(ids) or ranks.keys() != ids:
            raise SessionwireError("invalid", "it must name each message and note once.")
        if any(ranks[first] >= ranks[second] for first, second in pairs):
            raise SessionwireError("invalid", "it must agree with each list of messages.")
    return ranks


def assignee_rank(line: Object, ranks: dict[str, int]) -> int:
    """For the document, or one of its versions."""
    before = line["messages"][: int(line.get("beforeAssignee", 0))]
    return ranks[before[-1]["id"]] + 1 if before else 0


def restore(tx: Transaction, document: Object, ranks: dict[str, int]) -> None:
    stored: dict[str, list[Version]] = defaultdict(list)
    owners: list[Message] = list(document["messages"])
    top, reaches = 0, dict(ranks)
    versions = document.get("versions", ())
    # The nested ones come first, since a version reaches as far as they do.
    for each in sorted(versions, key=lambda each: -ranks[each["messages"][0]["id"]]):
        line = entries_of(each, ranks)
        id = line[0].message["id"]
        reaches[id] = max(reaches[message["id"]] for message in each["messages"])
        version = stored_versions.put_line(
            tx, line, stored, above=top, reach=reaches[id], assignee_rank=assignee_rank(each, ranks)
        )
        insort(stored[id], version, key=itemgetter("version"))
        owners += each["messages"][1:]
        top = version["top"]
    for message in owners:
        others = stored[message["id"]]
        if not (others or message.keys() & VERSION_KEYS):
            continue
        numbers = sorted([message.get("version", 0), *(other["version"] for other in others)])
        if message.get("versions") != len(numbers) or numbers != list(range(1, len(numbers) + 1)):
            with at_place("versions"):
                raise SessionwireError(
                    "invalid", f"the message {quote(message['id'])} must have each version once."
                )
        stored_versions.put_index(tx, Entry(message, ranks[message["id"]], 0, None), others)
