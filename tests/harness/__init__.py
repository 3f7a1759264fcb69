"""Real servers, sockets and stores for the tests, on a clock that the tests move."""

from tools.clock import ManualClock

from .peer import Peer, Refused, Tab, refused
from .process import ServerProcess
from .server import SECRET, Server, make_token

__all__ = [
    "SECRET",
    "ManualClock",
    "Peer",
    "Refused",
    "Server",
    "ServerProcess",
    "Tab",
    "make_token",
    "refused",
]
