"""Export, import and fork. Reading a document can take a while, so a thread does it."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any, TypedDict

import orjson
from msgspec.json import encode

from sessionwire.kernel import copies
from sessionwire.kernel.kernel import Kernel
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.frames import Position, Result

from .node import Node
from .requests import Answer, AwaitableCaller, Caller, Request
from .runtime import Runtime
from .subscribers import Subscribers

MAX_SESSION_ID = 128


class Copied(TypedDict):
    session: str
    seq: int
    at: int


async def export_session(runtime: Runtime, session: str) -> bytes:
    runtime.submit(_ExportRequest(caller := AwaitableCaller(), session))
    document: bytes = await caller.value()
    return document


async def import_session(runtime: Runtime, session: str, file: bytes) -> Copied:
    if len(file) > (limit := runtime.settings.max_import_bytes):
        raise SessionwireError("too_large", f"A file to import can have at most {limit} bytes.")
    return await _install(runtime, session, lambda: _read(file))


async def fork(runtime: Runtime, session: str, to: str, up_to: str | None) -> Copied:
    document = await export_session(runtime, session)
    return await _install(
        runtime, to, lambda: copies.forked(orjson.loads(document), up_to, runtime.features)
    )


def fork_id(source: str) -> str:
    """It starts like its source, so that a grant such as `ada:*` covers it."""
    ending = f"~{secrets.token_hex(6)}"
    return source[: MAX_SESSION_ID - len(ending)] + ending


def _read(file: bytes) -> Any:
    try:
        return orjson.loads(file.decode("utf-8-sig"))
    except ValueError as error:
        raise SessionwireError("invalid", f"This is not valid JSON text: {error}.") from None


async def _install(runtime: Runtime, session: str, read: Callable[[], Any]) -> Copied:
    times = runtime.clock.now(), runtime.clock.steady()
    copy = await asyncio.to_thread(lambda: copies.build(read(), session, runtime.env, *times))
    runtime.submit(_InstallRequest(caller := AwaitableCaller(), session, copy))
    await caller.value()
    return Copied(session=session, seq=copy.seq, at=copy.at)


class _ExportRequest(Request):
    def decide(self, kernel: Kernel, node: Node) -> Answer:
        return Result("", encode(copies.export(kernel.begin(), kernel.session.at)))


class _InstallRequest(Request):
    outlives_session = True  # The error "gone" would seem to be about the source.

    def __init__(self, caller: Caller, session: str, copy: copies.Copy) -> None:
        super().__init__(caller, session)
        self._copy = copy

    def decide(self, kernel: Kernel, node: Node) -> Answer:
        session = kernel.session
        if session.seq or session.gone_until:
            why = "is in use" if session.seq else "was erased, and can't be used for 30 days"
            raise SessionwireError(
                "conflict", f"The id {quote(self.session)} {why}. Copy into an unused one."
            )
        session.install(self._copy)
        kernel.fire_timers()  # None is due, but the commit has to store the first deadline.
        self._had_staff = session.internal["hadStaff"]
        self._snapshots = {"user": session.snapshot("user")}
        self._snapshots["staff"] = (
            session.snapshot("staff") if self._had_staff else self._snapshots["user"]
        )
        return Result("", None)

    def finish(self, subscribers: Subscribers, node: Node) -> None:
        if type(self.answer) is Result:
            position = Position(self._copy.seq, self._copy.at)
            subscribers.send_snapshot(self._snapshots.__getitem__, position, self._had_staff)
        super().finish(subscribers, node)
