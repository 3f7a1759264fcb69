"""One connection's watches."""

from collections.abc import Callable

from msgspec.json import encode

from sessionwire.kernel.access import Identity
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import Result
from sessionwire.runtime import Outbox, Runtime

from .accounts import Account

MAX_WATCHES = 32  # Each can match every session, so they cost far more than subscriptions.
MAX_WATCHES_PER_SUBJECT = 4 * MAX_WATCHES


class Watching:
    __slots__ = ("_outbox", "_runtime", "_watches")

    def __init__(self, runtime: Runtime, outbox: Outbox) -> None:
        self._runtime = runtime
        self._outbox = outbox
        self._watches: dict[str, tuple[str, Callable[[], None]]] = {}

    def count(self) -> int:
        return len(self._watches)

    def watch(self, who: Identity, id: str, prefix: str, account: Account | None) -> None:
        in_all = sum(client.watches() for client in account.clients) if account else 0
        is_full = len(self._watches) >= MAX_WATCHES or in_all >= MAX_WATCHES_PER_SUBJECT
        if is_full and id not in self._watches:
            raise SessionwireError(
                "too_large",
                f"A connection can have {MAX_WATCHES} watches, and a subject "
                f"{MAX_WATCHES_PER_SUBJECT}. Unwatch one first.",
            )
        self._start(who, id, prefix)
        self._outbox.put(encode(Result(id, True)))

    def unwatch(self, id: str) -> None:
        if id in self._watches:
            _, stop = self._watches.pop(id)
            stop()

    def regrant(self, who: Identity) -> None:
        """Carry on with the grants of a new token."""
        for id, (prefix, _) in list(self._watches.items()):
            self._start(who, id, prefix)

    def close(self) -> None:
        for id in list(self._watches):
            self.unwatch(id)

    def _start(self, who: Identity, id: str, prefix: str) -> None:
        self.unwatch(id)
        head = {"type": "summary", "id": id}
        stop = self._runtime.watches.add(
            who, prefix, lambda summary: self._outbox.put(encode(head | summary))
        )
        self._watches[id] = prefix, stop
