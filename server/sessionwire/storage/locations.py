"""The store that a path or a URL names."""

import os
import re
from importlib.util import find_spec

from sessionwire.protocol.errors import quote
from sessionwire.settings import ConfigurationError

from .interface import Store
from .sqlite import SqliteStore


def default_location() -> str:
    return os.environ.get("SESSIONWIRE_STORE", "").strip() or "sessionwire.db"


def postgres_url(location: str) -> str | None:
    """The URL as the driver takes it, or None for a file. Errors must not quote a password."""
    scheme, is_url, rest = location.strip().partition("://")
    if not is_url:
        return None
    if not re.fullmatch(r"postgres(ql)?(\+\w+)?", scheme.lower()):  # SQLAlchemy adds a +driver.
        raise ConfigurationError(
            f"There is no {quote(scheme)} store. Give the path of a SQLite file, or a URL that "
            "starts with postgresql://."
        )
    if not find_spec("asyncpg"):
        raise ConfigurationError("A PostgreSQL store needs the extra sessionwire[postgres].")
    return f"postgresql://{rest}"


def store_at(location: str, listen_url: str | None = None) -> Store:
    if not (url := postgres_url(location)):
        return SqliteStore(location)
    from .postgres import PostgresStore

    return PostgresStore(url, listen_url and postgres_url(listen_url))
