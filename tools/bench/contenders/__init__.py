"""The servers that can be measured, by the name that selects them."""

import sys

from .interface import Contender
from .sessionwire import InFastAPI, Sessionwire
from .socketio import SocketIO

CONTENDERS: dict[str, Contender] = {
    "python-socketio": SocketIO(sys.executable, "python_socketio.py"),
    "node-socketio": SocketIO("node", "node_socketio.js"),
    "sessionwire": Sessionwire(),
    "sessionwire-fastapi": InFastAPI(),
    "sessionwire+analysis": Sessionwire(analysis=True),
    "sessionwire-postgres": Sessionwire(database="postgres"),
}

BASELINES = "python-socketio", "node-socketio"
CHAT_ONLY = "sessionwire+analysis", "sessionwire-postgres"
