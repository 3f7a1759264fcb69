import asyncio
import json
import os
import pty
import shlex
import signal
import stat

import pytest
from typer.testing import CliRunner

from harness import SECRET, make_token
from harness.cli import SESSIONWIRE, finish, start
from harness.docs import blocks
from harness.storage import sql
from harness.stranger import dead_url, stranger
from sessionwire.cli.commands import app

UNRULY = "\x1b]0;x\x07\x9b2J\u202e\n[bold]hi[/oops]"
ESCAPED = r"\x1b]0;x\x07\x9b2J\u202e\n[bold]hi[/oops]"


@pytest.fixture
def cli(server, tmp_path, monkeypatch):
    """Runs a command in this process. Keywords become `SESSIONWIRE_` variables."""
    monkeypatch.chdir(tmp_path)

    async def cli(*arguments, typed=None, **variables):
        variables = {"URL": server.url, "SECRET": SECRET} | variables
        env = {f"SESSIONWIRE_{name}": value for name, value in variables.items()}
        return await asyncio.to_thread(
            CliRunner().invoke, app, arguments, typed, env, catch_exceptions=False
        )

    return cli


@pytest.fixture
async def trip(server):
    session = await server.wire.session("trip")
    await session.add_message("user", "Rome?", message_id="m1")
    await session.add_message("assistant", "Go in May.")
    return session


def parsed(result):
    assert (result.exit_code, result.stderr) == (0, "")
    return json.loads(result.stdout)


def assert_fails(result, naming):
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
    assert naming in result.stderr


async def texts(cli, session):
    return [m["content"] for m in parsed(await cli("show", session, "--json"))["state"]["messages"]]


async def test_list_filters_and_pages(server, cli, monkeypatch):
    monkeypatch.setattr("sessionwire.cli.sessions._PAGE_SIZE", 2)
    assert (await cli("list")).stdout == "No sessions.\n"
    for name in "a1", "a2", "a3", "b1", "b2":
        await server.clock.advance(1)
        await (await server.wire.session(name)).update(title=f"On {name}", labels=[name[1]])

    async def listed(*options):
        return [summary["session"] for summary in parsed(await cli("list", "--json", *options))]

    assert await listed("--limit", "0") == ["b2", "b1", "a3", "a2", "a1"]
    assert await listed("--limit", "3") == ["b2", "b1", "a3"]
    assert await listed("--prefix", "a", "--label", "2") == ["a2"]
    result = await cli("list", "--limit", "1")
    head, row = result.stdout.splitlines()
    assert (row[:2], row[head.index("TITLE") :]) == ("b2", "On b2")
    assert "There are more" in result.stderr


async def test_list_shows_a_damaged_session(server, cli, trip):
    await server.stop()
    sql(server.store, "UPDATE sessions SET summary = x'00'")
    await server.start()
    result = await cli("list", URL=server.url)
    assert result.stdout.splitlines()[1].split()[:2] == ["trip", "damaged"]


async def test_show_has_every_part_and_escapes_control_characters(cli, trip):
    await trip.add_message("user", UNRULY)
    await trip.add_message("component", {"type": "map"})
    await trip.update(title=UNRULY, labels=[UNRULY])
    await trip.form("lead").start("contact", {"type": "object", "properties": {"a": {}}})
    await trip.component("cart").register("basket", {})
    await trip.record_command("qa", "gate", error=UNRULY)

    shown = (await cli("show", "trip")).stdout
    for part in "Go in May.", "[map]", "contact", "basket", f"failed: {ESCAPED}":
        assert part in shown
    assert (shown.count(ESCAPED), (await cli("list")).stdout.count(ESCAPED)) == (4, 2)
    as_json = await cli("show", "trip", "--json")
    assert as_json.stdout.strip().isprintable()
    assert parsed(as_json)["state"] == trip.state


async def test_greet_activates_and_escapes_control_characters(cli, trip):
    await trip.update_context({"projectStatus": UNRULY})
    text = (await cli("greet", "qa", "--session", "trip")).stdout
    assert ESCAPED.replace(r"\n", "\n") in text
    greeting = parsed(await cli("greet", "dev", "--session", "trip", "--json"))
    assert (greeting["level"], greeting["session"]) == ("minimal", "trip")
    assert trip.state["workflow"]["currentAgent"] == "dev"


async def test_send_takes_text_stdin_or_an_op(cli):
    assert (await cli("send", "..", "Hi")).stdout == "Stored in .. at seq 1.\n"
    from_windows = "\ufeffOlá\r\nyou \r\n\r\n".encode()
    assert "Nothing came from stdin" in (await cli("send", "..", "-", typed="\n")).stderr
    ack = parsed(await cli("send", "..", "-", "--type", "system", "--json", typed=from_windows))
    assert ack["seq"] == 2
    await cli("send", "..", "--op", "session.update", "-", typed=b'\xef\xbb\xbf{"title": "Dots"}')
    state = parsed(await cli("show", "..", "--json"))["state"]
    messages = [(m["type"], m["content"]) for m in state["messages"]]
    assert messages == [("user", "Hi"), ("system", "Olá\nyou ")]
    assert state["metadata"]["title"] == "Dots"


async def test_an_export_is_private_and_can_be_imported(cli, trip, tmp_path):
    file = tmp_path / "trip.json"
    file.write_text("old")
    file.chmod(0o644)
    assert (
        parsed(await cli("export", "trip", "trip.json", "--json"))["bytes"] == file.stat().st_size
    )
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert (await cli("import", "a", "trip.json")).stdout == "Imported a.\n"
    piped = (await cli("export", "trip")).stdout_bytes
    assert parsed(await cli("import", "b", "-", "--json", typed=piped))["session"] == "b"
    assert await texts(cli, "a") == await texts(cli, "b") == ["Rome?", "Go in May."]


async def test_an_export_that_is_cut_short_leaves_the_old_file(cli, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "a.json").write_text("old")
    half = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n"
    half += b'{"format":"sessionwire",'
    async with stranger(half) as (url, _):
        assert_fails(await cli("export", "trip", "out/a.json", URL=url), "cut short")
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("a.json", "old")]


async def test_an_imported_aiox_file_can_be_shown_and_deleted(cli):
    entry = {"command": "review", "agent": "qa", "timestamp": 1_700_000_000, "success": True}
    aiox = {"sessionType": "existing", "currentAgent": "qa", "commandHistory": [entry]}
    assert (await cli("import", "old", "-", typed=json.dumps(aiox))).stderr == ""
    assert "review" in (await cli("show", "old")).stdout
    assert (await cli("delete", "old", "--yes")).stdout == "Erased old.\n"


async def test_fork(cli, trip):
    assert (await cli("fork", "trip", "a", "--up-to", "m1")).stdout == "Forked trip into a.\n"
    assert await texts(cli, "a") == ["Rome?"]
    copy = parsed(await cli("fork", "trip", "--json"))["session"]
    assert await texts(cli, copy) == ["Rome?", "Go in May."]


async def test_delete_asks_first(cli, trip):
    for typed in "", "n\n":
        result = await cli("delete", "trip", typed=typed)
        assert (result.exit_code, "Nothing was erased" in result.stderr) == (1, True)
    assert len(await texts(cli, "trip")) == 2
    assert (await cli("delete", "trip", typed="y\n")).stdout == "Erased trip.\n"
    assert_fails(await cli("show", "trip"), "erased")
    assert_fails(await cli("delete", "trip", "--yes"), "erased")

    assert_fails(await cli("delete", "typo", "--yes"), 'no session "typo"')
    assert (await cli("send", "typo", "Still free")).exit_code == 0


async def test_a_mistake_gets_one_line(cli, trip, tmp_path):
    (tmp_path / "torn.json").write_text('{"format": "sessionwire", ')
    (tmp_path / "big.json").write_text(" " * 2**23)
    user = make_token("ada", "user", ["ada:*"])
    for arguments, naming in [
        (["show", "nothing"], 'no session "nothing"'),
        (["show", "trip/export"], "id is made of"),
        (["show", "a b\x1b"], "session"),
        (["show", "trip", "--token", user], "trip"),
        (["follow", "trip", "--token", "wrong"], "token is refused"),
        (["list", "--url", "nonsense"], "needs http"),
        (["send", "trip", "--op", "session.update", "{"], "not JSON"),
        (["send", "trip", "Hi", "--type", "robot"], "user, assistant"),
        (["export", "nothing", "a.json"], "nothing"),
        (["export", "trip", "no/a.json"], "Can't write no/a.json"),
        (["export", "trip", "."], "not a regular file"),
        (["import", "a", "none.json"], "Can't read none.json"),
        (["import", "a", "torn.json"], "JSON"),
        (["import", "a", "big.json", "--token", "wrong"], "token is refused"),
        (["fork", "trip", "trip"], "trip"),
        (["delete", "trip", "--yes", "--token", make_token()], "admin"),
    ]:
        assert_fails(await cli(*arguments), naming)
    assert_fails(await cli("list", SECRET=""), "set SESSIONWIRE_TOKEN")
    assert_fails(await cli("list", TOKEN="wrong"), "token is refused")


async def test_an_open_server_needs_no_token(serve, cli):
    assert parsed(await cli("list", "--json", URL=(await serve(open=True)).url, SECRET="")) == []


@pytest.mark.parametrize("command", [["list"], ["follow", "trip"], ["export", "trip"]])
async def test_a_wrong_address_gets_one_line_and_no_redirect_is_followed(cli, command):
    with dead_url() as url:
        with_password = url.replace("//", "//ada:hunter2@")
        assert_fails(await cli(*command, URL=with_password), f"Can't reach {url}: ")
    async with stranger(b"HTTP/1.1 200 OK\r\n\r\n<html>") as (other, requests):
        redirect = f"HTTP/1.1 307 Moved\r\nLocation: {other}\r\n\r\n".encode()
        async with stranger(redirect) as (url, _):
            assert_fails(await cli(*command, URL=url), "redirects")
        assert requests == []
        assert_fails(await cli(*command, URL=other), "not sessionwire's")


async def test_another_servers_json_gets_one_line_and_replaces_no_file(cli, tmp_path):
    (file := tmp_path / "a.json").write_text("{}")
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\n\r\n"
    for body in (b'{"ok": true}', b"[]", b""):
        async with stranger(head % b"application/json" + body) as (url, _):
            for command in ("list", "show a", "send a hi", "fork a", "delete a -y"):
                assert_fails(await cli(*command.split(), URL=url), "not sessionwire's")
            for verb in ("import", "export"):
                assert_fails(await cli(verb, "a", "a.json", URL=url), "not sessionwire's")
    assert file.read_text() == "{}"
    async with stranger(head % b"text/event-stream" + b"data: hello\n\n") as (url, _):
        assert_fails(await cli("follow", "a", URL=url), "not sessionwire's")


async def test_follow_misses_nothing_over_a_restart_and_ends_with_the_session(server, trip):
    process = await start(server.url, *SESSIONWIRE, "follow", "trip")
    try:
        assert await process.stderr.readline() == b"Following trip from seq 2.\n"
        await trip.add_message("user", UNRULY)
        assert (await process.stdout.readline()).decode().endswith(f"server  {ESCAPED}\n")
        await server.restart()
        await (await server.wire.session("trip")).update(title="Rome")
        seq, _, _, name, *_ = (await process.stdout.readline()).split()
        assert (seq, name) == (b"4", b"session-updated")
        await server.wire.erase("trip")
        code, out, err = await finish(process)
        assert (code, out) == (1, "")
        assert "erased" in err.splitlines()[-1]
    finally:
        if process.returncode is None:
            process.send_signal(signal.SIGKILL)


async def test_follow_is_quiet_once_its_reader_has_left(server, trip):
    reading, writing = os.pipe()
    process = await start(server.url, *SESSIONWIRE, "follow", "trip", "--json", stdout=writing)
    os.close(writing)
    await process.stderr.readline()
    await trip.update(title="One")
    with os.fdopen(reading) as pipe:
        assert json.loads(await asyncio.to_thread(pipe.readline))["name"] == "session-updated"
    await trip.update(title="Two")
    assert await finish(process) == (1, "", "")


async def test_progress_shows_on_a_terminal_and_stays_out_of_the_output(server, trip, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    process = await start(server.url, *SESSIONWIRE, "export", "trip", stderr=terminal)
    code, out, _ = await finish(process)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"Exporting" in shown.read(10_000)
    assert (code, json.loads(out)["session"]) == (0, "trip")


async def test_the_documented_commands(server, cli):
    for line in blocks("docs/cli.md", "sh")[0].splitlines():
        result = await cli(*shlex.split(line, comments=True)[1:])
        assert (result.exit_code, result.stderr) == (0, ""), line
    assert await texts(cli, "trip-again") == ["Rome?", "Go in May."]
