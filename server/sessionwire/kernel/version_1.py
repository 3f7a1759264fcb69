"""Reading records of version 1, which name subjects and op ids where later ones have receipts."""

from typing import Any

from .receipts import Changes, Receipts, counted, op_key, writer_and_number, writer_key

RETRACTIONS = ("message-removed", "message-retried", "message-updated", "session-cleared")
"""The events that can take content back. Version 1 kept no `retractedAt`, so they stand in."""


def receipts_of_checkpoint(ids: Any = (), writers: Any = ()) -> Receipts:
    applied: Changes = {op_key(by, op_id): True for by, op_id in ids}
    return Receipts(applied | {writer_key(*name): numbers for name, numbers in writers})


def receipt_of_line(receipts: Receipts, by: str, op_id: str | None) -> Changes:
    if not op_id:
        return {}
    writer, n = writer_and_number(op_id)
    if not n:
        return {op_key(by, op_id): True}
    key = writer_key(by, writer)
    return {key: counted(receipts.recent.get(key), n)}
