"""What clients are told when the store or the node can't serve them."""

from collections.abc import Iterator
from contextlib import contextmanager

from sessionwire.protocol.errors import SessionwireError
from sessionwire.records import StoreDamaged
from sessionwire.storage import StoreFailed


def unavailable() -> SessionwireError:
    return SessionwireError("unavailable", "The store failed. Send this again in a moment.", 1000)


def gone() -> SessionwireError:
    return SessionwireError("gone", "This session was erased.")


def damaged(damage: StoreDamaged) -> SessionwireError:
    return SessionwireError("damaged", f"The stored data can't be read: {damage}.")


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except StoreFailed as failure:
        raise unavailable() from failure
    except StoreDamaged as damage:
        raise damaged(damage) from damage


def shutting_down() -> SessionwireError:
    return SessionwireError("unavailable", "The server is shutting down.", 1000)
