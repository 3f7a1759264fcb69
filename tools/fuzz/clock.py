"""A clock that stands still between jumps, so that a case can be repeated."""

from collections.abc import Callable
from dataclasses import dataclass

START_MS = 1_800_000_000_000


@dataclass
class _Call:
    due: float
    callback: Callable[[], object] | None

    def cancel(self) -> None:
        self.callback = None


class JumpingClock:
    def __init__(self) -> None:
        self._seconds = 0
        self._calls: list[_Call] = []

    def now(self) -> int:
        return START_MS + 1000 * self._seconds

    def monotonic(self) -> float:
        return self._seconds

    def call_later(self, seconds: float, callback: Callable[[], object]) -> _Call:
        self._calls.append(call := _Call(self._seconds + seconds, callback))
        return call

    def jump(self, seconds: int) -> None:
        self._seconds += seconds
        calls, self._calls = self._calls, []
        for call in calls:
            if call.due > self._seconds:
                self._calls.append(call)
            elif call.callback:
                call.callback()
