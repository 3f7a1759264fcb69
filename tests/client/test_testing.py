"""`sessionwire.testing`, as an app's tests would use it."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from starlette.applications import Starlette
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Mount

from harness import SECRET
from harness.docs import blocks
from sessionwire.client import SessionwireError, blocking
from sessionwire.server import Identity, Sessionwire
from sessionwire.testing import serve


@pytest.fixture(autouse=True)
def real_store_is_untouched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert list(tmp_path.iterdir()) == []


async def by_password(request, token):
    return Identity("bob") if token == "password" else None


def test_the_example_runs():
    [example] = blocks("docs/how-to.md", "python", "Test your app")
    exec(blocks("docs/how-to.md", "python")[0] + example, names := {})
    names["test_it_shouts"]()


@pytest.mark.parametrize("way_in", [{"open": True}, {"secret": SECRET}, {"auth": by_password}])
def test_each_block_is_fresh_and_takes_any_identity(way_in):
    wire = Sessionwire(**way_in)
    before = wire._store, wire._auth
    for _ in range(2):
        with serve(wire) as server:
            chat = server.connect("ada").session("s1")
            chat.add_message("user", "Hi")
            assert [message["by"] for message in chat.state["messages"]] == ["ada"]
            with pytest.raises(SessionwireError, match="forbidden"):
                chat.add_message("assistant", "Hi")
    assert (wire._store, wire._auth) == before


def test_an_app_behind_middleware_keeps_its_own_way_in():
    wire = Sessionwire(auth=by_password)
    app = GZipMiddleware(wire.wrap(Starlette(), "/sync"))
    with pytest.raises(ValueError, match="wire=wire"), serve(app):
        pass
    with serve(app, wire=wire, prefix="/sync") as server:
        assert server.connect().sub == "tester"
        with blocking.connect(f"{server.url}/sync", token="password") as client:
            assert client.sub == "bob"


def test_a_handler_that_never_ends_fails_the_wait():
    wire = Sessionwire(open=True)

    @wire.reply
    async def stall(session, message):
        await asyncio.Event().wait()

    with serve(wire) as server:
        chat = server.connect().session("s1")
        chat.add_message("user", "Hi")
        with pytest.raises(TimeoutError, match="still busy"):
            server.wait_for_handlers(chat, timeout=0.01)
        chat.stop()
        server.wait_for_handlers(chat)


@asynccontextmanager
async def broken(app):
    raise OSError("no database")
    yield


@pytest.mark.parametrize(
    ("lifespan", "words"), [(None, "not running"), (broken, "lifespan failed")]
)
def test_an_app_that_does_not_start_says_why(lifespan, words):
    app = Starlette(routes=[Mount("/sync", Sessionwire(open=True))], lifespan=lifespan)
    with pytest.raises(RuntimeError, match=words), serve(app):
        pass
