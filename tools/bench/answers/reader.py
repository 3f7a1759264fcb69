"""A tab that follows a session's answers, and records when each piece of them arrives."""

import math
from collections.abc import Sequence
from time import monotonic

from msgspec import json

from tools.bench.contenders import PONG
from tools.bench.errors import BenchError
from tools.bench.tab import WaitingClient

from .apps import App
from .model import TOKEN_LENGTH, Schedule


class Reader(WaitingClient):
    def __init__(self, app: App, session: str) -> None:
        super().__init__(app.path, app.join(session))
        self._app, self._session = app, session
        self._joined = False
        self._questions: Sequence[Schedule] = ()
        self._pieces: list[tuple[float, str]] = []
        self._answers: list[list[tuple[float, str]]] = []

    async def until_joined(self) -> None:
        await self.until(lambda: self._joined)

    async def until_answered(self, count: int) -> None:
        await self.until(lambda: len(self._answers) >= count)

    def ask(self, questions: Sequence[Schedule]) -> None:
        """The first at once, and each of the others when the answer before it has ended."""
        self._questions = questions
        self._ask_next()

    def arrivals(self, answer: int, schedule: Schedule) -> list[float]:
        """When each token came. Raises unless the text is all that the model said."""
        pieces = self._answers[answer]
        times = [at for at, text in pieces for _ in range(len(text) // TOKEN_LENGTH)]
        count = len(times) if times and times[-1] > schedule.deadline else schedule.tokens
        said = "".join(schedule.token(n, last=n == count - 1) for n in range(count))
        if "".join(text for _, text in pieces) != said:
            raise BenchError(f"a tab of {self._session} didn't get the text that was streamed")
        return times

    def handle(self, payloads: list[bytes]) -> None:
        now = monotonic()
        for payload in payloads:
            for kind, text in self._app.read(payload):
                if kind == "token":
                    self._pieces.append((now, text))
                elif kind == "end":
                    self._answers.append(self._pieces)
                    self._pieces = []
                    self._ask_next()
                elif kind == "ready":
                    self._joined = True
                elif kind == "ping":
                    self.send([PONG])

    def _ask_next(self) -> None:
        if (asked := len(self._answers)) < len(self._questions):
            question = json.encode(self._questions[asked]).decode()
            self.send([self._app.ask(self._session, asked + 1, question)])


def timings(tabs: Sequence[Reader], schedules: Sequence[Schedule]) -> list[tuple[float, float]]:
    """When each token was due, and when the later tab had it: never, if the deadline cut it off."""
    result = []
    for answer, schedule in enumerate(schedules):
        arrivals = [tab.arrivals(answer, schedule) for tab in tabs]
        if len(set(map(len, arrivals))) > 1:
            raise BenchError("the tabs of a session didn't get the text alike")
        later = list(map(max, zip(*arrivals, strict=True)))
        later += [math.inf] * (schedule.tokens - len(later))
        result += [(schedule.due(number), at) for number, at in enumerate(later)]
    return result
