"""With no way in configured, `serve` makes a secret. An open server keeps proxies out."""

import asyncio
import os
import signal
import socket
import stat
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus

from harness import SECRET, ServerProcess
from harness.cli import SESSIONWIRE, finish
from harness.http import failure
from sessionwire.client.recording import Recorder


@pytest.fixture
def stored():
    path = Path(os.environ["XDG_STATE_HOME"], "sessionwire", "secret")
    path.parent.mkdir(parents=True)
    return path


async def cli(*arguments, cwd=None):
    pipes = dict.fromkeys(["stdout", "stderr"], asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*SESSIONWIRE, *arguments, cwd=cwd, **pipes)
    return await finish(process, None)


@pytest.mark.extra
async def test_only_its_owner_gets_into_a_server_with_no_way_in(tmp_path, monkeypatch, nginx, http):
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    async with ServerProcess(tmp_path / "a.db") as server:
        url = await nginx(server.url, directives="")
        assert failure(await http(url, None).get("/v1/sessions")) == (401, "unauthorized")
        (file,) = (tmp_path / ".local/state/sessionwire").iterdir()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert file.read_text().strip() not in server.greeting
        assert all(hint in server.greeting for hint in (str(file), "sessionwire token", "/admin"))

        _, token, _ = await cli("token", "--sub", "ops", "--role", "admin", cwd="/")
        await server.kill()
        await server.start()
        assert (await cli("send", "s1", "Hello", "--url", server.url, cwd="/"))[0] == 0
        await asyncio.to_thread(Recorder(server.url, session="s2", timeout=20).record, "qa", "gate")
        page = (await http(url, token.strip()).get("/v1/sessions")).json()
        assert {summary["session"] for summary in page["sessions"]} == {"s1", "s2"}


@pytest.mark.extra
async def test_workers_share_the_secret_that_they_make(postgres_url, stored, http):
    async with ServerProcess(postgres_url, "--workers", "2") as server:
        _, token, _ = await cli("token", "--sub", "ada")
        clients = [http(server.url, token.strip()) for _ in range(20)]
        answers = await asyncio.gather(*(client.get("/v1/sessions") for client in clients))
        assert {answer.status_code for answer in answers} == {200}
        assert list(stored.parent.iterdir()) == [stored]
        assert await server.kill(signal.SIGTERM) == 0


async def test_the_stored_secret_signs_nothing_for_another_machine(serve, stored, monkeypatch):
    stored.touch(0o600)
    stored.write_text(SECRET)
    tokens = []
    server = await serve(auth=lambda request, token: tokens.append(token))
    recorder = Recorder(server.url, session="s1", timeout=20)
    await asyncio.to_thread(recorder.record, "qa", "gate")
    monkeypatch.setattr(socket.socket, "getpeername", lambda _: ("192.0.2.1", server.port))
    await asyncio.to_thread(recorder.record, "qa", "gate")
    assert [token is not None for token in tokens] == [True, False]


@pytest.mark.parametrize(
    ("content", "mode", "naming"), [("", 0o600, "holds no secret"), (SECRET, 0o644, "chmod 600")]
)
@pytest.mark.extra
async def test_a_spoiled_secret_is_named(server, stored, tmp_path, content, mode, naming):
    stored.write_text(content)
    stored.chmod(mode)
    for command in (["serve", "--port", "0"], ["list", "--url", server.url]):
        code, _, error = await cli(*command, cwd=tmp_path)
        assert (code, error.count("\n")) == (1, 1)
        assert naming in error
        assert str(stored) in error
        assert SECRET not in error


@pytest.mark.extra
async def test_a_home_that_cant_hold_a_secret_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    code, _, error = await cli("serve", "--port", "0", cwd=tmp_path)
    assert (code, error.count("\n")) == (1, 1)
    assert f"Can't keep a secret in {tmp_path}" in error


async def test_an_open_server_refuses_nginx(serve, nginx, http):
    server = await serve(open=True)
    bare = await nginx(server.url, directives="proxy_http_version 1.0;")
    for headers in ({}, {"X-Forwarded-For": "127.0.0.1"}):
        response = await http(bare, None).get("/v1/sessions", headers=headers)
        assert failure(response) == (403, "forbidden")


@pytest.mark.parametrize("path", ["native", "asgi"])
async def test_an_open_server_takes_a_proxy_only_for_local_visitors(serve, http, path):
    server = await serve(open=True, path=path)
    api, local = http(server.url, None), {"X-Forwarded-For": "::1"}
    for headers in [
        {"Via": "1.1 gateway"},
        {"X-Forwarded-Proto": "https"},
        {"X-Forwarded-For": "192.0.2.1, 127.0.0.1"},
        {"X-Forwarded-For": "unknown"},
        {"Forwarded": 'for=127.0.0.1, For="[2001:db8::1]:80"'},
        {"Forwarded": "for=127.0.0.1;host=chat.example"},
        local | {"X-Real-IP": "192.0.2.1"},
        local | {"X-Forwarded-Host": "chat.example"},
    ]:
        assert failure(await api.get("/v1/sessions", headers=headers)) == (403, "forbidden")
        with pytest.raises(InvalidStatus, match="403"):
            await server.connect(additional_headers=headers)
    for headers in [
        local | {"X-Forwarded-Host": "localhost:3000", "X-Forwarded-Proto": "http"},
        {"Forwarded": 'for="[::1]:5000";host=localhost:5173'},
    ]:
        assert (await api.get("/v1/sessions", headers=headers)).status_code == 200
        await server.connect(additional_headers=headers)
