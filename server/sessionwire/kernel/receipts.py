"""What became of each op in a session, so that a late copy gets the same answer.

A receipt's key is a hash of the subject and the op's id, so it can outlive an erase. Its value is:

- `true`, for an op that applied;
- `[highest, *gaps]`, for a writer of counted ids, with each gap below as `[first, last]`;
- `{digest: [code, message]}`, for the refused ops with that id. The digest `""` stands for any.
  A third item, `"staff"`, keeps the message from the same subject as a user.

The newest receipts are in memory and in the checkpoint. Older ones are in the archive.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from msgspec.json import encode

from sessionwire.protocol.errors import SessionwireError
from sessionwire.records import Row

from .transaction import Transaction, TransientRefusal

RECENT = 1000
MAX_GAPS = 100
MAX_DIGESTS = 10
MAX_MESSAGE_CHARACTERS = 1000

Changes = dict[str, Any]

_SEND_ANEW = "Send it under a new id if it should still apply."


class Receipts:
    __slots__ = ("archived", "recent")

    def __init__(self, recent: Changes | None = None, archived: int = 0) -> None:
        self.recent = recent or {}  # In order of last use.
        self.archived = archived  # How many have moved to the archive. It is also their top rank.

    def find(self, tx: Transaction, key: str) -> Any:
        found = self.recent.get(key)
        if found is None and self.archived and (row := tx.get_row("op", key)):
            return row.value
        return found

    def update(self, changes: Mapping[str, Any]) -> list[Row]:
        """Returns the rows that have to move to the archive."""
        recent, rows = self.recent, []
        for key, value in changes.items():
            recent.pop(key, None)
            recent[key] = value
            if len(recent) > RECENT:
                oldest = next(iter(recent))
                self.archived += 1
                rows.append(Row("op", oldest, self.archived, encode(_bare(recent.pop(oldest)))))
        return rows

    def drop_messages(self) -> None:
        self.recent = {key: _bare(value) for key, value in self.recent.items()}


class Receipt:
    """Looks up one op. If an earlier copy of the op was refused, this raises the same error."""

    __slots__ = ("_id", "_known", "_tx", "_writer", "applied", "is_duplicate")

    def __init__(
        self, receipts: Receipts, tx: Transaction, op_id: str, digest: Callable[[], str]
    ) -> None:
        self._tx, self._id = tx, op_id
        self._writer, n = writer_and_number(op_id)
        key = writer_key(tx.by, self._writer) if n else op_key(tx.by, op_id)
        self._known = known = receipts.find(tx, key)
        self.applied: Changes = {key: counted(known, n) if n else True}
        """What to store if the op applies."""
        if not n:
            self.is_duplicate = known is True
            if type(known) is dict:
                _raise_if_refused(tx, known, digest())
            return
        self.is_duplicate = known is not None and n <= known[0]
        if self.is_duplicate:
            _raise_if_refused(tx, receipts.find(tx, op_key(tx.by, op_id)) or {}, "")
            if any(first <= n <= last for first, last in known[1:]):
                problem = "Later ops of this writer have overtaken this one."
                raise SessionwireError("conflict", f"{problem} {_SEND_ANEW}")

    def refused(self, refusal: SessionwireError, digest: Callable[[], str]) -> Changes:
        """What to store for a refusal. A plain id stays free for a correction; a number doesn't."""
        key = op_key(self._tx.by, self._id)
        answer = [refusal.code, refusal.message[:MAX_MESSAGE_CHARACTERS]]
        if self._tx.is_staff:
            answer.append("staff")
        if self._writer:
            return {key: {"": answer}, **self.applied}
        if isinstance(refusal, TransientRefusal):
            return {}
        earlier = _bare(self._known or {})
        return {key: {**earlier, digest() if len(earlier) < MAX_DIGESTS else "": answer}}


def writer_and_number(op_id: str) -> tuple[str, int]:
    """Splits a counted id, `#WRITER:N`. Any other id gives `("", 0)`."""
    if op_id[0] == "#":
        writer, _, n = op_id.rpartition(":")
        if len(writer) > 1 and len(n) < 16 and n.isascii() and n.isdigit() and n[0] != "0":
            return writer, int(n)
    return "", 0


def op_key(by: str, op_id: str) -> str:
    return blake2b(encode((by, op_id)), digest_size=12).hexdigest()


@lru_cache(4096)
def writer_key(by: str, writer: str) -> str:
    return op_key(by, writer) + "#"


def counted(known: list[Any] | None, n: int) -> list[Any]:
    """A writer's receipt after its op `n`."""
    if known == [n - 1]:  # The usual case.
        return [n]
    highest, *gaps = known or [0]
    if n > highest + 1:
        gaps.append([highest + 1, n - 1])
        if len(gaps) > MAX_GAPS:  # What lies between the oldest two is refused from now on.
            gaps[:2] = [[gaps[0][0], gaps[1][1]]]
    return [n, *gaps]


def _raise_if_refused(tx: Transaction, refusals: dict[str, Any], digest: str) -> None:
    if answer := refusals.get(digest) or refusals.get(""):
        message = answer[1] if tx.is_staff or len(answer) == 2 else ""
        raise SessionwireError(answer[0], message or f"This op was refused before. {_SEND_ANEW}")


def _bare(value: Any) -> Any:
    """The receipt without the messages of refusals, which can quote what was sent."""
    if type(value) is dict:
        return {digest: [code, ""] for digest, (code, *_) in value.items()}
    return value
