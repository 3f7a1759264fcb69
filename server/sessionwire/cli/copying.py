"""The commands that copy a session: export, import and fork."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Annotated

import typer

from sessionwire.client._http import Api, session_path

from .common import AsJson, SessionId, Token, Url, open_api, print_json, print_result, progress

_CHUNK_BYTES = 2**16
_EXPORT_START = re.compile(rb'\s*{\s*"format"\s*:\s*"sessionwire"')


def export(
    session: SessionId,
    file: Annotated[
        str, typer.Argument(metavar="[FILE]", help="The file to write; - is stdout.")
    ] = "-",
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Write a session, with its whole history, as one JSON document.

    Only its owner can read the file. It replaces an existing file only once it is whole, so a
    failed export harms nothing. With a file and --json it prints `{session, file, bytes}`.
    """
    with open_api(url, token) as api:
        if file != "-":
            with _replacing(Path(file)) as target:
                size = _download(api, session, target)
            written = {"session": session, "file": file, "bytes": size}
            print_result(as_json, written, f"Exported {session} to {file} ({size:,} bytes).")
        elif sys.stdout.isatty():  # JSON can hold control characters.
            print_json(api.call("GET", session_path(session, "/export"), keys="format state"))
        else:
            _download(api, session, sys.stdout.buffer)


def import_session(
    session: Annotated[str, typer.Argument(metavar="SESSION", help="An unused id.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="The file; - is stdin.")],
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Make a session from an export or an AIOX session file.

    It needs an admin's token. With --json it prints `{session, seq, at}`.
    """
    with open_api(url, token, "admin") as api:
        with _file_errors("read", file):
            content = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
        path, headers = session_path(session, "/import"), {"Content-Length": str(len(content))}
        with (
            progress("Importing") as report,
            api.open("PUT", path, _in_chunks(content, report), headers) as response,
        ):
            made = api.read_json(response, keys="session seq at")
    print_result(as_json, made, f"Imported {session}.")


def fork(
    session: SessionId,
    to: Annotated[
        str | None, typer.Argument(metavar="[COPY]", help="An unused id. By default a new one.")
    ] = None,
    up_to: Annotated[str | None, typer.Option(help="The id of the last message to copy.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Copy a session, with its history.

    With --json it prints the copy's `{session, seq, at}`.
    """
    given = {name: value for name, value in {"to": to, "upTo": up_to}.items() if value is not None}
    with open_api(url, token) as api, progress("Copying"):
        made = api.call("POST", session_path(session, "/fork"), given, keys="session seq at")
    print_result(as_json, made, f"Forked {session} into {made['session']}.")


def _download(api: Api, session: str, target: IO[bytes]) -> int:
    size = 0
    with (
        progress("Exporting") as report,
        api.open("GET", session_path(session, "/export")) as response,
    ):
        api.expect_type(response, "application/json")
        total, chunks = response.length, api.chunks(response)
        if not _EXPORT_START.match(first := next(chunks, b"")):
            raise api.unexpected_answer(response)
        for chunk in chain([first], chunks):
            target.write(chunk)
            size += len(chunk)
            report(size, total)
    target.flush()
    return size


def _in_chunks(content: bytes, report: Callable[[int, int | None], None]) -> Iterator[bytes]:
    for start in range(0, len(content), _CHUNK_BYTES):
        report(start, len(content))
        yield content[start : start + _CHUNK_BYTES]
    report(len(content), None)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A private temporary file, which replaces `path` only if the block succeeds."""
    with _file_errors("write", path):
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        target = Path(os.path.realpath(path))
        descriptor, temporary = tempfile.mkstemp(prefix=".sessionwire-", dir=target.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            Path(temporary).replace(target)
        finally:
            Path(temporary).unlink(missing_ok=True)


@contextmanager
def _file_errors(verb: str, file: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"Can't {verb} {file}: {error.strerror or error}") from None
