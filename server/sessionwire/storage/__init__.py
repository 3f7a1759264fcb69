"""Where sessions are kept. A store holds opaque bytes, and knows no rule."""

from .interface import Listener, Sessions, Store, StoreFailed
from .sqlite import SqliteStore

__all__ = ["Listener", "Sessions", "SqliteStore", "Store", "StoreFailed"]
