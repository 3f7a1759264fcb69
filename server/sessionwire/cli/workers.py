"""The parent of `serve --workers`. It holds the port, and keeps its workers running."""

import asyncio
import json
import logging
import os
import signal
import socket
import sys
from asyncio.subprocess import Process
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sessionwire.server import ConfigurationError, serving

from . import worker
from .node import Node

RETRY_SECONDS = 1

logger = logging.getLogger("sessionwire")


def serve(
    node: Node, count: int, host: str, port: int, started: Callable[[int, bool], None]
) -> None:
    """Serve until a signal comes. `started` is told the port, and whether the mode is open."""
    if sys.platform == "win32":
        raise ConfigurationError("--workers needs Unix. Run several servers behind a balancer.")
    with serving.listen(host, port) as listener:
        asyncio.run(_Parent(listener, [host, *node], count, started).run())


class _Parent:
    def __init__(
        self,
        listener: socket.socket,
        orders: list[object],
        count: int,
        started: Callable[[int, bool], None],
    ) -> None:
        self._listener, self._orders, self._started = listener, orders, started
        self._starting = count
        self._stopping = asyncio.Event()
        self._processes: set[Process] = set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._stopping.set)
        loop.add_signal_handler(signal.SIGINT, self._interrupt)
        keepers = [asyncio.create_task(self._keep_one()) for _ in range(self._starting)]
        signalled = asyncio.create_task(self._stopping.wait())
        done, _ = await asyncio.wait([signalled, *keepers], return_when=asyncio.FIRST_COMPLETED)
        for keeper in keepers:
            keeper.cancel()
        self._listener.close()  # Once the workers close theirs, a balancer tries another node.
        await asyncio.gather(*keepers, return_exceptions=True)
        if not self._stopping.is_set():
            done.pop().result()

    def _interrupt(self) -> None:
        if self._stopping.is_set():  # A second Ctrl-C: the workers stop waiting for their jobs.
            for process in self._processes:
                _signal(process, signal.SIGINT)
        self._stopping.set()

    async def _keep_one(self) -> None:
        is_first = True
        while True:
            try:
                ending = await self._run_one(is_first)
                logger.error("%s. Starting another.", ending)
            except (ConfigurationError, OSError) as error:
                if is_first:
                    raise ConfigurationError(str(error)) from None
                logger.error("A worker's replacement didn't start, and is tried again: %s", error)
                await asyncio.sleep(RETRY_SECONDS)
            is_first = False

    async def _run_one(self, is_first: bool) -> str:
        """Returns how the worker ended, or raises why it didn't start."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            files = [self._listener.fileno(), theirs.fileno()]
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", worker.__name__, *map(str, files), pass_fds=files
            )
            theirs.close()
            self._processes.add(process)
            stop_seconds = worker.STOP_SECONDS
            try:
                answer = await _ask(ours, self._orders)
                if answer is None:
                    raise ConfigurationError(f"{await _ending(process)} before it had started.")
                if "error" in answer:
                    raise ConfigurationError(answer["error"])
                stop_seconds = answer["stop_seconds"]
                logger.info("Worker %d has started.", process.pid)
                if is_first:
                    self._starting -= 1
                    if not self._starting:
                        self._started(self._listener.getsockname()[1], answer["open"])
                return await _ending(process)
            finally:
                await _stop(process, stop_seconds)
                self._processes.remove(process)


async def _ask(line: socket.socket, orders: object) -> Any:
    """The orders go this way because any user can read a process's arguments."""
    loop, answer = asyncio.get_running_loop(), b""
    line.setblocking(False)
    with suppress(ConnectionError):
        await loop.sock_sendall(line, json.dumps(orders).encode() + b"\n")
        while more := await loop.sock_recv(line, 4096):
            if (answer := answer + more).endswith(b"\n"):
                return json.loads(answer)
    return None


async def _ending(process: Process) -> str:
    code = await process.wait()
    how = f"on signal {-code}" if code < 0 else f"with code {code}"
    return f"Worker {process.pid} ended {how}"


async def _stop(process: Process, seconds: float) -> None:
    try:
        _signal(process, signal.SIGTERM)
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), seconds)
    finally:
        _signal(process, signal.SIGKILL)
        await process.wait()


def _signal(process: Process, number: int) -> None:
    """`send_signal` would reap a worker that has just ended, and asyncio would warn of that."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)
