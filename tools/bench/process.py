"""A contender's server, in a process of its own."""

import asyncio
import resource
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import clock_gettime, perf_counter, process_time

import psutil

from tools.postgres import Postgres
from tools.server import announced_port, environment

from .contenders import Program
from .errors import BenchError

_START_SECONDS = 60
_OPEN_FILES = 65536


@dataclass
class Usage:
    """In seconds."""

    elapsed: float = 0
    server_cpu: float = 0
    generator_cpu: float = 0


@dataclass(frozen=True)
class Server:
    port: int
    process: psutil.Process
    _child: asyncio.subprocess.Process
    postgres: Postgres | None = None

    def cpu_seconds(self) -> float:
        """User and system time of all its threads."""
        if sys.platform == "linux":
            # What clock_getcpuclockid(3) returns. It counts nanoseconds, and psutil 10 ms ticks.
            return clock_gettime(~self.process.pid << 3 | 2)
        times = self.process.cpu_times()
        return times.user + times.system

    def database_cpu_seconds(self) -> float:
        """Of all PostgreSQL's processes, those that have ended included."""
        if not (self.postgres and self.postgres.process):
            return 0
        parent, seconds = psutil.Process(self.postgres.process.pid), 0.0
        for process in parent, *parent.children():
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                seconds += times.user + times.system + times.children_user + times.children_system
        return seconds

    @contextmanager
    def timed(self) -> Iterator[Usage]:
        """The result is filled in when the block ends."""
        clocks = perf_counter, self.cpu_seconds, process_time
        usage, starts = Usage(), [clock() for clock in clocks]
        yield usage
        usage.elapsed, usage.server_cpu, usage.generator_cpu = (
            clock() - start for clock, start in zip(clocks, starts, strict=True)
        )

    def memory(self) -> int:
        """Resident bytes."""
        return self.process.memory_info().rss

    async def stop(self, seconds: float) -> None:
        """With SIGTERM, as a deploy does."""
        self._child.terminate()
        try:
            await asyncio.wait_for(self._child.wait(), seconds)
        except TimeoutError:
            raise BenchError(f"the server didn't stop within {seconds} s") from None


def allow_many_sockets() -> int:
    """Returns the limit on open files, which the servers inherit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted


@contextmanager
def temporary_store(store_dir: Path) -> Iterator[str]:
    with TemporaryDirectory(prefix=".bench-", dir=store_dir) as directory:
        yield str(Path(directory, "bench.db"))


@asynccontextmanager
async def running(contender: Program, store_dir: Path) -> AsyncIterator[Server]:
    """On an empty store. PostgreSQL has its default settings, fsync among them."""
    if contender.database == "postgres":
        with Postgres() as postgres:
            async with running_on(contender, postgres.url()) as server:
                yield replace(server, postgres=postgres)
    else:
        with temporary_store(store_dir) as store:
            async with running_on(contender, store) as server:
                yield server


@asynccontextmanager
async def running_on(contender: Program, store: str) -> AsyncIterator[Server]:
    command, env = contender.command(store), environment(contender.settings)
    try:
        process = await asyncio.create_subprocess_exec(
            *command, env=env, stdout=asyncio.subprocess.PIPE
        )
    except FileNotFoundError:
        raise BenchError(f"{command[0]} is not installed") from None
    try:
        assert process.stdout
        async with asyncio.timeout(_START_SECONDS):
            if contender.prints_url:
                port = await _printed_port(process.stdout)
            else:
                port = await _listening_port(process)
        yield Server(port, psutil.Process(process.pid), process)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _listening_port(process: asyncio.subprocess.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        while process.returncode is None:
            for connection in psutil.Process(process.pid).net_connections("tcp4"):
                if connection.status == psutil.CONN_LISTEN:
                    return connection.laddr.port
            await asyncio.sleep(0.05)
    raise BenchError("the server ended before it listened")


async def _printed_port(output: asyncio.StreamReader) -> int:
    async for line in output:
        if port := announced_port(line):
            return port
    raise BenchError("the server ended before it listened")
