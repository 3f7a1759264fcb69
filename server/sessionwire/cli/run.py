"""`sessionwire run`: run a program, and record how it ended."""

import signal
import sys
from argparse import ArgumentParser
from typing import NoReturn

from sessionwire.client._printable import printable
from sessionwire.client.recording import Recorder

from . import child

SUMMARY = "Run a program, and record it as an agent's command."


def run(arguments: list[str]) -> NoReturn:
    parser = ArgumentParser(
        prog="sessionwire run",
        usage="%(prog)s --agent AGENT [OPTIONS] NAME -- PROGRAM [ARGUMENT ...]",
        description=f"{SUMMARY} Its command line and its output are never recorded.",
        allow_abbrev=False,
    )
    parser.add_argument("name", metavar="NAME", help="What to record it as, such as review.")
    parser.add_argument("--agent", required=True, help="Whose command it is, such as qa.")
    parser.add_argument("--session", help="By default, that of the project's directory.")
    parser.add_argument("--url", help="The server. By default SESSIONWIRE_URL.")
    parser.add_argument("--token", help="By default SESSIONWIRE_TOKEN.")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, extra = parser.parse_known_args(arguments[:split])
    program = arguments[split + 1 :]
    if extra:
        parser.error(f"{printable(extra[0])} is not an option. The program goes after --")
    if not program or not program[0]:
        parser.error("name the program after --")

    recorder = Recorder(options.url, token=options.token, session=options.session)
    try:
        status = child.run(program)
        error = _failure(status)
    except OSError as refusal:
        missing = isinstance(refusal, FileNotFoundError)
        status, error = (127, "command not found") if missing else (126, "could not be started")
        reason = error if missing else refusal.strerror
        print(f"sessionwire: {printable(program[0])}: {reason}", file=sys.stderr)
    recorder.record(options.agent, options.name, error=error)
    child.exit_with(status)


def _failure(status: int) -> str | None:
    if status >= 0:
        return f"exit code {status}" if status else None
    names = {known.value: known.name for known in signal.Signals}
    return f"killed by {names.get(-status, f'signal {-status}')}"
