"""The store that a path or a URL names."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from sessionwire.protocol.errors import quote
from sessionwire.settings import ConfigurationError

from .interface import Store
from .sqlite import SqliteStore

_NO_FILE = re.compile(
    r"://|^\s*postgres(ql)?(\+\w+)?(:|//)"  # A scheme.
    r"|(^|//)(\w\w+:.*|[^/\\]*:[^/\\]*)@"  # USER:PASSWORD@, but no Windows drive.
    r"|\b(password|pwd)\s*=|(^|\s)(host|dbname)\s*=",  # Keywords, as libpq and ODBC take them.
    re.IGNORECASE,
)


def default_location() -> str:
    return os.environ.get("SESSIONWIRE_STORE", "").strip() or "sessionwire.db"


def locate(location: str) -> Path | str:
    """A SQLite file, or PostgreSQL's URL. Errors must not quote a password."""
    url = re.fullmatch(r"(\w+)(?:\+\w+)?://(.*)", location.strip(), re.DOTALL)  # Or +driver.
    if not url:
        # Messages name a file, so a mistyped URL with its password must not pass for one.
        if _NO_FILE.search(location):
            raise ConfigurationError("A database's URL has to start with postgresql://.")
        if location == ":memory:":  # As a path, it would put on disk what was meant to stay off it.
            raise ConfigurationError("A store can't be :memory:, so name a file.")
        return expand_home(location)
    if url[1].lower() == "sqlite":
        return _sqlite_file(url[2])
    if url[1].lower() not in ("postgres", "postgresql"):
        raise ConfigurationError(
            f"There is no {quote(url[1])} store. Give the path of a SQLite file, or a URL that "
            "starts with postgresql://."
        )
    if not find_spec("asyncpg"):
        raise ConfigurationError("A PostgreSQL store needs the extra sessionwire[postgres].")
    return f"postgresql://{url[2]}"


def _sqlite_file(rest: str) -> Path:
    """As SQLAlchemy has it, the path begins after the third slash."""
    path, _, query = rest.partition("?")
    if not path.startswith("/") or path in ("/", "/:memory:"):
        raise ConfigurationError(
            "A SQLite URL has to name a file: sqlite:///relative.db or sqlite:////absolute.db."
        )
    for name, _ in parse_qsl(query, keep_blank_values=True):
        if name not in ("check_same_thread", "timeout"):  # The store has its own thread and lock.
            raise ConfigurationError(f"A SQLite URL can't have the parameter {quote(name)}.")
    return expand_home(unquote(path[1:]))


def expand_home(path: str) -> Path:
    """It takes a string, since `Path` drops the ./ that says that a ~ is part of the name."""
    if (expanded := os.path.expanduser(path)).startswith("~"):  # noqa: PTH111
        raise ConfigurationError(
            f"{quote(path)} leads to no home folder. If ~ is part of the name, put ./ before it."
        )
    return Path(expanded)


def store_at(location: str, listen_url: str | None = None) -> Store:
    if isinstance(found := locate(location), Path):
        return SqliteStore(found)
    if isinstance(listening := locate(listen_url) if listen_url else None, Path):
        raise ConfigurationError("listen_url has to start with postgresql://.")
    from .postgres import PostgresStore

    return PostgresStore(found, listening)
