"""Row ids, which stay with a row when other rows are added or removed.

`form["rows"]` has each list's ids, under the list's field with ids in place of row numbers:
`drivers.#k3.cars`. A list that has only ever grown has no entry, and its ids are its row numbers.
"""

from collections import defaultdict
from typing import Any

from sessionwire.protocol.state import Form

from .fields import is_inside, join
from .values import canonical_json


class RowIds:
    def __init__(self, form: Form, seq: int = 0) -> None:
        self._lists = dict(form.get("rows", {}))
        self._seq = seq  # Makes new ids unique.

    def __contains__(self, name: str) -> bool:
        return name in self._lists

    def of(self, name: str, rows: Any) -> list[str]:
        count = len(rows) if type(rows) is list else 0
        ids = self._lists.get(name, [])[:count]
        return ids + [str(number) for number in range(len(ids), count)]

    def saved_in(self, form: Form) -> Form:
        new: Form = {**form, "rows": self._lists}
        if not self._lists:
            del new["rows"]
        return new

    def insert(self, name: str, rows: Any, row_id: str | None) -> None:
        if row_id or name in self._lists:
            self._lists[name] = [*self.of(name, rows), row_id or self._new_id(0)]

    def remove(self, name: str, rows: Any, number: int) -> None:
        ids = self.of(name, rows)
        self._store(name, ids, ids[:number] + ids[number + 1 :])

    def replace(self, name: str, old: Any, new: Any, *, in_place: bool = False) -> None:
        """A row that is unchanged keeps its id. `in_place` says that no rows changed places."""
        if type(old) is list or name in self._lists:
            old, new = (rows if type(rows) is list else [] for rows in (old, new))
            ids = self.of(name, old)
            if in_place and len(old) == len(new):
                for id, before, after in zip(ids, old, new, strict=True):
                    self.replace(join(name, f"#{id}"), before, after, in_place=True)
            else:
                self._store(name, ids, self._matched(ids, old, new))
        elif dict in (type(old), type(new)):
            old, new = (fields if type(fields) is dict else {} for fields in (old, new))
            for key in old | new:
                if old.get(key) is not new.get(key):
                    self.replace(join(name, key), old.get(key), new.get(key), in_place=in_place)

    def _matched(self, ids: list[str], old: list[Any], new: list[Any]) -> list[str]:
        unused: dict[bytes, list[str]] = defaultdict(list)
        for id, row in zip(reversed(ids), reversed(old), strict=True):
            unused[canonical_json(row)].append(id)
        return [
            equal.pop() if (equal := unused.get(canonical_json(row))) else self._new_id(number)
            for number, row in enumerate(new)
        ]

    def _store(self, name: str, old: list[str], new: list[str]) -> None:
        gone = {f"#{id}" for id in set(old).difference(new)}
        for inner in [key for key in self._lists if is_inside(key, name)] if gone else ():
            if inner[len(name) + 1 :].partition(".")[0] in gone:
                del self._lists[inner]
        if old or new:
            self._lists[name] = new

    def _new_id(self, number: int) -> str:
        return f"{self._seq}-{number}"
