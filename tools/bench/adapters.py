"""What each adapter adds to a token: `python -m tools.bench.adapters`."""

import asyncio
from argparse import ArgumentParser
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any, TypeVar
from uuid import uuid4

import uvloop
from ag_ui.core import RunFinishedEvent, TextMessageContentEvent
from openai.types.chat import ChatCompletionChunk
from starlette.types import Message

from sessionwire.adapters import agui, ai_sdk, openai
from sessionwire.client import Session
from sessionwire.protocol.state import message_text
from sessionwire.server import Sessionwire

from .cli import positive

BURST = 100

T = TypeVar("T")
Work = Callable[[Sessionwire, Session], Awaitable[None]]
"""Streams one answer into the session."""


@dataclass(frozen=True)
class Row:
    """Each function takes the tokens, and prepares outside the timing what it can."""

    name: str
    adapted: Callable[[Sequence[str]], Work]
    plain: Callable[[Sequence[str]], Work]
    """The same answer without the adapter."""


async def _each(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item


def _appended(tokens: Sequence[str]) -> Work:
    async def work(wire: Sessionwire, session: Session) -> None:
        async with session.stream() as reply:
            async for token in _each(tokens):
                await reply.append(token)

    return work


def _openai(tokens: Sequence[str]) -> Work:
    def chunk(**choice: Any) -> ChatCompletionChunk:
        head = {"id": "c", "created": 0, "model": "m", "object": "chat.completion.chunk"}
        return ChatCompletionChunk.model_validate({**head, "choices": [{"index": 0, **choice}]})

    chunks = [chunk(delta={"content": token}) for token in tokens]
    chunks.append(chunk(delta={}, finish_reason="stop"))

    async def work(wire: Sessionwire, session: Session) -> None:
        async with session.stream() as reply:
            await openai.pipe(_each(chunks), reply)

    return work


def _agui(tokens: Sequence[str], *, as_dicts: bool = False) -> Work:
    events: list[Any] = [TextMessageContentEvent(message_id="m", delta=token) for token in tokens]
    events.append(RunFinishedEvent(thread_id="t", run_id="r"))
    if as_dicts:
        events = [event.model_dump(mode="json", by_alias=True) for event in events]

    async def work(wire: Sessionwire, session: Session) -> None:
        async with session.stream() as reply:
            await agui.pipe(_each(events), reply, session)

    return work


def _read(route: str, tokens: Sequence[str]) -> Work:
    """One reader follows the answer. Each token is an op, since `stream()` would join them."""

    async def work(wire: Sessionwire, session: Session) -> None:
        id = await session.add_message("assistant", "", streaming=True)
        body: asyncio.Queue[bytes] = asyncio.Queue()
        gone = asyncio.Event()

        async def receive() -> Message:
            await gone.wait()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            if message.get("status", 200) != 200:
                raise SystemExit(f"{route} answered {message['status']}.")
            if message.get("body"):
                body.put_nowait(message["body"])

        scope = {
            "type": "http",
            "method": "GET",
            "path": route.format(session.id),
            "query_string": b"",
            "headers": [(b"host", b"localhost")],
            "client": ("127.0.0.1", 0),
        }
        reader = asyncio.create_task(wire(scope, receive, send))
        await body.get()
        for start in range(0, len(tokens), BURST):
            burst = tokens[start : start + BURST]
            await asyncio.gather(*(session.append_text(id, token) for token in burst))
            while f'"{burst[-1]}"'.encode() not in await body.get():
                pass
        await session.end_message(id)
        gone.set()
        await reader

    return work


ROWS = [
    Row("OpenAI chunks", _openai, _appended),
    Row("AG-UI events", _agui, _appended),
    Row("AG-UI events as dicts", lambda tokens: _agui(tokens, as_dicts=True), _appended),
    Row(
        "AI SDK stream",
        partial(_read, "/v1/ai/chat/{}/stream"),
        partial(_read, "/v1/sessions/{}/events"),
    ),
]


async def _cpu_per_token(wire: Sessionwire, work: Work, tokens: Sequence[str]) -> float:
    session = await wire.session(uuid4().hex)
    start = process_time()
    await work(wire, session)
    spent = process_time() - start
    if message_text(session.state["messages"][-1]) != "".join(tokens):
        raise SystemExit("The stored text differs from what was streamed.")
    return spent / len(tokens)


async def report(count: int, repeats: int) -> None:
    tokens = [f" w{number % 1000}" for number in range(count)]
    print("| adapter | without, µs/token | with | added |\n| --- | --: | --: | --: |")
    with TemporaryDirectory() as directory:
        wire = Sessionwire(store=Path(directory, "bench.db"), open=True)
        ai_sdk.add_routes(wire)
        async with wire.lifespan():
            for row in ROWS:
                works = row.plain(tokens), row.adapted(tokens)
                rounds = [
                    [await _cpu_per_token(wire, work, tokens) * 1e6 for work in works]
                    for _ in range(repeats)
                ]
                plain, adapted = map(median, zip(*rounds, strict=True))
                print(f"| {row.name} | {plain:.1f} | {adapted:.1f} | {adapted - plain:.1f} |")


def main() -> None:
    parser = ArgumentParser("python -m tools.bench.adapters", description="Time the adapters.")
    parser.add_argument("--tokens", type=positive, default=20_000, help="in each answer")
    parser.add_argument("--repeats", type=positive, default=9, help="answers for each median")
    options = parser.parse_args()
    if options.tokens > 100_000:
        parser.error("--tokens: at most 100000 fit in one message")
    uvloop.run(report(options.tokens, options.repeats))


if __name__ == "__main__":
    main()
