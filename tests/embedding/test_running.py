"""The app's own sessions, and `sessionwire serve module:wire`."""

import asyncio
import gc
import textwrap

import pytest

from harness import SECRET, Server, ServerProcess
from harness.frames import op
from harness.stores import WatchedStore
from sessionwire.protocol import SessionwireError


async def test_a_session_is_shared_while_held_and_unloaded_after(serve, tmp_path):
    store = WatchedStore(tmp_path / "a.db")
    server = await serve(store)
    held = await server.wire.session("held")
    assert await server.wire.session("held") is held
    events = (await server.wire.session("listened")).events()
    await server.wire.session("dropped")
    gc.collect()
    await asyncio.sleep(0)
    await server.clock.advance(60)
    peer = await server.peer()
    for session in ("held", "listened", "dropped"):
        await peer.ask(op("a", session=session))

    assert [store.loads.count(s) for s in ("held", "listened", "dropped")] == [1, 1, 2]
    assert (held.seq, (await anext(events)).seq) == (1, 1)


async def test_an_app_that_spoils_its_copy_harms_nobody_else(server, tab):
    session = await server.wire.session("s1")
    del session.state["messages"]
    await tab.op("message.add", type="user", content="hi")
    await server.clock.advance(1)
    assert (await server.wire.session("s1")).state == tab.state


async def test_a_session_ends_with_the_server(server):
    session = await server.wire.session("s1")
    await server.stop()
    with pytest.raises(SessionwireError, match="stopped"):
        await session.add_message("user", "late")


async def test_listing_tokens_and_revoking(server):
    peer = await server.connect()
    await peer.ask({"type": "hello", "token": server.wire.token("ada")})
    for session in ("ada:1", "ada:2"):
        await server.clock.advance(1)
        await peer.ask(op(session, session=session))
    page = await asyncio.to_thread(asyncio.run, server.wire.sessions("ada:", limit=1))
    rest = await server.wire.sessions("ada:", cursor=page["cursor"])

    assert [s["title"] for s in page["sessions"] + rest["sessions"]] == ["ada:2", "ada:1"]
    assert rest["cursor"] is None
    await server.wire.revoke("ada")
    assert (await peer.closed())[0] == 4401


async def test_arguments_that_would_quietly_do_the_wrong_thing(server):
    with pytest.raises(ValueError, match="sub must be text"):
        await server.wire.revoke(7)
    with pytest.raises(SessionwireError, match="session"):
        await server.wire.idle("no such id")
    with pytest.raises(ValueError, match="No session can match"):
        server.wire.token("auth0|1", sessions=["auth0|1:*"])


APP = """
    import asyncio, pathlib
    from sessionwire.server import Sessionwire

    wire = Sessionwire("app.db", job_lease="2s")

    @wire.reply
    async def answer(session, message):
        async with session.stream() as reply:
            await reply.append("an answer")
            if not pathlib.Path("killed").exists():
                await asyncio.Event().wait()
"""


async def test_an_answer_that_kill_9_cut_off_is_given_again(tmp_path, monkeypatch):
    (tmp_path / "my_app.py").write_text(textwrap.dedent(APP))
    monkeypatch.chdir(tmp_path)
    process, server = ServerProcess(None, secret=SECRET), Server(None)
    process.arguments = ["my_app:wire"]
    async with process:
        server.port = process.port
        tab = await server.tab()
        await tab.op("message.add", type="user", content="q")
        while (await tab.next_event())["name"] != "message-appended":
            pass
        await process.kill()
        (tmp_path / "killed").touch()
        await process.start()
        tab = await server.tab()
        while tab.state["messages"][-1]["status"] != "done":
            await tab.next_event()
        await server.close()

    assert [(m["content"], m["status"]) for m in tab.state["messages"][1:]] == [
        ("an answer", "interrupted"),
        ("an answer", "done"),
    ]
