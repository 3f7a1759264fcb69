"""Applies a subject's limits to a socket's raw bytes, before a parser buffers them.

The parser gets one complete frame at a time, as the account has room and time.
"""

import asyncio
from collections.abc import Callable

from sessionwire.protocol.errors import Close
from sessionwire.protocol.frames import MAX_FRAME_BYTES

from ..accounts import SMALL_BYTES, Account
from .connection import Connection
from .framing import EMPTY_PONG, FINAL, IS_CONTROL, PING, WHOLE_TEXT, frame_bounds

# A new socket's first frames don't wait, so that a flood of other sockets can't hold up its hello.
FREE_FRAMES = 8
MAX_MESSAGE_BYTES = MAX_FRAME_BYTES + 2**16  # With the headers of its fragments.
MAX_UNREAD_PONGS = 500


class Reader:
    def __init__(
        self, transport: asyncio.Transport, connection: Connection, parse: Callable[[bytes], None]
    ) -> None:
        self._transport = transport
        self._connection = connection
        self._parse = parse
        self._buffer = bytearray()
        self._fragment_bytes = 0  # The parser holds this much of a fragmented message.
        self._skip_bytes = 0  # Bytes still to come of a frame that is dropped.
        self._frame_count = 0
        self._unread_pongs = 0
        self._is_unlimited = False  # A role with no limits bypasses all this.
        self._is_wanted = True
        self._is_parser_full = False
        self._is_closed = False

    def feed(self, data: bytes) -> None:
        if self._is_unlimited or self._is_one_small_message(data):
            self._parse(data)
        else:
            self._buffer += data
            self._drain()

    def set_reading(self, wanted: bool) -> None:
        self._is_wanted = wanted
        self._drain_soon()

    def set_parser_full(self, full: bool) -> None:
        self._is_parser_full = full
        if self._transport.is_closing():
            return
        if full:
            self._transport.pause_reading()
        elif self._is_wanted and not (self._buffer or self._fragment_bytes):
            self._transport.resume_reading()
        else:
            self._drain_soon()

    def close(self) -> None:
        """From now on only control frames are parsed, to finish the closing handshake."""
        self._is_closed = True
        self.set_reading(True)

    def release(self) -> None:
        """Free the buffer now. The reader is in a reference cycle, and so is freed late."""
        if self._transport.is_closing():
            self._buffer = bytearray()

    def _is_one_small_message(self, data: bytes) -> bool:
        """Such a message needs no buffering here: if it has to wait, it does so in the inbox."""
        is_mid_message = self._buffer or self._skip_bytes or self._fragment_bytes
        if is_mid_message or self._is_closed or not self._is_wanted:
            return False
        bounds = data[0] == WHOLE_TEXT and len(data) <= SMALL_BYTES and frame_bounds(data)
        return bool(bounds and bounds[1] == len(data) and self._connection.who)

    def _drain_soon(self) -> None:
        asyncio.get_running_loop().call_soon(self._drain)

    def _drain(self) -> None:
        connection, transport = self._connection, self._transport
        is_throttled = False
        if account := connection.account:
            with account:
                is_throttled = not self._take_frames(account)
        elif self._is_wanted and not self._is_unlimited:
            self._is_unlimited = True
            data, self._buffer = bytes(self._buffer), bytearray()
            self._parse(data)
        if transport.is_closing():
            self.release()
            return
        held = len(self._buffer) + self._fragment_bytes
        is_throttled |= not connection.inbox.note_incomplete(held)
        if is_throttled:
            connection.inbox.wait_for_account(self._drain)
        is_unwanted = not self._is_wanted and (self._is_unlimited or bool(self._buffer))
        if is_throttled or is_unwanted or self._is_parser_full:
            transport.pause_reading()
        elif not transport.is_reading():
            transport.resume_reading()

    def _take_frames(self, account: Account) -> bool:
        """Return False if the time ran out."""
        while self._buffer and self._is_wanted and not self._transport.is_closing():
            if not (account.has_time() or self._is_free_frame()):
                return False
            if not self._take_frame():
                break
        return True

    def _is_free_frame(self) -> bool:
        is_small = self._frame_count < FREE_FRAMES and len(self._buffer) <= SMALL_BYTES
        return is_small and not self._connection.who

    def _take_frame(self) -> bool:
        """Return False if more bytes have to come first."""
        buffer = self._buffer
        if self._skip_bytes:
            count = min(self._skip_bytes, len(buffer))
            self._skip_bytes -= count
            del buffer[:count]
            return True
        if not (bounds := frame_bounds(buffer)):
            return False
        (start, end), kind = bounds, buffer[0]
        if end - start > MAX_FRAME_BYTES or self._fragment_bytes + end > MAX_MESSAGE_BYTES:
            self._connection.close(Close.TOO_LARGE)
            self._skip_bytes = end
        elif self._is_closed and not kind & IS_CONTROL:
            self._skip_bytes = end
        elif end > len(buffer):
            return False
        else:
            frame = bytes(buffer[:end])
            del buffer[:end]
            self._pass_on(kind, frame)
        self._frame_count += 1
        return True

    def _pass_on(self, kind: int, frame: bytes) -> None:
        if kind == PING:
            is_unread = self._transport.get_write_buffer_size() > 0
            self._unread_pongs = self._unread_pongs + 1 if is_unread else 0
            if self._unread_pongs > MAX_UNREAD_PONGS:
                self._transport.abort()
                return
        elif not kind & IS_CONTROL:
            self._fragment_bytes = 0 if kind & FINAL else self._fragment_bytes + len(frame)
            if kind & FINAL and not self._connection.who:
                self._is_wanted = False  # Later frames wait, to be charged to the hello's subject.
        self._parse(frame)
        if len(frame) > SMALL_BYTES:
            self._parse(EMPTY_PONG)  # `websockets` keeps each frame until it has parsed the next.
