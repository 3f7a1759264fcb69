"""Keeps a state within its limits, at a cost per op that doesn't grow with the state.

One limit is on its size as JSON. The other is on its memory, which can be 25 times that.
"""

from functools import reduce
from operator import getitem
from typing import Any

from msgspec.json import encode

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.patch import Patch, Step
from sessionwire.settings import KIB, MIB

from .overlay import ABSENT, Overlay, step_growth
from .transaction import Transaction

# About what CPython takes.
ITEM, TEXT, KEY, LIST, OBJECT = 32, 48, 56, 56, 152
WIDE_CHARACTER = 4
# A snapshot sends the items of a large value one by one, each with its path.
LONG_PATH, MANY_ITEMS, STEP = 128, 50_000, 96

MEMORY_PER_BYTE = 64  # An upper bound, except for values under very long paths.
LARGE_MEMORY = 4 * MIB
SLOW_TO_MEASURE = 512 * KIB
ALLOWANCE = MIB
"""What each user may add past the limit on memory, so that no one can block the others."""

_SCALARS = (str, int, float, bool)


class StateSize:
    """For a small state it keeps cheap upper bounds. For a large one, the exact sizes."""

    __slots__ = ("_is_slow_to_measure", "is_exact", "memory", "size")

    def __init__(self, at_most: int) -> None:
        self.size = at_most
        self.memory = at_most * MEMORY_PER_BYTE
        self.is_exact = self._is_slow_to_measure = False

    def measure(self, state: Any) -> None:
        if not self.is_exact:
            self.size, self.memory, self.is_exact = len(encode(state)), _memory(state, 0), True
        self._is_slow_to_measure = self.memory > SLOW_TO_MEASURE

    def follow(self, state: Any, patch: Patch, event_bytes: int) -> None:
        """Count a patch from the log."""
        if self.is_exact and self.memory > LARGE_MEMORY // 2:
            size, memory = _growth(state, patch)
        else:
            size, memory, self.is_exact = event_bytes, event_bytes * MEMORY_PER_BYTE, False
        self.size += size
        self.memory += memory

    def admit(
        self, tx: Transaction, state: Any, patch: Patch, event: bytes, memory_limit: int
    ) -> None:
        """Count a patch, or refuse it. The event is any that holds all its steps."""
        limit = tx.settings.max_state_bytes
        # Counting keystrokes and tokens as they are puts off the next measuring.
        if self._is_slow_to_measure and (grown := _scalar_growth(state, patch)):
            size, memory = self.size + grown[0], self.memory + grown[1]
            fits = size <= limit and max(memory, self.memory) <= memory_limit
            if fits and tx.by not in tx.internal["allowances"]:
                self.size, self.memory = size, memory
                return
        at_most = self.memory + len(event) * MEMORY_PER_BYTE
        # One character outside ASCII makes CPython store the whole string wider.
        if tx.is_limited and not event.isascii():
            at_most += self.size * (WIDE_CHARACTER - 1)
        # Exact counting goes on until half the limit is free, or the state would be measured often.
        near = self.is_exact and (self.size > limit // 2 or self.memory > LARGE_MEMORY // 2)
        fits = self.size + len(event) <= limit and at_most <= LARGE_MEMORY
        if fits and not near and at_most <= memory_limit:
            self.size += len(event)
            self.memory, self.is_exact = at_most, False
            return
        self.measure(state)
        size, memory = _growth(state, patch)
        self._check(tx, size, memory, memory_limit)
        self.size += size
        self.memory += memory

    def _check(self, tx: Transaction, size: int, memory: int, memory_limit: int) -> None:
        limit, always = tx.settings.max_state_bytes, tx.ignores_limits
        if size > 0 and self.size + size > limit and not always:
            raise SessionwireError(
                "too_large",
                f"This would grow the session's state to {self.size + size} bytes, past the "
                f"limit of {limit}. Remove something first.",
            )
        if tx.is_limited and not always and max(self.memory, self.memory + memory) > memory_limit:
            self._use_allowance(tx, memory, memory_limit)
        elif tx.by in tx.internal["allowances"] and self.memory <= memory_limit:
            tx.delete_internal(("allowances", tx.by))

    def _use_allowance(self, tx: Transaction, memory: int, limit: int) -> None:
        before = tx.internal["allowances"].get(tx.by, 0)
        if (used := max(0, before + memory)) > ALLOWANCE:
            raise SessionwireError(
                "too_large",
                f"The session's state would take {self.memory + memory} bytes of memory, and you "
                f"can grow it to {limit}. Remove something first, or use fewer lists and objects.",
            )
        if used != before:
            tx.set_internal(("allowances", tx.by), used)


class StaffSize(StateSize):
    """Staff content has the same limits once more. They refuse no user, who would learn of it."""

    __slots__ = ()

    def _check(self, tx: Transaction, size: int, memory: int, memory_limit: int) -> None:
        if tx.ignores_limits or not tx.is_staff:
            return
        if size > 0 and self.size + size > (limit := tx.settings.max_state_bytes):
            problem = f"{self.size + size} bytes, past the limit of {limit}"
        elif tx.is_limited and memory > 0 and self.memory + memory > memory_limit:
            problem = f"{self.memory + memory} bytes of memory, past the limit of {memory_limit}"
        else:
            return
        raise SessionwireError(
            "too_large",
            f"This would grow the session's staff content to {problem}. Remove something first.",
        )


def _scalar_growth(state: Any, patch: Patch) -> tuple[int, int] | None:
    """A quick `_growth`, if each step replaces or extends a number or a text of its own."""
    size = memory = 0
    paths = set()
    for step in patch:
        kind, path, new = step[0], tuple(step[1]), step[-1]
        if type(new) not in _SCALARS or path in paths:  # For a "del", `new` is the path.
            return None
        paths.add(path)
        try:
            old = reduce(getitem, path, state)
        except LookupError:
            return None
        if kind == "set" and type(old) in _SCALARS:
            size += len(encode(new)) - len(encode(old))
            memory += _memory(new, 0) - _memory(old, 0)
        elif type(old) is str and (new.isascii() or not old.isascii()):
            size += len(encode(new)) - len('""')
            memory += len(new) * (1 if old.isascii() else WIDE_CHARACTER)
        else:
            return None
    return size, memory


def _growth(state: Any, patch: Patch) -> tuple[int, int]:
    overlay, size, memory = Overlay(state), 0, 0
    for step in patch:
        target = overlay.target_of(step)
        assert target
        size += step_growth(target, step)
        memory += _step_memory(target, step)
        target.change(step)
    return size, memory


def _step_memory(target: Overlay, step: Step) -> int:
    kind, length = step[0], target.length
    if target.kind is str:
        before = length * (1 if target.is_ascii else WIDE_CHARACTER)
        stays_ascii = target.is_ascii and step[2].isascii()
        return (length + len(step[2])) * (1 if stays_ascii else WIDE_CHARACTER) - before
    path = (*step[1], length) if kind == "add" else step[1]
    above, key = sum(map(_key_length, path[:-1])), path[-1]
    inside = above + _key_length(key)
    old = ABSENT if kind == "add" else target.get(key)
    memory = 0 if kind == "del" else _memory(step[2], inside)
    if old is not ABSENT:
        memory -= _memory(old, inside)
    added = (kind != "del") - (old is not ABSENT)
    memory += _items(length + added, above) - _items(length, above)
    return memory + added * (KEY + len(key)) if isinstance(key, str) else memory


def _key_length(key: str | int) -> int:
    return 3 + len(key) if isinstance(key, str) else 3


def _items(count: int, path_length: int) -> int:
    memory = count * (ITEM + path_length - LONG_PATH if path_length > LONG_PATH else ITEM)
    return memory + (count - MANY_ITEMS) * STEP if count > MANY_ITEMS else memory


def _memory(value: Any, path_length: int) -> int:
    kind = type(value)
    if kind is str:
        return TEXT + len(value) * (1 if value.isascii() else WIDE_CHARACTER)
    if kind is dict:
        memory = OBJECT + _items(len(value), path_length)
        for key, item in value.items():
            memory += KEY + len(key) + _memory(item, path_length + 3 + len(key))
        return memory
    if kind is list:
        memory = LIST + _items(len(value), path_length) if value else LIST
        for item in value:
            if type(item) is not int:
                memory += _memory(item, path_length + 3)
        return memory
    return 0
