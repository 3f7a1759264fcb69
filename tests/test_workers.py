"""`serve --workers`, and several nodes behind nginx."""

import signal
from contextlib import asynccontextmanager, suppress

import psutil
import pytest
from websockets.asyncio.client import connect

from harness import make_token
from harness.cli import SESSIONWIRE, finish, start
from harness.peer import Peer, Tab


async def tab_at(url):
    peer = Peer(await connect(f"{url.replace('http', 'ws', 1)}/v1/ws", proxy=None))
    assert (await peer.ask({"type": "hello", "token": make_token()}))["type"] == "welcome"
    return Tab(peer, "s1")


@asynccontextmanager
async def serving(*arguments, **options):
    process = await start("", *SESSIONWIRE, "serve", "--port", "0", *arguments, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


def workers_of(parent):
    """Without multiprocessing's resource tracker."""
    children = psutil.Process(parent.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


@pytest.mark.extra
async def test_dead_workers_are_replaced_and_none_outlives_the_parent(postgres_url, monkeypatch):
    monkeypatch.setenv("SESSIONWIRE_WORKERS", "2")
    async with serving("--store", postgres_url) as parent:
        url = (await parent.stdout.readline()).decode().split()[-1]
        tab = await tab_at(url)
        await tab.subscribe()
        await tab.op("message.add", type="user", content="Hello")
        first, second = workers_of(parent)
        first.kill()
        second.kill()

        again = await tab_at(url)  # The port stays open, so this waits for a new worker.
        await again.subscribe()
        assert again.state == tab.state
        parent.kill()
        assert (await again.peer.closed())[0] == 1012
        _, out, err = await finish(parent)  # The pipes close with the last worker.
    assert out == ""
    assert sorted(line.partition("ERROR ")[2] for line in err.splitlines()) == sorted(
        f"Worker {worker.pid} ended on signal 9. Starting another." for worker in (first, second)
    )


@pytest.mark.extra
async def test_the_workers_of_an_app_outlast_a_failed_replacement_and_end_on_a_signal(
    postgres_url, tmp_path
):
    (tmp_path / "app.py").write_text(
        f"from sessionwire.server import Sessionwire\nwire = Sessionwire({postgres_url!r})"
    )
    async with serving("app:wire", "--demo", "--workers", "2", cwd=tmp_path) as parent:
        assert b"in two tabs" in await parent.stdout.readline()
        workers = workers_of(parent)

        # A replacement that can't start leaves the healthy worker running.
        (tmp_path / "app.py").write_text("{}['key']")
        workers[0].kill()
        assert b"Starting another" in await parent.stderr.readline()
        assert b"tried again: A worker can't start. KeyError" in await parent.stderr.readline()
        assert workers[1].is_running()
        parent.send_signal(signal.SIGTERM)
        code, out, err = await finish(parent)
    assert (code, out) == (0, "")
    assert all("tried again" in line for line in err.splitlines())
    assert [worker.is_running() for worker in workers] == [False, False]


@pytest.mark.parametrize(
    ("arguments", "naming"),
    [([], "need PostgreSQL"), (["app:wire"], "KeyError: 'key' (")],
    ids=["sqlite", "broken app"],
)
@pytest.mark.extra
async def test_a_failed_start_is_one_line(tmp_path, arguments, naming):
    (tmp_path / "app.py").write_text("{}['key']")
    async with serving("--workers", "2", *arguments, cwd=tmp_path) as parent:
        code, out, err = await finish(parent)
    assert (code, out, err.count("\n")) == (1, "", 1), err
    assert naming in err
    assert not [*tmp_path.glob("*.db")]


async def test_two_nodes_behind_nginx(serve, postgres_url, nginx):
    one = await serve(postgres_url)
    two = await serve(postgres_url, clock=one.clock)
    url = await nginx(one.url, two.url)
    leaving, staying = await tab_at(url), await tab_at(url)
    assert [len(node.uvicorn.server_state.connections) for node in (one, two)] == [1, 1]
    await leaving.subscribe()
    await staying.subscribe()
    event = await leaving.op("message.add", type="user", content="Hello")
    assert (await staying.next_event())["seq"] == event["seq"]

    await one.stop()
    await leaving.peer.closed()
    await staying.op("message.add", type="user", content="Still here")
    leaving.peer = (await tab_at(url)).peer
    assert (await leaving.subscribe(leaving.position))["resumed"]
    assert leaving.state == staying.state
