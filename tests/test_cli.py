import os
import signal
import subprocess
import sys

import jwt
import pytest

from harness import SECRET, Server, ServerProcess
from harness.frames import prefer, send_all


def run(*arguments, cwd=None, **variables):
    return subprocess.run(
        [sys.executable, "-m", "sessionwire.cli", *map(str, arguments)],
        env=os.environ | {f"SESSIONWIRE_{name}": value for name, value in variables.items()},
        capture_output=True,
        text=True,
        cwd=cwd,
    )


def assert_one_line_failure(result, naming):
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert naming in result.stderr


async def test_a_printed_token_opens_its_sessions(server):
    token = run("token", "--sub", "ada", "--ttl", "2h", SECRET=f"{SECRET}\n").stdout
    claims = jwt.decode(token.strip(), SECRET, ["HS256"])
    assert (claims["role"], claims["sessions"]) == ("user", ["ada:*"])
    assert claims["exp"] - claims["iat"] in (7200, 7201)

    peer = await server.connect()
    assert (await peer.ask({"type": "hello", "token": token}))["sub"] == "ada"
    assert (await peer.ask(prefer("a", "ada:1", n=1)))["type"] == "ack"


@pytest.mark.parametrize(
    ("arguments", "variables", "naming"),
    [
        (["token", "--sub", "ada"], {}, "SESSIONWIRE_SECRET"),
        (["token", "--sub", "ada", "--role", "root"], {"SECRET": SECRET}, "viewer, user"),
        (["token", "--sub", "ada", "--session", "a b"], {"SECRET": SECRET}, '"a b"'),
        (["serve", "--open", "--host", "0.0.0.0"], {}, "SESSIONWIRE_SECRET"),
        (["serve", "--open"], {"SECRET": SECRET}, "SESSIONWIRE_SECRET is set"),
        (["serve", "nowhere:wire"], {}, "nowhere"),
        (["serve", "./app.py:wire"], {}, "app:wire"),
        (["serve", "json:loads"], {}, "not a Sessionwire"),
        (["serve"], {"FORM_TTL": "5 weeks"}, "SESSIONWIRE_FORM_TTL"),
        (["serve"], {"LOG_LEVEL": "loud"}, "SESSIONWIRE_LOG_LEVEL"),
    ],
)
@pytest.mark.extra
def test_a_mistake_gets_one_line(arguments, variables, naming, tmp_path):
    assert_one_line_failure(run(*arguments, cwd=tmp_path, **variables), naming)


@pytest.mark.extra
async def test_a_second_server_on_the_same_file_or_port_refuses(tmp_path):
    async with ServerProcess(tmp_path / "a.db", "--open") as first:
        assert "Open mode" in first.greeting
        assert_one_line_failure(
            run("serve", "--port", 0, "--store", tmp_path / "a.db"), "PostgreSQL"
        )
        second = run("serve", "--port", first.port, "--store", tmp_path / "b.db")
        assert_one_line_failure(second, f"port {first.port}")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.extra
async def test_a_signal_ends_the_server_cleanly_despite_a_stalled_reader(tmp_path, how):
    async with ServerProcess(
        tmp_path / "a.db", secret=SECRET, max_backlog_bytes="64MiB"
    ) as process:
        server = Server(None)
        server.port = process.port
        stalled, writer = await server.tab(), await server.peer()
        stalled.peer.socket.transport.pause_reading()
        for n in range(60):
            await send_all(writer, [prefer(f"id{n}", big=f"{n % 10}" * 200_000)])

        assert await process.kill(how) in (0, -how)
        assert await writer.closed() == (1012, [])
        assert not (tmp_path / "a.db-wal").exists()
        await server.close()
