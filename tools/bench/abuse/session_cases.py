"""Cases that aim at what the server holds and copies: large states, archives and many sessions."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from tools.bench.tab import Message, subscribe

from .abuser import Abuser, op, text
from .cases import Case, Step

Messages = Callable[[], Iterable[Message]]

TEXT = "x" * 250_000
LISTS: list[object] = [[]] * 80_000
SESSIONS = [f"s{n}" for n in range(24)]


def sends(messages: Messages) -> Step:
    """One socket, which reads all that it gets, and keeps 20 messages unanswered."""

    async def run(abuser: Abuser) -> None:
        connection, answered = await abuser.websocket(hello=True), 0
        for sent, message in enumerate(messages(), 1):
            await connection.send([text(message)])
            while sent - answered >= 20 and (received := await connection.receive()):
                answered += sum(
                    map(received.count, (b'"ack"', b'"error"', b'"ready"', b'"result"'))
                )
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
    yield op("s", "message.add", type="user", messageId="m", content=TEXT)
    yield op("s", "message.update", messageId="m", metadata={"more": TEXT})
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


def _snapshots() -> Iterator[Message]:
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
        yield op("s", "message.add", type="user", metadata={"lists": LISTS})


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
        yield from _fill([session], TEXT, 40)
        yield op(session, "message.add", type="user", content="?")


CASES = {
    "handlers": Case(sends(_questions), has_handler=True),
    "handlers-in-large-sessions": Case(sends(_large_questions), has_handler=True),
    "reactions": Case(sends(_reactions), stored(_archived_message)),
    "tiny-patches": Case(sends(_tiny_patches), stored(_component)),
    "list-deletions": Case(sends(_deletions), stored(_component)),
    "wide-snapshots": Case(sends(_snapshots), stored(_component)),
    "deep-snapshots": Case(sends(_snapshots), stored(_deep_lists)),
    "fill-with-text": Case(sends(lambda: _fill((f"s{n}" for n in count()), TEXT, 64))),
    "fill-with-lists": Case(sends(lambda: _fill((f"s{n}" for n in count()), LISTS, 8))),
    "fill-archive": Case(
        sends(lambda: (op("s", "message.add", type="user", content=TEXT) for _ in count()))
    ),
    "large-sessions": Case(sends(_visits), stored(lambda: _fill(SESSIONS, TEXT, 60))),
    "follow-large-sessions": Case(
        sends(lambda: map(subscribe, SESSIONS)), stored(lambda: _fill(SESSIONS, LISTS, 6))
    ),
    "prompts": Case(sends(_prompts), stored(_large_archive)),
    "components": Case(sends(_components)),
}
