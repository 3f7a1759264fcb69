"""What an answer says and when. The question carries that, so the server and the tabs agree."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, json

TOKENS_PER_SECOND = 50
TOKEN_LENGTH = 6

History = Sequence[Mapping[str, Any]]


class Schedule(Struct, frozen=True):
    """Its times are by `time.monotonic()`, which the processes of one machine share."""

    start: float
    tokens: int
    deadline: float
    """A server that is still behind then gets no more tokens, so that its run ends."""

    def due(self, number: int) -> float:
        return self.start + number / TOKENS_PER_SECOND

    def token(self, number: int, *, last: bool) -> str:
        """The millisecond when it is due. All have one length, so joined ones can be counted."""
        return f"{'.' if last else ' '}{int(self.due(number) * 1000) % 100_000:05}"


def _tokens(history: History) -> Iterator[tuple[float, str]]:
    """Each with the seconds until it is due. Being late doesn't move the schedule."""
    schedule = json.decode(history[-1]["content"], type=Schedule)
    for number in range(schedule.tokens):
        now = time.monotonic()
        last = number == schedule.tokens - 1 or now > schedule.deadline
        yield max(0, schedule.due(number) - now), schedule.token(number, last=last)
        if last:
            return


async def model(history: History) -> AsyncIterator[str]:
    for wait, token in _tokens(history):
        await asyncio.sleep(wait)
        yield token


def blocking_model(history: History) -> Iterator[str]:
    for wait, token in _tokens(history):
        time.sleep(wait)
        yield token
