"""Which messages may still be answered, after the Stops, takeovers, retries and switches so far."""

from .transaction import Transaction

REMEMBERED = 50
"""For how many messages the latest retry is kept, and for how many the latest switch."""


def is_stopped(tx: Transaction, rank: int) -> bool:
    internal = tx.internal
    return (rank <= internal["stopped"] and rank not in internal["spared"]) or is_switched(tx, rank)


def is_switched(tx: Transaction, rank: int) -> bool:
    return any(first <= rank <= last for first, last in tx.internal["switched"])


def record_stop(tx: Transaction, last: int) -> None:
    """A person wants no answer to the questions up to this rank."""
    for key in ("stopped", "dueAfter"):
        tx.set_internal((key,), max(tx.internal[key], last))
    tx.set_internal(("spared",), [rank for rank in tx.internal["spared"] if rank > last])


def record_takeover(tx: Transaction, spared: list[int]) -> None:
    tx.set_internal(("stopped",), tx.seq)
    tx.set_internal(("spared",), spared)


def spare(tx: Transaction, rank: int) -> None:
    tx.set_internal(("spared",), [*tx.internal["spared"], rank])


def asked_by(tx: Transaction, seq: int) -> int:
    """The rank up to which the questions were asked, or last retried, by this `seq`."""
    # A retry leaves no question after its own, so all later ones were asked after it.
    retried_since = [rank - 1 for rank, at in tx.internal["retried"] if at > seq]
    return min(seq, tx.seq - 1, *retried_since)


def record_retry(tx: Transaction, rank: int) -> None:
    """The message may be answered again."""
    for key in ("stopped", "dueAfter"):
        tx.set_internal((key,), min(tx.internal[key], rank - 1))
    tx.set_internal(("switched",), _switched_before(tx, rank))
    retried = [*_retried_before(tx, rank), [rank, tx.seq]]
    if len(retried) > REMEMBERED:  # Merge the oldest two. A late Stop then stops less, never more.
        retried[:2] = [[retried[0][0], retried[1][1]]]
    tx.set_internal(("retried",), retried)


def record_switch(tx: Transaction, rank: int) -> None:
    """Refuse the answers that have yet to begin, since they are for the other version."""
    tx.set_internal(("switched",), [*_switched_before(tx, rank), [rank, tx.seq]][-REMEMBERED:])
    tx.set_internal(("retried",), _retried_before(tx, rank))


def _switched_before(tx: Transaction, rank: int) -> list[list[int]]:
    return [[first, min(last, rank - 1)] for first, last in tx.internal["switched"] if first < rank]


def _retried_before(tx: Transaction, rank: int) -> list[list[int]]:
    return [retry for retry in tx.internal["retried"] if retry[0] < rank]
