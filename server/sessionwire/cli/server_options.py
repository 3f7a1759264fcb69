"""Building a server from the options of `sessionwire serve`."""

import logging
import sys
from pathlib import Path
from typing import NamedTuple

from starlette.types import ASGIApp
from uvicorn.importer import ImportFromStringError, import_from_string

from sessionwire.client import _stored_secret
from sessionwire.client._environment import variable
from sessionwire.server import ConfigurationError, Sessionwire


class ServerOptions(NamedTuple):
    target: str | None
    store: str | None
    demo: bool
    open: bool

    @property
    def uses_stored_secret(self) -> bool:
        return not (self.target or self.demo or self.open or _token_variable())

    def build(self) -> tuple[Sessionwire, ASGIApp | None]:
        """The server, and the app around it if there is one."""
        if self.target and self.store:
            raise ConfigurationError(f"{self.target} names its own store, so leave out --store.")
        if self.open and (name := _token_variable()):
            raise ConfigurationError(f"--open asks for no tokens, but {name} is set. Choose one.")
        if self.target:
            wire = _import_server(self.target)
            if self.open and not wire._is_open:
                raise ConfigurationError(f"{self.target} has its own way in, so leave out --open.")
        elif self.uses_stored_secret:
            wire = Sessionwire(self.store, secret=_read_or_create_secret())
        else:
            wire = Sessionwire(self.store, open=not _token_variable())
        if not self.demo:
            return wire, None
        from sessionwire.demo import create_app

        return wire, create_app(wire)


def _import_server(target: str) -> Sessionwire:
    example = "An example: sessionwire serve app:wire"
    if target.startswith(".") or "/" in target:
        raise ConfigurationError(f"{target} names a file, and not a module. {example}")
    sys.path.insert(0, str(Path.cwd()))
    try:
        found = import_from_string(target)
    except ImportFromStringError as error:
        raise ConfigurationError(f"{error} {example}") from None
    if not isinstance(found, Sessionwire):
        raise ConfigurationError(
            f"{target} is a {type(found).__name__}, not a Sessionwire. Name that instead, or run "
            "the whole app with uvicorn."
        )
    return found


def _token_variable() -> str | None:
    return next((f"SESSIONWIRE_{name}" for name in ("SECRET", "JWKS_URL") if variable(name)), None)


def _read_or_create_secret() -> str:
    try:
        return _stored_secret.read_or_create()
    except _stored_secret.StoredSecretError as error:
        raise ConfigurationError(str(error)) from None


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    level = variable("LOG_LEVEL").upper() or "WARNING"
    if level not in logging.getLevelNamesMapping():
        raise ConfigurationError("SESSIONWIRE_LOG_LEVEL must be debug, info, warning or error.")
    logging.getLogger("sessionwire").setLevel(level)
