"""Sessions that are used from threads other than that of their event loop."""

import asyncio
import gc
import signal
import sys
import weakref

import pytest

from harness import make_token
from sessionwire.client import Session, SessionwireError, blocking


@pytest.fixture(params=["remote", "in process"])
async def session(request, server, client):
    return await (client.wire if request.param == "remote" else server.wire).session("s1")


async def test_many_threads_write_at_once(session):
    proxied = blocking.Session(session)

    def write(name):
        for number in range(5):
            proxied.add_message("system", f"{name}{number}")
        return [m["content"] for m in proxied.state["messages"] if m["content"].startswith(name)]

    written = await asyncio.gather(*(asyncio.to_thread(write, name) for name in "abcd"))
    assert written == [[f"{name}{number}" for number in range(5)] for name in "abcd"]


async def test_the_state_is_a_private_copy(session):
    state = await asyncio.to_thread(lambda: blocking.Session(session).state)
    await session.update_preferences({"a": 1})
    assert state["preferences"] == {}


async def test_a_subclass_has_its_say(session):
    class Brief(Session):
        async def history(self, **_):
            return ["overridden"]

    proxied = blocking.Session(Brief(session._replica, session._backend))
    assert await asyncio.to_thread(proxied.history) == ["overridden"]


async def test_blocking_on_the_sessions_own_loop_is_an_error(session):
    with pytest.raises(RuntimeError, match="wait for itself"):
        blocking.Session(session).update(title="Never")


async def test_another_event_loop_can_write_and_query(session):
    async def elsewhere():
        updates = {"a": 1}
        write = session.update_preferences(updates)
        updates["a"] = 2
        await asyncio.gather(write, *(session.add_message("user", text) for text in "abc"))
        with pytest.raises(SessionwireError, match="not_found"):
            await session.remove_message("nothing")
        for use in (session.events, lambda: session.set_presence(1)):
            with pytest.raises(RuntimeError, match="only on the event loop"):
                use()
        with pytest.raises(RuntimeError, match="only on the event loop"):
            await session.stream().__aenter__()
        return [message["content"] for message in await session.history()]

    assert await asyncio.to_thread(asyncio.run, elsewhere()) == ["a", "b", "c"]
    assert session.state["preferences"] == {"a": 1}


async def test_an_iterator_keeps_an_in_process_session_alive(server, tab):
    session = await server.wire.session("s1")
    events, replica = session.events(), weakref.ref(session._replica)
    del session
    gc.collect()
    assert replica()
    await tab.op("session.update", title="Notified")
    assert (await anext(events)).name == "session-updated"


async def test_a_call_after_the_block_is_an_error(server):
    def script():
        with blocking.connect(server.url, token=make_token) as client:
            session = client.session("s1")
            session.update(title="Tea")
            assert client.sessions()["sessions"][0]["title"] == "Tea"
        with pytest.raises(RuntimeError, match="no longer running"):
            session.update(title="Late")
        with pytest.raises(SessionwireError, match="unauthorized"), blocking.connect(server.url):
            pass

    await asyncio.to_thread(script)


WAITER = """
import signal, sys
from sessionwire.client import blocking

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts deaf to it.
with blocking.connect(sys.argv[1], token=sys.argv[2]) as client:
    with client.session("s1").stream() as reply:
        reply.response(reply.tool("ask", approval=True))
"""


async def test_ctrl_c_ends_a_wait_and_cancels_the_stream(server, tab):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", WAITER, server.url, make_token(), stderr=asyncio.subprocess.PIPE
    )
    while (await tab.next_event())["data"].get("status") != "waiting":
        pass
    process.send_signal(signal.SIGINT)
    _, errors = await process.communicate()
    assert errors.strip().endswith(b"KeyboardInterrupt")
    assert (await tab.next_event())["data"]["status"] == "cancelled"
