"""Where sessions are kept. A store holds opaque bytes, and knows nothing of what they mean."""

from .interface import Sessions, Store, StoreFailed
from .notifications import Listener, Notifications
from .sqlite import SqliteStore

__all__ = ["Listener", "Notifications", "Sessions", "SqliteStore", "Store", "StoreFailed"]
