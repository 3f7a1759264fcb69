"""How the nodes that share a store tell each other what happened. Nothing here is stored."""

from collections.abc import Collection
from typing import Protocol


class Listener(Protocol):
    """A node's callbacks. A node is never notified of what it did itself."""

    def on_change(self, sessions: Collection[str]) -> None: ...

    def on_erase(self, sessions: Collection[str]) -> None: ...

    def on_revocation(self, sub: str) -> None: ...

    def on_message(self, node: str, message: bytes) -> None: ...

    def on_reconnect(self) -> None:
        """Notifications may have been lost, and the store may have been restored from a backup."""


class Notifications(Protocol):
    """Works while its store is open.

    The store announces commits and revocations itself, so a node can't crash between a write and
    its notification.
    """

    def subscribe(self, node: str, listener: Listener) -> None: ...

    def unsubscribe(self, node: str) -> None: ...

    async def publish(self, message: bytes, node: str) -> None:
        """Send a message from `node` to the other nodes that are subscribed."""


class LocalNotifications:
    """Notifications among the nodes in one event loop."""

    def __init__(self) -> None:
        self._listeners: dict[str, Listener] = {}

    def subscribe(self, node: str, listener: Listener) -> None:
        self._listeners[node] = listener

    def unsubscribe(self, node: str) -> None:
        del self._listeners[node]

    async def publish(self, message: bytes, node: str) -> None:
        for listener in self.listeners(excluding=node):
            listener.on_message(node, message)

    def listeners(self, excluding: str | None = None) -> list[Listener]:
        return [listener for node, listener in self._listeners.items() if node != excluding]
