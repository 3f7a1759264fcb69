"""Stopping a server's process while it has work, under `serve` and mounted in an app."""

import asyncio
import signal
import socket
import sys
from contextlib import AsyncExitStack

import httpx
import pytest

from harness import SECRET, Server, ServerProcess
from harness.frames import prefer, send_all
from harness.http import follow

APP = """
import asyncio, contextlib, pathlib, sys, time
from sessionwire.server import Sessionwire

wire = Sessionwire(max_backlog_bytes="64MiB")
model = {"is_open": True}

@wire.reply
async def answer(session, message):
    with open("runs", "a") as runs:
        runs.write(message["content"])
    async with session.stream() as reply:
        await reply.append("The model")
        while not pathlib.Path("finish").exists():
            await asyncio.sleep(0.01)
        await reply.append(" is open" if model["is_open"] else " is closed")

@wire.on("component-registered")
async def stubborn(session, event):
    await session.add_message("system", "Stuck")
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(600)

@wire.on("form-started")
def stuck(session, event):
    session.add_message("system", "Stuck")
    time.sleep(600)

@contextlib.asynccontextmanager
async def lifespan(app):
    async with wire.lifespan():
        yield
        model["is_open"] = False

if __name__ == "__main__":
    import socket, uvicorn
    from starlette.applications import Starlette
    from starlette.middleware.base import BaseHTTPMiddleware
    from starlette.responses import StreamingResponse

    async def wait_for_handlers():
        yield "Waiting"
        await wire.idle("s1")

    how, listener = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    app = Starlette(lifespan=None if how == "outer lifespan" else lifespan)
    app.add_middleware(BaseHTTPMiddleware, dispatch=lambda request, call: call(request))
    app.add_route("/wait", lambda request: StreamingResponse(wait_for_handlers()))
    app.mount("/", wire)
    limit = 20 if how == "request limit" else None
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", limit_max_requests=limit))

    async def main():
        async with wire.lifespan() if how == "outer lifespan" else contextlib.nullcontext():
            await server.serve([listener])

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main())
"""


@pytest.fixture
async def launch(tmp_path, monkeypatch):
    """Starts the app in a process. Returns that, and a `Server` to connect to it with."""
    (tmp_path / "app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SESSIONWIRE_SECRET", SECRET)
    monkeypatch.setenv("SESSIONWIRE_SHUTDOWN_GRACE", "10m")

    async def end(process):
        if process.returncode is None:
            process.kill()
        await process.wait()

    async def launch(how, *arguments):
        server = Server(None)
        if how == "serve":
            serving = ServerProcess(None)
            serving.arguments = ["app:wire", *arguments]
            await stack.enter_async_context(serving)
            process, server.port = serving.process, serving.port
        else:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                server.port, fd = listener.getsockname()[1], listener.fileno()
                process = await asyncio.create_subprocess_exec(
                    sys.executable, "app.py", how, str(fd), pass_fds=[fd]
                )
        stack.push_async_callback(end, process)
        stack.push_async_callback(server.close)
        return process, server

    async with AsyncExitStack() as stack:
        yield launch


async def ask(server, question="1"):
    """A tab that has seen the answer begin."""
    tab = await server.tab()
    await tab.op("message.add", type="user", content=question)
    while (await tab.next_event())["name"] != "message-appended":
        pass
    return tab


async def until_not_ready(api):
    async with asyncio.timeout(20):
        while (await api.get("/readyz")).status_code != 503:
            await asyncio.sleep(0.01)


async def last_answer(tab):
    while (message := tab.state["messages"][-1])["status"] == "streaming":
        await tab.next_event()
    return message["content"], message["status"]


@pytest.mark.parametrize("how", ["serve", "mounted", "outer lifespan", "request limit"])
@pytest.mark.extra
async def test_a_running_answer_finishes_and_no_other_starts(launch, http, tmp_path, how):
    process, server = await launch(how)
    tab, api = await ask(server), http(server.url)
    async with follow(api) as events:
        if how != "request limit":
            process.terminate()
        await until_not_ready(api)
        late = await server.tab("s2")
        await late.op("message.add", type="user", content="2")
        (tmp_path / "finish").touch()

        assert await last_answer(tab) == ("The model is open", "done")
        assert (await events.until())[-1]["code"] == "unavailable"
    assert (await tab.peer.closed())[0] == 1012
    assert await asyncio.wait_for(process.wait(), 20) in (0, -signal.SIGTERM)
    assert (tmp_path / "runs").read_text() == "1"


@pytest.mark.extra
async def test_a_second_ctrl_c_ends_the_workers_wait(launch, http, postgres_url, monkeypatch):
    monkeypatch.setenv("SESSIONWIRE_STORE", postgres_url)
    process, server = await launch("serve", "--workers", "2")
    tab = await ask(server)
    process.send_signal(signal.SIGINT)
    await until_not_ready(http(server.url))
    process.send_signal(signal.SIGINT)

    assert (await tab.peer.closed())[0] == 1012
    assert await asyncio.wait_for(process.wait(), 20) == 0


@pytest.mark.extra
async def test_stalled_clients_behind_middleware_dont_keep_the_process(launch, http):
    process, server = await launch("mounted")
    api, writer = http(server.url), await server.peer()

    async def never_ending():
        yield b"["
        is_uploading.set()
        await asyncio.Event().wait()

    is_uploading = asyncio.Event()
    upload = asyncio.create_task(api.post("/v1/sessions/s1/ops", content=never_ending()))
    await is_uploading.wait()
    async with follow(api) as events:
        for n in range(60):
            await send_all(writer, [prefer(f"id{n}", big=f"{n % 10}" * 200_000)])
        process.terminate()
        assert await asyncio.wait_for(process.wait(), 20) == -signal.SIGTERM
        with pytest.raises(httpx.TransportError):
            await events.until()
    upload.cancel()


@pytest.mark.parametrize(
    ("how", "op", "args"),
    [
        ("serve", "form.start", {"formId": "f", "formType": "f"}),
        ("mounted", "component.register", {"componentId": "c", "type": "c"}),
    ],
    ids=["stuck thread", "swallowed cancellation"],
)
@pytest.mark.extra
async def test_a_handler_that_wont_end_is_left_behind(launch, monkeypatch, how, op, args):
    monkeypatch.setenv("SESSIONWIRE_SHUTDOWN_GRACE", "0")
    process, server = await launch(how)
    tab = await server.tab()
    await tab.op(op, **args)
    while not tab.state["messages"]:
        await tab.next_event()
    process.send_signal(signal.SIGINT)
    assert await asyncio.wait_for(process.wait(), 20) == 0


@pytest.mark.extra
async def test_an_apps_request_that_waits_for_a_job_doesnt_keep_the_process(
    launch, http, monkeypatch
):
    monkeypatch.setenv("SESSIONWIRE_SHUTDOWN_GRACE", "0")
    process, server = await launch("mounted")
    await ask(server)
    async with http(server.url).stream("GET", "/wait"):
        process.terminate()
        assert await asyncio.wait_for(process.wait(), 20) == -signal.SIGTERM


async def test_any_other_server_drains_as_the_lifespan_ends(serve):
    started, finish, runs = asyncio.Event(), asyncio.Event(), []

    async def answer(session, message):
        runs.append(message["content"])
        started.set()
        await finish.wait()
        await session.add_message("assistant", "Done")

    server = await serve(setup=lambda wire: wire.reply(answer), shutdown_grace="10m")
    await (await server.tab()).op("message.add", type="user", content="1")
    await started.wait()
    asyncio.get_running_loop().call_later(0.05, finish.set)
    await server.restart()
    await server.wire.idle("s1")

    assert runs == ["1"]
    assert (await server.tab()).state["messages"][-1]["content"] == "Done"


@pytest.mark.extra
async def test_an_answer_that_outlasts_the_grace_is_given_again(launch, monkeypatch, tmp_path):
    monkeypatch.setenv("SESSIONWIRE_SHUTDOWN_GRACE", "50ms")
    process, server = await launch("serve")
    tab = await ask(server)
    process.terminate()
    assert await last_answer(tab) == ("The model", "interrupted")
    await asyncio.wait_for(process.wait(), 20)

    (tmp_path / "finish").touch()
    _, server = await launch("serve")
    tab = await server.tab()
    while tab.state["messages"][-1]["status"] != "done":
        await tab.next_event()
    assert (tmp_path / "runs").read_text() == "11"
