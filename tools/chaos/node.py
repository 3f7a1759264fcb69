"""One server process, and tokens for it."""

import asyncio
import os
import secrets
import signal
import struct
import sys
import time
from itertools import cycle
from pathlib import Path

from tools.server import announced_port, environment, sign_token

from .plan import FOREVER, JOB_LEASE, STREAM_TIMEOUT, TIMEOUT_SECONDS

SECRET = secrets.token_urlsafe(32)
SETTINGS = {
    "secret": SECRET,
    "job_lease": JOB_LEASE,
    "stream_timeout": STREAM_TIMEOUT,
    "retry_delay": "100ms",
    "heartbeat": "1s",
    "checkpoint_interval": "300ms",
    "form_ttl": "500ms",
    "unload_after": "1s",
    "idle_timeout": "30s",
    "log_ttl": FOREVER,
    "state_messages": 30,
    "rate": 100_000,
}
# Each is a command, and the path that the server has under it.
MOUNTED = ["uvicorn", "tools.chaos.app:app"], "/sync"
ALONE = ["sessionwire.cli", "serve", "tools.chaos.app:wire"], ""


def token(sub: str, role: str) -> str:
    return sign_token(SECRET, sub, role)


class Node:
    def __init__(self, number: int, store: str, plant: str, folder: Path) -> None:
        self.name = f"node{number}"
        self.port: int | None = None
        """None while it is down, when the port may be another program's."""
        self.prefix = ""
        self.has_handlers = True
        self.busy = asyncio.Lock()
        """Held while a fault acts on this node."""
        self.began_answer = asyncio.Event()
        self.process: asyncio.subprocess.Process | None = None
        self._commands = cycle(
            [ALONE, MOUNTED, MOUNTED] if number == 2 else [MOUNTED, MOUNTED, ALONE]
        )
        self._log, self._clock = folder / f"{self.name}.log", folder / f"{self.name}.clock"
        self._clock.touch()
        self.set_clock(0)
        self._copying: asyncio.Task[None] | None = None
        self._variables = environment(SETTINGS | {"store": store})
        self._variables |= {"CHAOS_PLANT": plant, "CHAOS_CLOCK": str(self._clock.resolve())}

    def set_clock(self, offset_ms: int) -> None:
        self.offset_ms = offset_ms
        with self._clock.open("r+b") as file:  # In place, since the process has it mapped.
            file.write(struct.pack("q", offset_ms))

    async def start(self, *, handlers: bool = True) -> None:
        """Like a supervisor, this tries again: the database may be down just now."""
        (command, self.prefix), self.has_handlers = next(self._commands), handlers
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not await asyncio.wait_for(self._try_to_start(command), TIMEOUT_SECONDS):
            if time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} doesn't start. See {self._log}.")

    async def _try_to_start(self, command: list[str]) -> bool:
        self.process = await asyncio.create_subprocess_exec(
            *[sys.executable, "-m", *command, "--port", "0"],
            cwd=Path(__file__).parents[2],
            env=self._variables | {"CHAOS_HANDLERS": "yes" if self.has_handlers else ""},
            stdout=asyncio.subprocess.PIPE,  # The full-disk fault would also hit a log file.
            stderr=asyncio.subprocess.STDOUT,
        )
        settled = asyncio.Event()
        self._copying = asyncio.create_task(self._copy_log(self.process, settled))
        await settled.wait()
        return bool(self.port)

    async def _copy_log(self, process: asyncio.subprocess.Process, settled: asyncio.Event) -> None:
        """`settled` is set once the process listens or has ended."""
        assert process.stdout
        with self._log.open("ab", buffering=0) as log:
            async for line in process.stdout:
                log.write(line.removesuffix(b"\n") + b"\n")
                if line.startswith(b"effect ") and b'"key"' not in line:
                    self.began_answer.set()
                elif not settled.is_set() and (port := announced_port(line)):
                    self.port = port
                    settled.set()
        await process.wait()
        settled.set()

    @property
    def pid(self) -> int:
        if not self.process or self.process.returncode is not None:
            raise RuntimeError(f"{self.name} ended by itself. See {self._log}.")
        return self.process.pid

    async def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        self.port = None
        if self.process and self.process.returncode is None:
            os.kill(self.process.pid, how)
        if self._copying:
            await asyncio.wait_for(asyncio.shield(self._copying), TIMEOUT_SECONDS)
