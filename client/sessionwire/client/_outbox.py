"""The queue of requests that have no answer yet. Nothing here does I/O."""

from asyncio import Future
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.frames import MAX_FRAME_BYTES, Limits
from sessionwire.session.replica import Replica
from sessionwire.session.signals import Signal


class Owner(Protocol):
    """The subscription that a request belongs to."""

    id: str
    replica: Replica


@dataclass(slots=True, eq=False)
class Request:
    key: Hashable
    """Matches the server's answer to this request."""
    encoded: bytes
    owner: Owner | None
    answer: Future[Any] | None = None
    """Only ops and queries have an answer, and only they are resent after a reconnect."""

    def is_about(self, session: str) -> bool:
        return self.owner is not None and self.owner.id == session

    def succeed(self, value: Any) -> None:
        # The caller may have stopped waiting.
        if self.answer and not self.answer.done():
            self.answer.set_result(value)

    def fail(self, error: SessionwireError) -> None:
        if self.answer and not self.answer.done():
            self.answer.set_exception(error)


class Outbox:
    """Keeps requests in order, and sends as many as the server's window allows."""

    def __init__(self) -> None:
        self.changed = Signal()
        self._urgent: list[bytes] = []
        self._waiting: deque[Request] = deque()
        self._sent: dict[Hashable, Request] = {}
        self._sent_bytes = 0
        self._limits: Limits | None = None  # Until the welcome, only urgent messages go out.
        self._max_batch_bytes = MAX_FRAME_BYTES
        self._largest_frame = 0

    def add(self, request: Request) -> None:
        self._waiting.append(request)
        self.changed.notify()

    def add_urgent(self, encoded: bytes) -> None:
        """Send a hello or a ping ahead of the queue, on this connection only."""
        self._urgent.append(encoded)
        self.changed.notify()

    def open(self, limits: Limits, first: Iterable[Request]) -> None:
        self._limits = limits
        self._waiting.extendleft(reversed(list(first)))
        self.changed.notify()

    def next_frame(self) -> bytes | None:
        messages, self._urgent = self._urgent, []
        size = 1 + sum(len(message) + 1 for message in messages)
        while self._waiting and (limits := self._limits):
            request = self._waiting[0]
            length = len(request.encoded)
            if length + 2 > min(limits.frame_bytes, limits.window_bytes):
                self._waiting.popleft().fail(_too_large(request))
                continue
            if self._sent and not self._has_room(length, limits):
                break
            if messages and size + length + 1 > min(limits.frame_bytes, self._max_batch_bytes):
                break
            messages.append(request.encoded)
            size += length + 1
            self._sent[request.key] = self._waiting.popleft()
            self._sent_bytes += length
        if not messages:
            return None
        self._largest_frame = max(self._largest_frame, size)
        return b"[%b]" % b",".join(messages)

    def _has_room(self, length: int, limits: Limits) -> bool:
        # Half the window keeps the server busy, and leaves the rest for what is urgent.
        return (
            len(self._sent) < limits.window // 2
            and self._sent_bytes + length <= limits.window_bytes // 2
        )

    def settle(self, key: Hashable) -> Request | None:
        """Remove the request that an answer belongs to, if it was sent on this connection."""
        if request := self._sent.pop(key, None):
            self._sent_bytes -= len(request.encoded)
            self.changed.notify()
        return request

    def discard(self, unwanted: Callable[[Request], bool]) -> list[Request]:
        """Remove the matching requests, sent or not."""
        sent = [request for request in self._sent.values() if unwanted(request)]
        waiting = [request for request in self._waiting if unwanted(request)]
        for request in sent:
            self.settle(request.key)
        if waiting:
            self._waiting = deque(request for request in self._waiting if not unwanted(request))
        return sent + waiting

    def shrink_frames(self) -> None:
        """A proxy refused a frame that the server's limit allows, so send smaller ones."""
        self._max_batch_bytes = self._largest_frame // 2
        for request in self.discard(lambda r: len(r.encoded) + 2 >= self._largest_frame > 0):
            request.fail(_too_large(request))

    def rewind(self) -> None:
        """After a lost connection, queue the unanswered requests again, in the same order."""
        unanswered = [*self._sent.values(), *self._waiting]
        self._waiting = deque(request for request in unanswered if request.answer)
        self._sent.clear()
        self._urgent.clear()
        self._sent_bytes = self._largest_frame = 0
        self._limits = None


def _too_large(request: Request) -> SessionwireError:
    return SessionwireError(
        "too_large", f"The connection doesn't take a message of {len(request.encoded)} bytes."
    )
