"""The apps that answer: how to start each, and how a tab talks to it."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from msgspec import Struct, json

from tools.bench.contenders import (
    CONNECT,
    EVENT,
    PING,
    Database,
    InFastAPI,
    Op,
    Program,
    SocketIO,
    uvicorn,
)
from tools.bench.errors import BenchError

Update = tuple[str, str]
"""A kind, and its text. Tabs act on `ready`, `token`, `end` and `ping`."""


class App(Program, Protocol):
    path: str

    def join(self, session: str) -> bytes:
        """A tab's first frame."""

    def ask(self, session: str, number: int, question: str) -> bytes: ...

    def read(self, frame: bytes) -> Iterator[Update]: ...


class _Data(Struct, frozen=True, gc=False):
    status: str = ""


class _Message(Struct, gc=False):
    type: str
    name: str = ""
    message: str = ""
    data: _Data = _Data()
    patch: tuple[tuple[Any, ...], ...] = ()


_decode_frame = json.Decoder(list[_Message]).decode
_decode_update = json.Decoder(Update).decode


class _Sessionwire(InFastAPI):
    """With its default settings. Each session has a user of its own."""

    def __init__(self, module: str) -> None:
        super().__init__(module, analysis=True)

    def join(self, session: str) -> bytes:
        hello = {"type": "hello", "token": self.token(f"user-{session}", "user")}
        return json.encode([hello, {"type": "subscribe", "session": session}])

    def ask(self, session: str, number: int, question: str) -> bytes:
        args: dict[str, object] = {"type": "user", "content": question}
        return json.encode([Op(session, f"#tab:{number}", "message.add", args)])

    def read(self, frame: bytes) -> Iterator[Update]:
        for message in _decode_frame(frame):
            if message.name == "message-appended":
                [(_, _, text)] = message.patch
                yield "token", text
            elif message.type == "ready":
                yield "ready", ""
            elif message.data.status == "done":
                yield "end", ""
            elif message.type == "error" or message.name == "message-ended":
                raise BenchError(f"the server sent {message}")


class _Peer:
    settings: Mapping[str, str] = {}
    database: Database | None = None
    prints_url = False
    module: str

    def command(self, store: str) -> list[str]:
        return uvicorn(self.module)


class _SocketIO(_Peer):
    module, path = "answers_socketio", SocketIO.path

    def join(self, session: str) -> bytes:
        return CONNECT + json.encode({"session": session})

    def ask(self, session: str, number: int, question: str) -> bytes:
        return EVENT + json.encode(("question", {"session": session, "content": question}))

    def read(self, frame: bytes) -> Iterator[Update]:
        if frame.startswith(EVENT):
            yield _decode_update(frame[len(EVENT) :])
        elif frame.startswith(CONNECT):
            yield "ready", ""
        elif frame == PING:
            yield "ping", ""


class _FastAPI(_Peer):
    module, path = "answers_fastapi", "/ws"

    def join(self, session: str) -> bytes:
        return session.encode()

    def ask(self, session: str, number: int, question: str) -> bytes:
        return json.encode({"content": question})

    def read(self, frame: bytes) -> Iterator[Update]:
        yield _decode_update(frame)


APPS: dict[str, App] = {
    "python-socketio": _SocketIO(),
    "plain-fastapi": _FastAPI(),
    "sessionwire": _Sessionwire("answers_sessionwire"),
    "sessionwire-def": _Sessionwire("answers_def"),
}

PEERS = "python-socketio", "plain-fastapi"
MOST_ANSWERS = {"sessionwire-def": 100}
"""Each of its answers takes a thread."""
