"""Flow control for one connection: frames go in, and messages are dispatched in order.

A message is dispatched at once unless a limit holds it back. Then it waits here with all later
messages, and once enough are waiting the socket is no longer read.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from msgspec.json import Encoder

from sessionwire.protocol.clock import Cancellable
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import ClientMessage, FromClient, Pong
from sessionwire.runtime import Outbox, Runtime
from sessionwire.runtime.clock import SLICE_SECONDS

from ..accounts import MAX_IN_FLIGHT, OP_WEIGHT, SMALL_BYTES, Account, Client
from ..messages import FlatOp, Frame, decode_frame, decode_hello, decode_json, typed

encode = Encoder().encode

MESSAGE_OVERHEAD_BYTES = 256  # The Python objects around a queued message.
KEEPALIVE_SECONDS = 3  # Less than a client waits for its pong.


class Source(Protocol):
    """The reading side of a socket."""

    def set_reading(self, reading: bool) -> None: ...

    def extend_heartbeat(self) -> None:
        """The server may not be reading just now, so silence doesn't mean a dead client."""


class _Undecoded(NamedTuple):
    """Stands in for a queued message. Decoded, it could take forty times its encoded size."""

    type: str
    session: str


class Inbox:
    def __init__(
        self,
        runtime: Runtime,
        client: Client,
        socket: Source,
        outbox: Outbox,
        dispatch: Callable[[FromClient, bytes], None],
        refuse: Callable[..., None],
    ) -> None:
        self._settings = runtime.settings
        self._max_messages = runtime.settings.window + 2 * runtime.settings.burst  # In one frame.
        self._clock = runtime.clock
        self._client = client
        self._socket = socket
        self._outbox = outbox
        self._dispatch = dispatch
        self._refuse = refuse
        self.in_flight = 0
        """The weight of the connection's unanswered requests."""
        self._frames: list[bytes] = []  # They wait for the welcome, or for time to decode them.
        self._messages: deque[tuple[Any, bytes]] = deque()  # Each with its encoded form.
        self._bytes = 0  # Of both.
        self._incomplete_bytes = 0
        self._is_first_frame = True
        self._pause: Cancellable | None = None  # Nothing is dispatched until this has run.
        self._silent_since = 0.0
        self._reading = True
        self._closed = False

    def receive(self, frame: Frame) -> None:
        if self._closed:
            return
        if not (self._client.account or self._frames):  # A role with no limits.
            self._decode(frame)
            self._dispatch_queued()
            return
        self._frames.append(bytes(frame))
        self._bytes += len(frame)
        if self._client.who:
            self._advance()
        else:
            self._dispatch_hello()

    def _decode(self, frame: Frame) -> None:
        is_first, self._is_first_frame = self._is_first_frame, False
        try:
            messages = decode_frame(frame)
            if len(messages) > self._max_messages and self._client.account:
                raise self._past_the_window()
        except SessionwireError as error:
            self._refuse(error)
            return
        if is_first:
            del messages[0]  # The hello, which was dispatched already.
        # A small flat op is within every limit and can't change, so nothing needs its bytes.
        is_small = len(frame) <= min(OP_WEIGHT * len(messages), self._settings.max_op_bytes)
        for message in messages:
            encoded = b"" if is_small and type(message) is FlatOp else encode(message)
            self._messages.append((message, encoded))
            self._bytes += len(encoded)

    def _dispatch_queued(self, has_time: bool = True) -> None:
        queue, account, now = self._messages, self._client.account, self._clock.monotonic
        slice_ends = now() + SLICE_SECONDS
        while queue and not self._pause and self.in_flight < MAX_IN_FLIGHT:
            message, encoded = queue[0]
            is_flat_op = type(message) is FlatOp
            if not is_flat_op and self._outbox.congested and _field(message, "type") != "op":
                break  # Only an op's answer is sure to be small.
            if account and not (has_time and _admits(account, *_type_and_session(message))):
                self.wait_for_account(self._advance)
                break
            queue.popleft()
            self._bytes -= len(encoded)
            self._silent_since = 0.0
            try:
                if not is_flat_op:
                    if type(message) is _Undecoded:
                        message = decode_json(encoded)
                    message = typed(message)
                self._dispatch(message, encoded)
            except SessionwireError as error:
                self._refuse(error, _field(message, "session"), _field(message, "id"))
            if queue and now() > slice_ends:
                self.wake()  # Continue after the other clients have had the event loop.
        if queue or self._frames or not self._reading:
            self._enforce_window()

    def wake(self) -> None:
        """There may be room again: go on with the queue in the event loop's next iteration."""
        if self._messages and not self._pause:
            self._pause = asyncio.get_running_loop().call_soon(self._resume)

    def pause_for(self, work: Callable[[], Awaitable[None]]) -> None:
        """Hold later messages until `work` is done, so that no hello changes its identity."""

        async def run() -> None:
            await work()
            self._resume()

        self._pause = asyncio.create_task(run())

    def put_first(self, message: FromClient) -> None:
        """During a pause, queue a message on the client's behalf, under the client's limits."""
        self._messages.appendleft((message, encoded := encode(message)))
        self._bytes += len(encoded)

    def close(self) -> None:
        self._closed = True
        self._messages.clear()
        self._frames.clear()
        self._bytes = 0
        if self._pause:
            self._pause.cancel()

    def _resume(self) -> None:
        self._pause = None
        self._advance()

    # The limits

    def _dispatch_hello(self) -> None:
        """The rest of the first frame waits, and is later decoded on its subject's account."""
        account = self._client.account
        if self._client.who or self._closed or not account:
            return
        if len(self._frames[0]) > SMALL_BYTES and not account.has_time():
            account.wait(self._dispatch_hello)
        elif not self._pause:
            try:
                with account:
                    self._dispatch(decode_hello(self._frames[0]), b"")
            except SessionwireError as error:
                self._refuse(error)
        self._set_reading(False)
        account.note_arriving(self._client)

    def _advance(self) -> None:
        """Decode and dispatch for as long as the account has time, and charge it that time."""
        if self._closed or not self._client.who:
            return
        account, frames = self._client.account, self._frames
        while True:
            has_time = not account or account.has_time()
            with account or nullcontext():
                if has_time and frames:
                    self._bytes -= len(frames[0])
                    self._decode(frames.pop(0))
                self._dispatch_queued(has_time)
                if account and self._messages:
                    self._drop_decoded_forms()
            if not (has_time and frames):
                return

    def _drop_decoded_forms(self) -> None:
        queue, newest = self._messages, []
        while queue and type(queue[-1][0]) is not _Undecoded:
            message, encoded = queue.pop()
            if not encoded:
                self._bytes += len(encoded := encode(message))
            newest.append((_Undecoded(*_type_and_session(message)), encoded))
        queue.extend(reversed(newest))

    def _enforce_window(self) -> None:
        """Past the window, a client with an account is closed. Any other is just read later."""
        settings, account = self._settings, self._client.account
        is_full = len(self._messages) > settings.window or self._bytes > settings.window_bytes
        if is_full and account:
            self._refuse(self._past_the_window())
            return
        if account and (
            self._frames or (self.queued_bytes() > SMALL_BYTES and not account.may_queue())
        ):
            is_full = True
            self.wait_for_account(self._advance)
        self._set_reading(not is_full)

    def _set_reading(self, reading: bool) -> None:
        if reading != self._reading and not self._closed:
            self._reading = reading
            self._socket.set_reading(reading)

    def _past_the_window(self) -> SessionwireError:
        return SessionwireError(
            "rate_limited",
            f"More than {self._settings.window} messages or {self._settings.window_bytes} bytes "
            "are waiting. Send more only as answers come.",
            1000,
        )

    def wait_for_account(self, retry: Callable[[], None]) -> None:
        """The client's pings wait too, so meanwhile it gets pongs to show that we are alive."""
        client = self._client
        if not client.account:
            return
        client.account.wait(retry)
        self._socket.extend_heartbeat()
        now = perf_counter()
        self._silent_since = self._silent_since or now
        is_due = now - self._silent_since > KEEPALIVE_SECONDS
        if is_due and client.who and not client.unsent_bytes():
            self._silent_since = now
            self._outbox.put(encode(Pong()))

    def note_incomplete(self, size: int) -> bool:
        """The socket holds `size` bytes that it hasn't passed on. Return if it may read more."""
        account = self._client.account
        if not (account and (size or self._incomplete_bytes)):
            return True
        self._incomplete_bytes = size
        account.note_arriving(self._client)
        return account.may_receive(self._client)

    def arriving_bytes(self) -> int:
        return self._incomplete_bytes + (0 if self._client.who else self._bytes)

    def queued_bytes(self) -> int:
        return self._bytes + MESSAGE_OVERHEAD_BYTES * (len(self._messages) + len(self._frames))


def _admits(account: Account, kind: str, session: str) -> bool:
    if session and kind != "presence" and not account.may_submit(session):
        return False
    may_answer = kind not in ("subscribe", "query") or account.may_read()
    return may_answer and account.try_count_message()


def _field(message: Any, name: str) -> Any:
    return message.get(name) if type(message) is dict else getattr(message, name, None)


def _type_and_session(message: Any) -> tuple[str, str]:
    """An unchecked message can hold anything here, so the text is cut to a valid length."""
    if type(message) is FlatOp:
        return "op", message.session
    if isinstance(message, ClientMessage):
        return str(message.__struct_config__.tag), getattr(message, "session", "")
    kind, session = (_field(message, name) for name in ("type", "session"))
    return kind[:16] if type(kind) is str else "", session[:128] if type(session) is str else ""
