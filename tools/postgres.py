"""A PostgreSQL server of our own on loopback, for tests, benchmarks and the fault harness."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

START_SECONDS = 60
SETTINGS: dict[str, object] = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    # A shutdown waits this long, by default a minute, for a client that connects meanwhile and
    # says nothing. One does so if it runs on the event loop that `stop` blocks.
    "authentication_timeout": "5s",
}


def program(name: str) -> str:
    """Debian keeps the server's programs off the path."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    server = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *map(str, debians)]))
    if not server:
        raise RuntimeError("PostgreSQL is not installed. `make postgres` installs it.")
    return str(Path(server).resolve().with_name(name))


class Postgres:
    """A standby if `primary` is given. The other arguments are settings. The methods block."""

    def __init__(self, primary: "Postgres | None" = None, **settings: object) -> None:
        self._primary = primary
        self._settings = SETTINGS | settings
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL won't run as root.
        self._databases = itertools.count(1)
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="sessionwire-postgres-"))
        if self._user:
            shutil.chown(self.folder, self._user)
        # Bound but not listening, this keeps others off the port while the server is down.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port: int = self._reserved.getsockname()[1]
        options = ["--username=postgres", "--auth=trust", "--no-sync", "--no-locale", "-EUTF8"]
        command = [program("initdb"), *options, "data"]
        if self._primary:
            options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--pgdata=data"]
            command = [program("pg_basebackup"), *options, "-d", self._primary.url()]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, capture_output=True)
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(crash=True)
        self._reserved.close()
        shutil.rmtree(self.folder)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_store(self) -> str:
        """The URL of an empty store. A schema is much quicker to make than a database."""
        schema = f"store{next(self._databases)}"
        self.sql(f"CREATE SCHEMA {schema}")
        return f"{self.url()}?search_path={schema}"

    def sql(self, statement: str) -> str:
        command = [program("psql"), "-XAt", "-c", statement, self.url()]
        return subprocess.check_output(command, text=True).strip()

    def start(self) -> None:
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [program("postgres"), "-D", "data", f"--port={self.port}", *settings],
                cwd=self.folder,
                user=self._user,
                stderr=log,
            )
        deadline = time.monotonic() + START_SECONDS
        while subprocess.call([program("pg_isready"), "-q", "-d", self.url()]):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL didn't start:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.02)

    def stop(self, *, crash: bool = False) -> None:
        """After a crash, the next start has to recover from the write-ahead log."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait()
            self.process = None
