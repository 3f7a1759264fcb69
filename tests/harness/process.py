import asyncio
import os
import re
import signal
import sys
from contextlib import asynccontextmanager

from .stranger import reserve_port


@asynccontextmanager
async def uvicorn(*command, port=0, **options):
    """Runs a command that starts uvicorn, on a free port of loopback. Gives the process and URL."""
    process = await asyncio.create_subprocess_exec(
        *[*command, "--host", "127.0.0.1", "--port", str(port)],
        stderr=asyncio.subprocess.PIPE,
        **options,
    )
    try:
        log = ""
        while not (url := re.search(r"http://127\.0\.0\.1:\d+", log)):
            line = await process.stderr.readline()
            assert line, f"uvicorn ended before it listened: {log}"
            log += line.decode()
        yield process, url[0]
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


class ServerProcess:
    """`sessionwire serve` in a process of its own. It keeps its port across restarts.

    Keywords become `SESSIONWIRE_` variables.
    """

    def __init__(self, store, *arguments, **settings):
        self.arguments = ["--store", str(store), *arguments]
        self.variables = {f"SESSIONWIRE_{k.upper()}": str(v) for k, v in settings.items()}
        self._reserved = reserve_port()
        self.port = self._reserved.getsockname()[1]
        self.process = None
        self.greeting = ""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            *[sys.executable, "-m", "sessionwire.cli", "serve", "--port", str(self.port)],
            *self.arguments,
            env=os.environ | self.variables,
            stdout=asyncio.subprocess.PIPE,
        )
        self.greeting = ""
        async with asyncio.timeout(30):
            while self.url not in self.greeting:
                line = await self.process.stdout.readline()
                assert line, f"the server ended before it listened: {self.greeting}"
                self.greeting += line.decode()
        return self

    async def kill(self, how=signal.SIGKILL):
        if self.process.returncode is None:
            self.process.send_signal(how)
        async with asyncio.timeout(30):
            return await self.process.wait()

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        await self.kill()
        self._reserved.close()
