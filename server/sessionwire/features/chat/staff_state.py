"""Steps on `state.staff`, where an empty list or object is absent."""

from typing import Any

from sessionwire.protocol.patch import Path, lookup

from .transaction import Transaction, with_steps


def put(tx: Transaction, path: Path, value: Any) -> None:
    state, path = as_recorded(tx), ("staff", *path)
    while len(path) > 1 and lookup(state, path[:-1]) is None:
        path, value = path[:-1], {path[-1]: value}
    tx.set(path, value)


def delete(tx: Transaction, path: Path) -> None:
    state, path = as_recorded(tx), ("staff", *path)
    while len(path) > 1 and len(lookup(state, path[:-1])) == 1:
        path = path[:-1]
    tx.delete(path)


def as_recorded(tx: Transaction) -> Any:
    return with_steps(tx.state, tx.patch, "staff")
