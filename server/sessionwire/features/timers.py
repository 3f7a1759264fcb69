"""An app's timers. They live in the internal state, so no client and no copy gets them."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NotRequired, TypedDict

from msgspec.json import encode

from sessionwire.kernel import transaction
from sessionwire.kernel.feature import Feature, NewEvent, Timer
from sessionwire.kernel.internal_state import InternalState
from sessionwire.protocol import ops
from sessionwire.protocol.errors import SessionwireError, quote

MIN_EVERY_MS = 100
"""The scheduler looks for due sessions no more often than this."""


class StoredTimer(TypedDict):
    name: str
    data: ops.Object
    due: int
    isWallTime: NotRequired[bool]
    """Whether `due` is a time on the wall clock, and not a steady time."""
    every: NotRequired[int]
    setAt: int
    queues: NotRequired[list[str]]
    """Its handlers' queues when it was set, since a node that lacks the handlers may fire it."""


class TimersInternalState(InternalState):
    timers: dict[str, StoredTimer]


class Transaction(transaction.Transaction):
    """Only tells the type checker about this feature's key."""

    internal: TimersInternalState


def feature() -> Feature[Transaction]:
    return Feature(
        "timers",
        ops={ops.TimerSet: _set, ops.TimerCancel: _cancel},
        events=(),
        internal_state=lambda: {"timers": {}},
        timers=_timers,
        on_clear=_cancel_all,
    )


def is_timer_name(name: str) -> bool:
    return bool(re.fullmatch(ops.TIMER_NAME, name))


def _set(tx: Transaction, op: ops.TimerSet) -> None:
    _check(tx, op)
    timer = StoredTimer(
        name=op.name_, data=op.data or {}, due=tx.steady + (op.after or 0), setAt=tx.steady
    )
    if op.at is not None:
        timer["due"], timer["isWallTime"] = op.at, True
    if op.every is not None:
        timer["every"] = op.every
    elif queues := tx.registry.handled_anywhere.get(op.name_):
        timer["queues"] = sorted(queues)
    tx.set_internal(("timers", op.key), timer)
    tx.wake_by(_deadline(tx, timer))


def _check(tx: Transaction, op: ops.TimerSet) -> None:
    if not is_timer_name(op.name_):
        raise SessionwireError(
            "invalid",
            f'"name" is {quote(op.name_)}, but must be "timer-" and then 1 to 100 of the '
            "characters A-Z a-z 0-9 . _ : -",
        )
    if (op.after is None) == (op.at is None):
        raise SessionwireError("invalid", 'A timer takes either "after" or "at".')
    if op.every is not None and op.every < MIN_EVERY_MS:
        raise SessionwireError(
            "invalid", f'"every" is {op.every} ms, but must be at least {MIN_EVERY_MS} ms.'
        )
    if (size := len(encode(op.data))) > (limit := tx.settings.max_timer_bytes):
        raise SessionwireError(
            "too_large", f'This timer\'s "data" takes {size} bytes, and the limit is {limit}.'
        )
    timers = tx.internal["timers"]
    if op.key not in timers and len(timers) >= (limit := tx.settings.max_timers):
        raise SessionwireError(
            "too_large", f"A session has at most {limit} timers. Cancel one first."
        )


def _cancel(tx: Transaction, op: ops.TimerCancel) -> None:
    if op.key in tx.internal["timers"]:
        tx.delete_internal(("timers", op.key))


def _cancel_all(tx: Transaction) -> None:
    if tx.internal["timers"]:
        tx.set_internal(("timers",), {})


def _timers(tx: Transaction) -> Iterator[Timer]:
    for key, timer in tx.internal["timers"].items():
        series = f"{timer['setAt']} {key}" if "every" in timer else ""
        yield Timer(_deadline(tx, timer), partial(_fire, key), series, timer.get("queues", ()))


def _deadline(tx: Transaction, timer: StoredTimer) -> int:
    return timer["due"] + (tx.steady - tx.wall if "isWallTime" in timer else 0)


def _fire(key: str, tx: Transaction) -> NewEvent:
    timer = tx.internal["timers"][key]
    if every := timer.get("every"):
        # Stay on schedule, and skip any repeats that were missed.
        late = tx.steady - _deadline(tx, timer)
        tx.set_internal(("timers", key, "due"), tx.steady + every - late % every)
        if "isWallTime" in timer:
            tx.delete_internal(("timers", key, "isWallTime"))
    else:
        tx.delete_internal(("timers", key))
    tx.audience = "staff"
    return timer["name"], timer["data"]
