import asyncio
import os
import pty
import signal
import sys

import pytest

from harness.cli import SESSIONWIRE, finish, start
from harness.docs import blocks
from harness.stranger import dead_url

OPTIONS = ["run", "--agent", "qa", "--session", "s1", "review", "--"]
RUN = [*SESSIONWIRE, *OPTIONS]
# As on macOS.
WITHOUT_SIGWAITINFO = [
    *(sys.executable, "-c"),
    "import signal, sessionwire.cli; del signal.sigwaitinfo; sessionwire.cli.main()",
]


async def outcomes(server):
    history = (await server.wire.session("s1")).state["workflow"]["commandHistory"]
    assert {(c["agent"], c["command"]) for c in history} == {("qa", "review")}
    return [(c["success"], c.get("error")) for c in history]


async def test_the_program_keeps_its_streams_and_arguments_to_itself(server):
    script = 'cat; echo "$@" >&2; yes | head -1'  # `yes` complains if SIGPIPE is ignored.
    process = await start(server.url, *RUN, "sh", "-c", script, "sh", "--help", "--", "hunter2")
    assert await finish(process, b"swordfish\n") == (0, "swordfish\ny\n", "--help -- hunter2\n")
    assert await outcomes(server) == [(True, None)]
    assert b"hunter2" not in server.stored_bytes()
    assert b"swordfish" not in server.stored_bytes()


@pytest.mark.parametrize(
    ("program", "code", "error", "said"),
    [
        (["./script"], 3, "exit code 3", ""),
        (["sh", "-c", "kill -KILL $$"], -9, "killed by SIGKILL", ""),
        (["./none"], 127, "command not found", "sessionwire: ./none: command not found\n"),
        (["./"], 126, "could not be started", "sessionwire: ./: Permission denied\n"),
    ],
)
async def test_a_failure_is_recorded_and_passed_on(server, tmp_path, program, code, error, said):
    (tmp_path / "script").write_text("exit 3")
    (tmp_path / "script").chmod(0o700)
    assert await finish(await start(server.url, *RUN, *program, cwd=tmp_path)) == (code, "", said)
    assert await outcomes(server) == [(False, error)]


def listen_for_interrupts():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ignored if the tests run in the background.


@pytest.mark.parametrize(
    ("command", "how"),
    [
        (SESSIONWIRE, signal.SIGTERM),
        (SESSIONWIRE, signal.SIGINT),
        (WITHOUT_SIGWAITINFO, signal.SIGTERM),
    ],
)
async def test_a_signal_reaches_the_program(server, command, how):
    process = await start(server.url, *command, *OPTIONS, "cat", preexec_fn=listen_for_interrupts)
    process.stdin.write(b"ready\n")
    await process.stdout.readline()
    process.send_signal(how)
    assert (await process.wait(), await process.stderr.read()) == (-how, b"")
    assert await outcomes(server) == [(False, f"killed by {how.name}")]


COUNTS_INTERRUPTS = """
import os, signal, sys
awaited = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print(os.isatty(0) and os.tcgetpgrp(0) == os.getpgrp(), flush=True)
while (number := signal.sigwait(awaited)) == signal.SIGINT:
    print("interrupted", flush=True)
"""


async def test_ctrl_c_reaches_the_program_once_and_it_may_carry_on(server):
    keyboard, terminal = pty.openpty()

    def take_terminal():
        os.login_tty(os.dup(terminal))

    program = sys.executable, "-c", COUNTS_INTERRUPTS
    process = await start(server.url, *RUN, *program, preexec_fn=take_terminal)
    screen = b""

    async def until(text):
        nonlocal screen
        while text not in screen:
            screen += await asyncio.to_thread(os.read, keyboard, 1000)

    try:
        await until(b"\n")
        # Held back, or a second interrupt could merge with the first.
        process.send_signal(signal.SIGSTOP)
        os.write(keyboard, b"\x03")
        await until(b"interrupted")
        process.send_signal(signal.SIGCONT)
        process.terminate()
        assert await process.wait() == 0
        os.write(terminal, b"end")
        await until(b"end")
    finally:
        os.close(terminal)
        os.close(keyboard)
    assert (screen.split()[0], screen.count(b"interrupted")) == (b"True", 1)
    assert await outcomes(server) == [(True, None)]


async def test_with_the_server_down_the_program_runs_and_there_is_one_warning():
    with dead_url() as url:
        code, out, err = await finish(await start(url, *RUN, "sh", "-c", "echo hi; exit 4"))
    assert (code, out, err.count("\n")) == (4, "hi\n", 1)
    assert f"without recording. Can't reach {url}" in err


async def test_a_program_before_the_dashes_is_not_run(server):
    code, out, err = await finish(await start(server.url, *RUN[:-1], "echo", "hi"))
    assert (code, out) == (2, "")
    assert "The program goes after --" in err


async def test_nothing_slow_is_imported(server):
    process = await start(server.url, sys.executable, "-X", "importtime", *RUN[1:], "true")
    imported = {line.split()[-1] for line in (await finish(process))[2].splitlines()}
    assert "sessionwire.client.recording" in imported
    slow = {"anyio", "asyncio", "jwt", "rich", "sessionwire.protocol", "typer", "websockets"}
    assert imported & slow == set()


async def test_the_documented_commands(server, tmp_path):
    script = blocks("docs/workflows.md", "sh")[0]
    (shown,) = blocks("docs/workflows.md", "text", "Recording commands")
    process = await start(server.url, "sh", "-ec", script, cwd=tmp_path)
    assert await finish(process) == (0, shown, "")
