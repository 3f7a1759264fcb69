"""`sessionwire run`: run a program as if the shell had started it, and record how it ended.

The program shares this process's terminal, open files and process group. A status is an exit code,
or minus the signal that ended the program.
"""

import errno
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from subprocess import Popen
from typing import NoReturn

from sessionwire.client._printable import printable
from sessionwire.client.recording import Recorder

SUMMARY = "Run a program, and record it as an agent's command."
_DETAILS = """\
Its command line and its output are never recorded, since they may hold secrets. It has the \
terminal to itself and gets the usual signals, and this command ends as the program did: with its \
exit code or its signal. The code is 127 if it isn't found, and 126 if it can't be started.\
"""


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="sessionwire run",
        usage="%(prog)s --agent AGENT [OPTIONS] NAME -- PROGRAM [ARGUMENT ...]",
        description=f"{SUMMARY}\n\n{_DETAILS}",
        allow_abbrev=False,
    )
    parser.add_argument("name", metavar="NAME", help="What to record it as, such as review.")
    parser.add_argument("--agent", required=True, help="Whose command it is, such as qa.")
    parser.add_argument(
        "--session", help="The session. By default, that of the project's directory."
    )
    parser.add_argument("--url", help="The server. By default SESSIONWIRE_URL.")
    parser.add_argument("--token", help="The token. By default SESSIONWIRE_TOKEN.")
    return parser


def run(arguments: list[str]) -> NoReturn:
    parser = make_parser()
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, extra = parser.parse_known_args(arguments[:split])
    program = arguments[split + 1 :]
    if extra:
        parser.error(f"{printable(extra[0])} is not an option. The program goes after --")
    if not program or not program[0]:
        parser.error("name the program after --")

    recorder = Recorder(options.url, token=options.token, session=options.session)
    try:
        status = _run_program(program)
        error = _failure(status)
    except OSError as refusal:
        missing = isinstance(refusal, FileNotFoundError)
        status, error = (127, "command not found") if missing else (126, "could not be started")
        reason = error if missing else refusal.strerror
        print(f"sessionwire: {printable(program[0])}: {reason}", file=sys.stderr)
    recorder.record(options.agent, options.name, error=error)
    _exit_with(status)


def _failure(status: int) -> str | None:
    if status >= 0:
        return f"exit code {status}" if status else None
    names = {known.value: known.name for known in signal.Signals}
    return f"killed by {names.get(-status, f'signal {-status}')}"


def _run_program(program: list[str]) -> int:
    """Signals stay blocked afterwards, so that a second Ctrl-C doesn't lose the record."""
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # The program gets Ctrl-C from the console.
        return _start(program).wait()
    forwarded = {signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP}
    forwarded |= {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
    awaited = forwarded | {signal.SIGCHLD}
    # An ignored SIGCHLD discards the status, and macOS drops one that has no handler.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    process = _start(program, lambda: signal.pthread_sigmask(signal.SIG_SETMASK, mask))
    while process.poll() is None:
        number, from_process = _next_signal(awaited)
        # The terminal sends Ctrl-C and Ctrl-\ to the program too, which must get each only once.
        was_typed = number in (signal.SIGINT, signal.SIGQUIT) and not from_process
        if number in forwarded and not was_typed:
            with suppress(PermissionError):
                process.send_signal(number)
    return process.returncode


def _start(program: list[str], prepare: Callable[[], object] | None = None) -> Popen[bytes]:
    try:
        return Popen(program, close_fds=False, preexec_fn=prepare)
    except OSError as error:
        if error.errno != errno.ENOEXEC or sys.platform == "win32":
            raise
    # A shell runs a script that has no #! line itself.
    return _start(["/bin/sh", "-c", '"$0" "$@"', *program], prepare)


def _next_signal(awaited: set[signal.Signals]) -> tuple[int, bool]:
    """A signal, and whether a process is known to have sent it. macOS doesn't name the sender."""
    if not hasattr(signal, "sigwaitinfo"):
        return signal.sigwait(awaited), False
    received = signal.sigwaitinfo(awaited)
    return received.si_signo, received.si_code <= 0


def _exit_with(status: int) -> NoReturn:
    """Die of the program's signal, if any: only then does a shell stop its loop or script."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our dump would replace the program's.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
