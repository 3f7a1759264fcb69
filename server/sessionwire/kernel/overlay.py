"""Trying steps on a value, at a cost that depends on the steps and not on the value's size."""

from bisect import bisect_right, insort
from typing import Any

from msgspec.json import encode

from sessionwire.protocol.patch import Patch, Path, Step
from sessionwire.protocol.values import same

ABSENT: Any = object()


class Overlay:
    """An object, a list or a text with changes laid over it. The original stays as it is."""

    __slots__ = ("_changes", "_original", "_removed", "is_ascii", "kind", "length")

    def __init__(self, original: Any) -> None:
        self._original = original
        self._changes: dict[Any, Any] = {}  # In a list, by the index before any removal.
        self._removed: list[int] = []  # Those indexes, sorted.
        self.kind = type(original)
        self.length = len(original)
        self.is_ascii = self.kind is str and original.isascii()

    def has(self, key: str | int) -> bool:
        if self.kind is list:
            return type(key) is int and key < self.length
        return self.kind is dict and self._item(key) is not ABSENT

    def at(self, path: Path) -> "Overlay | None":
        """The object, list or text at this path, if there is one."""
        node = self
        for key in path:
            if node.kind is not dict and not node.has(key):
                return None
            item = node._item(slot := node._slot(key) if node._removed else key)
            if type(item) in (dict, list, str):
                item = node._changes[slot] = Overlay(item)
            elif type(item) is not Overlay:
                return None
            node = item
        return node

    def target_of(self, step: Step) -> "Overlay | None":
        """What the step changes. Its path must not be empty."""
        return self.at(step[1] if step[0] == "add" else step[1][:-1])

    def change(self, step: Step) -> None:
        """Carry out a step whose target this is."""
        kind, key = step[0], step[1][-1]
        if kind == "add":
            self._changes[self.length + len(self._removed)] = step[2]
            self.length += len(step[2]) if self.kind is str else 1
            self.is_ascii = self.is_ascii and step[2].isascii()
        elif kind == "set":
            self.length += not self.has(key)
            self._changes[self._slot(key)] = step[2]
        else:
            self._changes[slot := self._slot(key)] = ABSENT
            self.length -= 1
            if self.kind is list:
                insort(self._removed, slot)

    def get(self, key: str | int) -> Any:
        """An item as a plain value, or ABSENT."""
        return _plain(self._item(self._slot(key)))

    def value(self) -> Any:
        """It shares all that is unchanged with the original."""
        if not self._changes:
            return self._original
        if self.kind is str:
            return "".join((self._original, *self._changes.values()))
        items = self._original.copy()
        if self.kind is list:
            items += [ABSENT] * (self.length + len(self._removed) - len(items))
        for slot, item in self._changes.items():
            items[slot] = _plain(item)
            if item is ABSENT and self.kind is dict:
                del items[slot]
        for slot in reversed(self._removed):
            del items[slot]
        return items

    def differs_at(self, key: str | int, original: Any) -> bool:
        item = self._item(key)
        if type(item) is Overlay and item._original is original:
            return item._differs()
        return not same(_plain(item), original)

    def _differs(self) -> bool:
        original = self._original
        if self.length != len(original) or self.kind is str:
            return self.length != len(original)
        if self._removed:
            ends_alike = not original or same(self.get(self.length - 1), original[-1])
            return not (ends_alike and same(self.value(), original))
        return any(
            self.differs_at(key, original[key] if self.kind is list else original.get(key, ABSENT))
            for key in self._changes
        )

    def _slot(self, key: Any) -> Any:
        if not (removed := self._removed):
            return key
        return key + bisect_right(range(len(removed)), key, key=lambda n: removed[n] - n)

    def _item(self, slot: Any) -> Any:
        if slot in self._changes:
            return self._changes[slot]
        return self._original[slot] if self.kind is list else self._original.get(slot, ABSENT)


def _plain(item: Any) -> Any:
    return item.value() if type(item) is Overlay else item


def growth(value: Any, patch: Patch) -> int:
    """How many bytes the patch adds to the value's JSON."""
    overlay, total = Overlay(value), 0
    for step in patch:
        target = overlay.target_of(step)
        assert target
        total += step_growth(target, step)
        target.change(step)
    return total


def step_growth(target: Overlay, step: Step) -> int:
    if step[0] == "add":
        return len(encode(step[2])) + (-2 if target.kind is str else bool(target.length))
    old = target.get(key := step[1][-1])
    key_bytes = len(encode(key)) + 1 if target.kind is dict else 0
    if step[0] == "del":
        return -(key_bytes + len(encode(old)) + (target.length > 1))
    if old is ABSENT:
        return key_bytes + len(encode(step[2])) + bool(target.length)
    return len(encode(step[2])) - len(encode(old))
