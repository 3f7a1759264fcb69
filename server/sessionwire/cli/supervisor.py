"""The parent of `serve --workers`: uvicorn's supervisor, with our own start and stop."""

import os
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from socket import socket
from typing import cast

from uvicorn import Config
from uvicorn.supervisors import multiprocess

from sessionwire.logs import logger
from sessionwire.server import ConfigurationError, serving

from .server_options import ServerOptions
from .worker import Report, Worker

FROZEN_SECONDS = 20
"""A worker that doesn't answer the supervisor's ping for this long is replaced."""
POLL_SECONDS = 0.05


def supervise(
    options: ServerOptions, count: int, host: str, port: int, started: Callable[[int, bool], None]
) -> None:
    """Serve until a signal comes. `started` is told the port, and whether the mode is open."""
    if sys.platform == "win32":
        raise ConfigurationError("--workers needs Unix. Run several servers behind a balancer.")
    # uvicorn has no argument for the class of its workers. The options go as a plain tuple, since
    # unpickling their class would import the server before a worker can answer pings.
    vars(multiprocess)["Process"] = partial(Worker, host=host, options=tuple(options))
    config = Config("", workers=count, log_config=None, timeout_worker_healthcheck=FROZEN_SECONDS)
    with serving.listen(host, port) as listener:
        _Supervisor(config, listener, started).run()


class _Supervisor(multiprocess.Multiprocess):
    def __init__(
        self, config: Config, listener: socket, started: Callable[[int, bool], None]
    ) -> None:
        super().__init__(config, [listener])
        self._listener, self._started = listener, started
        self._interrupted_again = False

    @property
    def _workers(self) -> list[Worker]:
        return cast(list[Worker], self.processes.copy())

    def init_processes(self) -> None:
        try:
            super().init_processes()
            self._wait_for_start()
        except (ConfigurationError, OSError) as error:
            self.terminate_all()
            self.join_all()
            raise ConfigurationError(str(error)) from None

    def _wait_for_start(self) -> None:
        while not self.should_exit.wait(POLL_SECONDS):
            for worker in self._workers:
                if error := worker.start_error():
                    raise ConfigurationError(error)
            reports = [r for worker in self._workers if (r := worker.report) and not r.error]
            if len(reports) == len(self.processes):
                self._started(self._listener.getsockname()[1], reports[0].is_open)
                return
            self.handle_signals()

    def keep_subprocess_alive(self) -> None:
        before = self._workers
        super().keep_subprocess_alive()
        for worker in before:
            if worker in self.processes:
                continue
            if error := worker.start_error():
                logger.error("A worker's replacement didn't start, and is tried again: %s", error)
            else:
                logger.error("%s. Starting another.", worker.describe_exit())

    def handle_int(self) -> None:
        self._interrupted_again = self.should_exit.is_set()
        self.should_exit.set()

    # uvicorn would restart the workers when the terminal closes, and ignore SIGQUIT.
    handle_hup = handle_quit = multiprocess.Multiprocess.handle_term

    def join_all(self) -> None:
        self._listener.close()  # Once the workers close theirs, a balancer tries another node.
        began = time.monotonic()
        while running := [worker for worker in self._workers if worker.exitcode is None]:
            for worker in running:
                if time.monotonic() - began > (worker.report or Report()).stop_seconds:
                    worker.kill()
                elif worker.pid and (self._interrupted_again or signal.SIGINT in self.signal_queue):
                    os.kill(worker.pid, signal.SIGINT)  # It stops waiting for its jobs.
            time.sleep(POLL_SECONDS)
