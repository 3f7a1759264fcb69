"""A process of `serve --workers`. Its arguments are the listening socket and a line to its parent.

It reads its orders from that line, answers once, and stops when the parent's end closes.
"""

import json
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

STOP_SECONDS = 9
"""How long a worker may take to stop, on top of its `shutdown_grace`."""


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends this.
    listener, parent = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    listener.set_inheritable(False)
    parent.set_inheritable(False)
    with parent.makefile() as lines:
        if not (orders := lines.readline()):
            return
    stop_seconds: float = STOP_SECONDS
    threading.Thread(target=_end_with, args=[parent, lambda: stop_seconds], daemon=True).start()

    from sessionwire.server import ConfigurationError, serving

    from .node import Node, start_logging

    is_up = False

    def answer(**message: object) -> None:
        with suppress(OSError):  # The parent is gone.
            parent.sendall(json.dumps(message).encode() + b"\n")

    def started(port: int) -> None:
        nonlocal is_up
        is_up = True
        answer(open=wire._is_open, stop_seconds=stop_seconds)

    host, *node = json.loads(orders)
    try:
        start_logging()
        wire, app = Node(*node).build()
        serving.check_shareable(wire)
        stop_seconds += wire._settings.shutdown_grace / 1000
        serving.serve(wire, app, host, listener, started)
    except Exception as error:
        if is_up:
            raise
        answer(error=str(error) if isinstance(error, ConfigurationError) else _one_line(error))
        sys.exit(1)


def _one_line(error: Exception) -> str:
    where = traceback.extract_tb(error.__traceback__)[-1]
    what = " ".join(f"{type(error).__name__}: {error}".split())
    return f"A worker can't start. {what} ({where.filename}, line {where.lineno})"


def _end_with(parent: socket.socket, stop_seconds: Callable[[], float]) -> None:
    with suppress(OSError):
        parent.recv(1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(stop_seconds())
    os._exit(1)


if __name__ == "__main__":
    main()
