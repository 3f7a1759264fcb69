"""Following the summaries of many sessions, across reconnects. Nothing here does I/O."""

from asyncio import AbstractEventLoop, Future
from collections import OrderedDict
from collections.abc import Callable
from typing import Self, TypedDict
from weakref import finalize

import msgspec

from sessionwire.protocol import SessionwireError, Summary, frames
from sessionwire.session.signals import Signal
from sessionwire.session.threads import call_soon, require_current

from ._outbox import Request

CATCH_UP_SESSIONS = 100
"""The server replays nothing to a watch, so a reconnect lists this many sessions instead."""


class SessionPage(TypedDict):
    """From `Client.sessions`. `cursor` leads to the next page, and is `None` on the last."""

    sessions: list[Summary]
    cursor: str | None


class Watch:
    def __init__(self, id: str, prefix: str) -> None:
        self.id, self.prefix = id, prefix
        self._unread: OrderedDict[str, Summary] = OrderedDict()
        self._changed = Signal()
        self._close_reason: Exception | None = None
        self._listing: Future[SessionPage] | None = None
        self._newer_than_listing: set[str] = set()

    def request(self) -> Request:
        return Request(self.id, msgspec.json.encode(frames.Watch(self.id, self.prefix)), None)

    def receive(self, message: frames.SummaryChanged) -> None:
        summary = msgspec.to_builtins(message)
        del summary["type"], summary["id"]
        if self._listing:
            self._newer_than_listing.add(message.session)
        self._add(summary)

    def catch_up(self, listing: Future[SessionPage]) -> None:
        self._listing, self._newer_than_listing = listing, set()
        listing.add_done_callback(self._listed)

    def end(self, error: SessionwireError | None) -> None:
        self._close_reason = error or StopAsyncIteration()
        self._changed.notify()

    async def take(self) -> Summary:
        while not self._unread:
            if self._close_reason:
                raise self._close_reason
            await self._changed.wait()
        return self._unread.popitem(last=False)[1]

    def _listed(self, listing: Future[SessionPage]) -> None:
        failed = listing.exception()
        if listing is not self._listing:
            return
        for summary in () if failed else reversed(listing.result()["sessions"]):
            if summary["session"] not in self._newer_than_listing:
                self._add(summary)
        self._listing, self._newer_than_listing = None, set()

    def _add(self, summary: Summary) -> None:
        self._unread[summary["session"]] = summary
        self._changed.notify()


class SummaryIterator:
    """Calls `unwatch` when it is collected, since an iterator isn't told of a `break`."""

    def __init__(self, watch: Watch, loop: AbstractEventLoop, unwatch: Callable[[], None]) -> None:
        self._watch, self._loop = watch, loop
        finalize(self, call_soon, loop, unwatch)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Summary:
        require_current(self._loop, "watch()")
        return await self._watch.take()
