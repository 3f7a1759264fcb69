"""The async Python client: live copies of sessions, and writes that survive reconnecting."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Client",
    "ComponentHandle",
    "Event",
    "EventsMissed",
    "FormHandle",
    "Session",
    "SessionPage",
    "SessionwireError",
    "Stream",
    "connect",
]

if TYPE_CHECKING:
    from sessionwire.protocol import Event, SessionwireError
    from sessionwire.session.handles import ComponentHandle, FormHandle
    from sessionwire.session.replica import EventsMissed
    from sessionwire.session.session import Session
    from sessionwire.session.stream import Stream

    from ._client import Client, connect
    from ._watch import SessionPage
else:
    # Loaded on first use: `recording` needs none of it, and must start quickly.
    _MODULES = {
        "Client": "._client",
        "ComponentHandle": "sessionwire.session.handles",
        "Event": "sessionwire.protocol",
        "EventsMissed": "sessionwire.session.replica",
        "FormHandle": "sessionwire.session.handles",
        "Session": "sessionwire.session.session",
        "SessionPage": "._watch",
        "SessionwireError": "sessionwire.protocol",
        "Stream": "sessionwire.session.stream",
        "connect": "._client",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name], __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
