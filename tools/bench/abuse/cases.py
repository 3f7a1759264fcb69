"""The table of cases. Each runs on a new server, until it ends or its time is up."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from itertools import count, repeat
from typing import Any, NamedTuple

from tools.bench.tab import Message, subscribe
from tools.bench.websocket import PING, TEXT, frame

from .abuser import Abuser, Connection, op, text

Step = Callable[[Abuser], Coroutine[Any, Any, None]]
Pieces = Callable[[Abuser], Iterable[bytes]]
Messages = Callable[[], Iterable[Message]]

ZEROS = b"[" + b"0," * 524_000 + b"0]"
LISTS = b"[" + b"[]," * 349_000 + b"[]]"
NESTED = b"[%b]" % LISTS
LONG_TEXT = "x" * 250_000
MANY_LISTS: list[object] = [[]] * 80_000
SESSIONS = [f"s{n}" for n in range(24)]
_ANSWERS = b'"ack"', b'"error"', b'"ready"', b'"result"'
_COMPRESSED = 0x40
_DEFLATE = "Sec-WebSocket-Extensions: permessage-deflate\r\n"


class Case(NamedTuple):
    run: Step
    prepare: Step | None = None
    has_handler: bool = False
    """The case runs on an app whose reply handler is a plain function that never returns."""


async def _all_at_once(connections: list[Connection], pieces: Iterable[bytes], reads: bool) -> None:
    pieces = list(pieces)
    work: list[Awaitable[None]] = [connection.send(pieces) for connection in connections]
    await asyncio.gather(*work, *(connection.read_all() for connection in connections if reads))


def sockets(number: int, pieces: Pieces, *, hello: bool = True, reads: bool = False) -> Step:
    """Opens this many WebSockets, which then all send the same bytes."""

    async def run(abuser: Abuser) -> None:
        connections = [await abuser.websocket(hello=hello, headers=_DEFLATE) for _ in range(number)]
        await _all_at_once(connections, pieces(abuser), reads)

    return run


def requests(number: int, pieces: Pieces, *, reads: bool = False) -> Step:
    """Opens this many HTTP connections, which then all send the same bytes."""

    async def run(abuser: Abuser) -> None:
        connections = [await abuser.connection() for _ in range(number)]
        await _all_at_once(connections, pieces(abuser), reads)

    return run


def frames(payload: bytes, times: int = 12, kind: int = TEXT) -> Pieces:
    return lambda _: repeat(frame(kind, payload), times)


def tiny(kind: int) -> Pieces:
    return lambda _: repeat(frame(kind, b"") * 40_000, 20)


def get(route: str, *, token: bool = True, times: int = 1) -> Pieces:
    return lambda abuser: [abuser.head("GET", route, token=token) * times]


def post(body: bytes, *, token: bool, missing: int = 0, times: int = 1) -> Pieces:
    length = f"Content-Length: {len(body) + missing}\r\n"
    return lambda a: [a.head("POST", "sessions/s/ops", token=token, headers=length), body] * times


def _unfinished(_: Abuser) -> list[bytes]:
    return [frame(TEXT, ZEROS)[:-1]]


def _bomb(_: Abuser) -> list[bytes]:
    deflate = zlib.compressobj(wbits=-12)
    payload = deflate.compress(b" " * 16_000_000) + deflate.flush(zlib.Z_SYNC_FLUSH)
    return [frame(TEXT | _COMPRESSED, payload[:-4]) * 30]


def _heavy_ops(_: Abuser) -> list[bytes]:
    value = MANY_LISTS, [*MANY_LISTS, []]
    return [text(op("s", "preferences.update", updates={"a": value[n % 2]})) for n in range(30)]


def _fan_out(_: Abuser) -> list[bytes]:
    ops = (op("s", "preferences.update", updates={"a": f"{n:200000}"}) for n in range(30))
    return [text(subscribe("s")), *map(text, ops)]


def _presence(_: Abuser) -> list[bytes]:
    return [text(*[{"type": "presence", "session": "s", "data": "x" * 1000}] * 900)]


def _watches(_: Abuser) -> list[bytes]:
    watches = [{"type": "watch", "id": f"{n}"} for n in range(32)]
    return [text(*watches, *(op(f"s{n}", "session.update", title="x" * 100) for n in range(900)))]


def _listings(_: Abuser) -> list[bytes]:
    query = {"type": "query", "id": "q", "query": "sessions", "args": {"label": "none"}}
    return [text(*[query] * 1000)]


def _snapshots(_: Abuser) -> list[bytes]:
    """An event between two subscriptions keeps them from sharing a snapshot."""
    pairs = ([op("big", "session.update", title=f"{n}"), subscribe("big")] for n in range(20))
    return [text(*pair) for pair in pairs]


def _queries(_: Abuser) -> list[bytes]:
    return [text(*[{"type": "query", "id": "q", "session": "big", "query": "history"}] * 500)]


async def _hellos(abuser: Abuser) -> None:
    async def keep_connecting() -> None:
        for _ in range(200):
            (await abuser.websocket(hello=True)).socket.close()

    await asyncio.gather(*(keep_connecting() for _ in range(200)))


async def big_state(abuser: Abuser) -> None:
    """The session `big`, of 15 MB."""
    await abuser.prepare(_fill(["big"], LONG_TEXT, 57))
    await abuser.prepare(op("big", "message.add", type="user", content=LONG_TEXT) for _ in range(3))


async def many_sessions(abuser: Abuser) -> None:
    await abuser.prepare(op(f"s{n}", "session.update", title="x" * 100) for n in range(1000))


def sends(messages: Messages) -> Step:
    """One socket, which reads all that it gets, and keeps 20 messages unanswered."""

    async def run(abuser: Abuser) -> None:
        connection, answered = await abuser.websocket(hello=True), 0
        for sent, message in enumerate(messages(), 1):
            await connection.send([text(message)])
            while sent - answered >= 20 and (received := await connection.receive()):
                answered += sum(map(received.count, _ANSWERS))
                await asyncio.sleep(0)
        await connection.read_all()

    return run


def stored(ops: Messages) -> Step:
    return lambda abuser: abuser.prepare(ops())


def _fill(sessions: Iterable[str], value: object, times: int) -> Iterator[Message]:
    for session in sessions:
        for n in range(times):
            yield op(session, "preferences.update", updates={f"{n}": value})


def _archived_message() -> Iterator[Message]:
    yield op("s", "message.add", type="user", messageId="m", content=LONG_TEXT)
    yield op("s", "message.update", messageId="m", metadata={"more": LONG_TEXT})
    yield from (op("s", "message.add", type="user", content="x") for _ in range(50))


def _reactions() -> Iterator[Message]:
    yield subscribe("s")
    yield from (op("s", "message.react", messageId="m", value=f"{n}") for n in count())


def _patch(*steps: object) -> Message:
    return op("s", "component.update", componentId="c", patch=steps)


def _component() -> Iterator[Message]:
    yield op("s", "component.register", componentId="c", type="t", state={"rows": {}, "list": []})
    for n in range(20):
        rows = {f"{n}.{m}": m for m in range(12_000)}
        yield op("s", "component.update", componentId="c", updates={"rows": rows})
        yield _patch(*[["add", ["list"], 0]] * 12_000)


def _tiny_patches() -> Iterator[Message]:
    return (_patch(["set", ["rows", "0.0"], n]) for n in count())


def _deletions() -> Iterator[Message]:
    return (_patch(*[["del", ["list", 0]], ["add", ["list"], 0]] * 200) for _ in count())


def _endless_snapshots() -> Iterator[Message]:
    for n in count():
        yield from (op("s", "session.update", title=f"{n}"), subscribe("s"))


def _deep_lists() -> Iterator[Message]:
    for n in range(12):
        value: object = {f"{n}": [0] * 45_000, f"{n}t": "x" * 150_000}
        for _ in range(28):
            value = {"a": value}
        yield op("s", "preferences.update", updates=value)


def _visits() -> Iterator[Message]:
    for n in count():
        yield from (op(session, "session.update", title=f"{n}") for session in SESSIONS)


def _large_archive() -> Iterator[Message]:
    for _ in range(150):
        yield op("s", "message.add", type="user", metadata={"lists": MANY_LISTS})


def _prompts() -> Iterator[Message]:
    query = {"type": "query", "id": "q", "session": "s", "query": "recentContext"}
    return ({**query, "args": {"count": 100}} for _ in count())


def _components() -> Iterator[Message]:
    for n in count():
        yield op(f"s{n // 1000}", "component.register", componentId=f"{n}", type="t")


def _questions() -> Iterator[Message]:
    return (op(f"s{n}", "message.add", type="user", content="?") for n in range(900))


def _large_questions() -> Iterator[Message]:
    for session in SESSIONS:
        yield from _fill([session], LONG_TEXT, 40)
        yield op(session, "message.add", type="user", content="?")


CASES = {
    "zeros-before-hello": Case(sockets(12, frames(ZEROS), hello=False)),
    "lists-before-hello": Case(sockets(500, frames(NESTED, 2), hello=False)),
    "zeros": Case(sockets(12, frames(ZEROS))),
    "lists": Case(sockets(12, frames(LISTS))),
    "nested-lists": Case(sockets(120, frames(NESTED))),
    "tiny-frames": Case(sockets(120, tiny(TEXT))),
    "pings-before-hello": Case(sockets(500, tiny(PING), hello=False)),
    "compressed": Case(sockets(12, _bomb, hello=False)),
    "idle-sockets": Case(sockets(10_000, lambda _: [], hello=False)),
    "unfinished-before-hello": Case(sockets(1000, _unfinished, hello=False)),
    "unfinished-frames": Case(sockets(1000, _unfinished)),
    "hellos": Case(_hellos),
    "heavy-ops": Case(sockets(120, _heavy_ops, reads=True)),
    "unread-events": Case(sockets(120, _fan_out)),
    "presence": Case(sockets(120, _presence, reads=True)),
    "watches": Case(sockets(20, _watches)),
    "listings": Case(sockets(120, _listings, reads=True), many_sessions),
    "unread-snapshots": Case(sockets(40, _snapshots), big_state),
    "read-snapshots": Case(sockets(40, _snapshots, reads=True), big_state),
    "unread-queries": Case(sockets(120, _queries), big_state),
    "unread-states": Case(requests(40, get("sessions/big")), big_state),
    "unread-streams": Case(requests(40, get("sessions/big/events")), big_state),
    "bodies-without-token": Case(requests(100, post(LISTS, token=False, times=12))),
    "bodies": Case(requests(100, post(NESTED, token=True, times=12))),
    "unfinished-without-token": Case(requests(1000, post(ZEROS, token=False, missing=1))),
    "unfinished-bodies": Case(requests(1000, post(ZEROS, token=True, missing=1))),
    "requests-without-token": Case(requests(1000, get("sessions", token=False, times=100))),
    "requests": Case(requests(1000, get("sessions", times=50), reads=True)),
    # These aim at what the server holds and copies: large states, archives and many sessions.
    "handlers": Case(sends(_questions), has_handler=True),
    "handlers-in-large-sessions": Case(sends(_large_questions), has_handler=True),
    "reactions": Case(sends(_reactions), stored(_archived_message)),
    "tiny-patches": Case(sends(_tiny_patches), stored(_component)),
    "list-deletions": Case(sends(_deletions), stored(_component)),
    "wide-snapshots": Case(sends(_endless_snapshots), stored(_component)),
    "deep-snapshots": Case(sends(_endless_snapshots), stored(_deep_lists)),
    "fill-with-text": Case(sends(lambda: _fill((f"s{n}" for n in count()), LONG_TEXT, 64))),
    "fill-with-lists": Case(sends(lambda: _fill((f"s{n}" for n in count()), MANY_LISTS, 8))),
    "fill-archive": Case(
        sends(lambda: (op("s", "message.add", type="user", content=LONG_TEXT) for _ in count()))
    ),
    "large-sessions": Case(sends(_visits), stored(lambda: _fill(SESSIONS, LONG_TEXT, 60))),
    "follow-large-sessions": Case(
        sends(lambda: map(subscribe, SESSIONS)), stored(lambda: _fill(SESSIONS, MANY_LISTS, 6))
    ),
    "prompts": Case(sends(_prompts), stored(_large_archive)),
    "components": Case(sends(_components)),
}
