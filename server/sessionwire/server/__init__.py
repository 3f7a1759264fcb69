"""The sessionwire server."""

from sessionwire.kernel.access import Identity
from sessionwire.runtime.hooks import Proposal
from sessionwire.settings import ConfigurationError
from sessionwire.transport.http.calls import Call

from .app import Sessionwire

__all__ = ["Call", "ConfigurationError", "Identity", "Proposal", "Sessionwire"]
