"""One process of `serve --workers`, as uvicorn's supervisor starts and checks it."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from socket import socket
from typing import Any, NamedTuple

from uvicorn import Config
from uvicorn.supervisors.multiprocess import Process

STOP_SECONDS = 9
"""How long a worker may take to stop, on top of its `shutdown_grace`."""


class Report(NamedTuple):
    """What a worker tells its parent, once: that it has started, or why it can't."""

    error: str | None = None
    is_open: bool = False
    stop_seconds: float = STOP_SECONDS


class Worker(Process):
    """Runs `serving.serve` where uvicorn's worker runs a plain ASGI app."""

    def __init__(
        self, config: Config, sockets: list[socket], host: str, options: tuple[Any, ...]
    ) -> None:
        super().__init__(config, sockets)
        self._host, self._options = host, options
        self._receiver, self._sender = multiprocessing.Pipe(duplex=False)
        self._report: Report | None = None

    # In the parent

    def start(self) -> None:
        # The worker inherits this, so Ctrl-C during its imports prints no traceback.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            super().start()
        finally:
            signal.signal(signal.SIGINT, handler)
        self.child_conn.close()  # Or a ping to a worker that is exiting waits for its full timeout.

    @property
    def report(self) -> Report | None:
        if self._report is None and self._receiver.poll():
            self._report = self._receiver.recv()
        return self._report

    def start_error(self) -> str | None:
        has_ended = self.exitcode is not None  # Read first, or a last-moment report is missed.
        if self.report:
            return self.report.error
        return f"{self.describe_exit()} before it had started." if has_ended else None

    def describe_exit(self) -> str:
        code = self.exitcode or 0
        how = f"on signal {-code}" if code < 0 else f"with code {code}"
        return f"Worker {self.pid} ended {how}"

    # In the worker

    def target(self, sockets: list[socket] | None = None) -> None:
        assert sockets
        sockets[0].set_inheritable(False)
        self._stop_seconds: float = STOP_SECONDS
        for watch in self.always_pong, self._stop_with_parent:
            threading.Thread(target=watch, daemon=True).start()

        # The slow imports come last, so that the supervisor's pings are answered meanwhile.
        from sessionwire.server import ConfigurationError, serving

        from .server_options import ServerOptions, start_logging

        def started(port: int) -> None:
            logging.getLogger("sessionwire").info("Worker %d has started.", os.getpid())
            self._send(Report(None, wire._is_open, self._stop_seconds))

        try:
            start_logging()
            wire, app = ServerOptions(*self._options).build()
            serving.check_shareable(wire)
            self._stop_seconds += wire._settings.shutdown_grace / 1000
            serving.serve(wire, app, self._host, sockets[0], started)
        except Exception as error:
            if self._report:
                raise
            why = str(error) if isinstance(error, ConfigurationError) else _one_line(error)
            self._send(Report(why))
            sys.exit(1)

    def _send(self, report: Report) -> None:
        self._report = report
        self._sender.send(report)

    def _stop_with_parent(self) -> None:
        """Otherwise the workers of a killed parent would keep the port for ever."""
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(self._stop_seconds)
        os._exit(1)


def _one_line(error: Exception) -> str:
    where = traceback.extract_tb(error.__traceback__)[-1]
    what = " ".join(f"{type(error).__name__}: {error}".split())
    return f"A worker can't start. {what} ({where.filename}, line {where.lineno})"
