import asyncio
import inspect
from asyncio import to_thread

import pytest

import sessionwire.client
from harness import SECRET, make_token
from harness.docs import blocks
from harness.stranger import dead_url, stranger
from sessionwire.client.recording import Recorder

DAY = 24 * 3600


@pytest.fixture
def recorder(server):
    return Recorder(server.url, token=make_token(), session="s1", timeout=30)


@pytest.fixture
def greet_in(server, monkeypatch):
    """Greets from a new terminal in a directory, and returns the session's id."""

    async def greet_in(directory):
        directory.mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(directory)
        recorder = Recorder(server.url, token=make_token(), timeout=30)
        return (await to_thread(recorder.greet, "qa"))["session"]

    return greet_in


async def recorded(server, session="s1"):
    history = (await server.wire.session(session)).state["workflow"]["commandHistory"]
    return [(c["agent"], c["command"], c["success"], c.get("error")) for c in history]


async def test_a_block_is_recorded_however_it_ends(server, recorder):
    def work():
        with recorder.command("@QA", "review"):
            pass
        for error in KeyError("hunter2"), KeyboardInterrupt(), SystemExit(0), SystemExit(3):
            with pytest.raises(type(error)) as raised, recorder.command("qa", "gate"):
                raise error
            assert raised.value is error

    await to_thread(work)
    assert await recorded(server) == [
        ("qa", "review", True, None),
        ("qa", "gate", False, "KeyError"),
        ("qa", "gate", False, "KeyboardInterrupt"),
        ("qa", "gate", True, None),
        ("qa", "gate", False, "SystemExit"),
    ]
    assert b"hunter2" not in server.stored_bytes()


async def test_decorated_functions_are_recorded_at_each_call(server, recorder):
    @recorder.command("dev", "double")
    def double(n):
        return 2 * n

    @recorder.command("dev", "invert")
    async def invert(n):
        return 1 / n

    assert (double.__name__, inspect.iscoroutinefunction(invert)) == ("double", True)
    assert (await to_thread(double, n=2), await invert(2)) == (4, 0.5)
    with pytest.raises(ZeroDivisionError):
        await invert(0)
    assert [c[1:] for c in await recorded(server)] == [
        ("double", True, None),
        ("invert", True, None),
        ("invert", False, "ZeroDivisionError"),
    ]
    with pytest.raises(TypeError, match="generator"):
        recorder.command("dev", "count")(lambda: (yield))


async def test_a_cancelled_task_is_recorded(server, recorder):
    async def work():
        async with recorder.command("dev", "wait"):
            asyncio.current_task().cancel()
            await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(work())
    assert await recorded(server) == [("dev", "wait", False, "CancelledError")]


async def test_a_project_has_one_session_wherever_in_it_you_are(greet_in, tmp_path):
    shop = tmp_path / "my shöp"
    (shop / ".git").mkdir(parents=True)
    (tmp_path / "link").symlink_to(shop)
    session = await greet_in(shop)
    assert session.startswith("project:my-sh-p-")
    assert await greet_in(shop / "src" / "deep") == await greet_in(tmp_path / "link") == session

    others = [tmp_path / "other" / "my shöp", tmp_path / "plain", tmp_path / "plain" / "below"]
    assert len({session, *[await greet_in(other) for other in others]}) == 4


async def test_every_terminal_moves_to_the_same_new_session(server, greet_in, tmp_path):
    first = await greet_in(tmp_path)
    running = Recorder(server.url, token=make_token(), timeout=30)
    for erased, successor in (first, f"{first}.2"), (f"{first}.2", f"{first}.3"):
        await server.wire.erase(erased)
        await to_thread(running.record, "qa", "review")
        assert await greet_in(tmp_path) == successor
        assert await recorded(server, successor) == [("qa", "review", True, None)]

    await server.restart(down_for=31 * DAY)  # The erased ids are free again.
    assert await greet_in(tmp_path) == f"{first}.3"


async def goes_on(recorder, caplog):
    """Works, greets, and returns the one warning."""

    @recorder.command("qa", "review")
    async def work():
        return "done"

    assert [await work(), await work()] == ["done", "done"]
    greeting = await to_thread(recorder.greet, " @Dev")
    assert (greeting["level"], "session" in greeting) == ("full", False)
    (warning,) = [r.getMessage() for r in caplog.records if r.name == "sessionwire.client"]
    return warning


async def test_with_the_server_down_the_greeting_is_that_of_a_new_session(recorder, caplog):
    with dead_url() as url:
        offline = Recorder(url, timeout=30)
        assert f"Can't reach {url}" in await goes_on(offline, caplog)
        online = await to_thread(recorder.greet, " @Dev")
        assert offline.greet(" @Dev") | {"session": "s1"} == online


async def test_a_hanging_server_is_waited_for_only_once(caplog):
    async with stranger(None) as (url, requests):
        assert "No answer" in await goes_on(Recorder(url, timeout=0.3), caplog)
        assert len(requests) <= 1


@pytest.mark.parametrize(
    ("options", "naming"),
    [
        ({}, "SESSIONWIRE_TOKEN"),
        ({"token": make_token(secret=SECRET[::-1])}, "refused"),
        ({"token": make_token("ada", "user")}, "service"),
        ({"token": "hunter2\nx"}, "character"),
        ({"token": make_token(), "session": "a/b"}, "id is made of"),
        ({"url": "nonsense"}, "needs http"),
    ],
)
async def test_a_refusal_is_one_warning(server, options, naming, caplog):
    warning = await goes_on(Recorder(**{"url": server.url, "timeout": 30} | options), caplog)
    assert naming in warning
    assert "hunter2" not in warning


async def test_an_answer_of_the_wrong_shape_is_one_warning(caplog):
    answer = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n{}"
    async with stranger(answer) as (url, _):
        assert "without recording" in await goes_on(Recorder(url, timeout=30), caplog)


async def test_a_named_session_that_was_erased_gets_no_successor(server, recorder, caplog):
    await to_thread(recorder.record, "qa", "review")
    await server.wire.erase("s1")
    assert "erased" in await goes_on(recorder, caplog)


async def test_each_outage_gets_its_warning(server, recorder, caplog):
    for command in "", "", "review", "":
        await to_thread(recorder.record, "qa", command)
    assert (await to_thread(recorder.greet, "@"))["text"] == "@agent is ready."
    assert caplog.text.count("without recording") == 2


async def test_the_documented_python(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SESSIONWIRE_URL", server.url)
    monkeypatch.setenv("SESSIONWIRE_SECRET", SECRET)
    await to_thread(exec, blocks("docs/workflows.md", "python", "From Python")[0], {})
    assert "Continuing from @qa's `gate`." in capsys.readouterr().out


def test_the_packages_names_load_on_first_use():
    for name in sessionwire.client.__all__:
        assert name in dir(sessionwire.client)
        assert getattr(sessionwire.client, name)
    assert not hasattr(sessionwire.client, "nothing")
