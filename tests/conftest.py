import gc
import os
from uuid import uuid4

import pytest

from harness import Server
from sessionwire.storage.sqlite import connection

pytest_plugins = [
    "harness.browser",
    "harness.bundle",
    "harness.extra",
    "harness.http",
    "harness.nginx",
    "harness.no_skips",
    "harness.postgres",
]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays to the end, so the garbage collector need never walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)  # As under `sessionwire serve`.
        gc.enable()


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch, tmp_path_factory):
    """Nor the secret that `sessionwire serve` keeps in the home folder."""
    state = tmp_path_factory.getbasetemp() / "state" / uuid4().hex
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    for name in list(os.environ):
        if name.startswith("SESSIONWIRE_"):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def no_fsync(request, monkeypatch):
    """Only a power cut would show it. Server processes and the stores' own tests keep it."""
    if request.path.parent.name != "stores":
        monkeypatch.setattr(connection, "_PRAGMAS", connection._PRAGMAS + "PRAGMA synchronous = 0;")


@pytest.fixture
async def serve(tmp_path):
    """Starts servers with the given settings, and stops them after the test."""
    servers = []

    async def serve(store=None, **settings):
        if store is None:
            store = tmp_path / f"server{len(servers)}" / "sessions.db"
            store.parent.mkdir()
        servers.append(Server(store, **settings))
        return await servers[-1].start()

    yield serve
    for server in reversed(servers):
        await server.close()


@pytest.fixture
async def server(serve):
    return await serve()


@pytest.fixture
async def tab(server):
    """A service, subscribed to the session s1."""
    return await server.tab()


@pytest.fixture
async def ada(server):
    """A user, subscribed to the session s1."""
    return await server.tab(sub="ada", role="user")
