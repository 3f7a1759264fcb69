"""Recording agents' commands and greeting agents. A failing server never stops their work."""

import functools
import hashlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from ._http import Api, RequestFailed, session_path, with_query
from ._printable import printable

__all__ = ["Recorder"]

_P = ParamSpec("_P")
_T = TypeVar("_T")
_SKIP_TIMEOUTS = 30


class Recorder:
    """Records into `session`, or by default into that of the working directory's project.

    No call raises because of the server, or waits for it longer than `timeout` seconds. After a
    timeout it skips recording for 30 times as long, and a greeting is that of a new session.
    It holds no connection, and threads can share it. `record` and `greet` block, so call them
    through `asyncio.to_thread` in async code.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        session: str | None = None,
        timeout: float = 1.0,
    ) -> None:
        # The socket's timeout only ends the thread of a call that has timed out already.
        self._api = Api(url, token, "service", 2 * timeout)
        self._session = session
        self._timeout = timeout
        self._directory: Path | None = None
        with suppress(OSError):
            self._directory = Path.cwd()
        self._skip_until = 0.0
        self._warned = False

    def command(self, agent: str, command: str) -> "_Command":
        """A context manager and a decorator, which records the command when it ends."""
        return _Command(self, agent, command)

    def record(self, agent: str, command: str, *, error: str | None = None) -> None:
        """Record a command that has ended: with an `error`, as one that failed."""
        args = {"agent": agent, "command": command} | ({} if error is None else {"error": error})
        self._attempt(lambda: self._apply("command.record", args))

    def greet(self, agent: str) -> dict[str, Any]:
        """Activate the agent, and return its greeting with the id of the `session`."""

        def ask() -> dict[str, Any]:
            session = self._apply("agent.activate", {"agent": agent})
            path = with_query(session_path(session, "/queries/greeting"), agent=agent)
            greeting = self._api.call("GET", path)
            return {"session": session, "text": greeting["text"], **greeting}

        return self._attempt(ask) or _default_greeting(agent)

    def _apply(self, op: str, args: dict[str, str]) -> str:
        """Returns the session that took the op."""

        def post(session: str) -> str:
            ack = self._api.call("POST", session_path(session, "/ops"), {"op": op, "args": args})
            return str(ack["session"])

        if self._session is not None:
            return post(self._session)
        if self._directory is None:
            raise RequestFailed("invalid", "The working directory is gone, so name a session.")
        sessions = _project_sessions(self._api, self._directory)
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                return post(next(sessions))
            except RequestFailed as error:
                if error.code != "gone" or time.monotonic() > deadline:
                    raise

    def _attempt(self, work: Callable[[], _T]) -> _T | None:
        if time.monotonic() < self._skip_until:
            return None
        try:
            result = _call_with_timeout(self._timeout, work)
        except TimeoutError:
            # Otherwise each command of a loop would wait for the timeout again.
            self._skip_until = time.monotonic() + _SKIP_TIMEOUTS * self._timeout
            self._warn(f"No answer from {self._api.address} in {self._timeout:g} s.")
        except RequestFailed as error:
            self._warn(str(error))
        except Exception as error:
            self._warn(repr(error))
        else:
            self._warned = False
            return result
        return None

    def _warn(self, reason: str) -> None:
        import logging

        warned, self._warned = self._warned, True
        if not warned:
            logger = logging.getLogger("sessionwire.client")
            logger.warning("sessionwire: going on without recording. %s", printable(reason))


class _Command:
    """For `with`, `async with`, or above a plain or async function. It can be used many times."""

    def __init__(self, recorder: Recorder, agent: str, command: str) -> None:
        self._record = functools.partial(recorder.record, agent, command)

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._record(error=_failure(error))

    async def __aenter__(self) -> None:
        return None

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        import anyio

        with anyio.CancelScope(shield=True):  # A cancelled command is recorded too.
            await anyio.to_thread.run_sync(self.__exit__, kind, error, traceback)

    def __call__(self, function: Callable[_P, _T]) -> Callable[_P, _T]:
        import inspect

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A generator returns before its work is done. Use `with` inside it.")

        def plain(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            with self:
                return function(*args, **kwargs)

        async def awaiting(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            async with self:
                return await cast(Any, function(*args, **kwargs))

        wrapper = awaiting if inspect.iscoroutinefunction(function) else plain
        return cast(Callable[_P, _T], functools.wraps(function)(wrapper))


def _project_sessions(api: Api, directory: Path) -> Iterator[str]:
    """The project's current session, then its successors in case it was erased.

    The id derives from the path, so every terminal finds the same one without a file.
    """
    root = next((d for d in (directory, *directory.parents) if (d / ".git").exists()), directory)
    name = re.sub(r"[^A-Za-z0-9_]+", "-", root.name)[:40]
    first = f"project:{name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"

    # Start at the newest: an erased id becomes free again, and must not be used a second time.
    listed = api.call("GET", with_query("/v1/sessions", prefix=first))["sessions"]
    successors = (re.fullmatch(rf"{first}\.(\d+)", summary["session"]) for summary in listed)
    for number in count(max((int(found[1]) for found in successors if found), default=1)):
        yield first if number == 1 else f"{first}.{number}"


def _failure(error: BaseException | None) -> str | None:
    """Only an exception's type is recorded, since its message may hold a secret."""
    if error is None or (isinstance(error, SystemExit) and error.code in (0, None)):
        return None
    return type(error).__name__


def _default_greeting(agent: str) -> dict[str, Any]:
    from sessionwire.protocol import SessionwireError
    from sessionwire.protocol.agents import new_greeting

    try:
        return dict(new_greeting(agent))
    except SessionwireError:  # Not even a bad name may break the work.
        return dict(new_greeting("agent"))


def _call_with_timeout(seconds: float, work: Callable[[], _T]) -> _T:
    """A socket's timeout covers neither a name lookup nor an answer that trickles in."""
    results: list[_T] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="sessionwire-recorder", daemon=True)
    thread.start()
    thread.join(seconds)
    if results:
        return results[0]
    raise errors[0] if errors else TimeoutError()
