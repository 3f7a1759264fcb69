"""Hands a socket's bytes to its parser a frame at a time, as its account has room and time."""

import asyncio
from collections.abc import Callable

from sessionwire.protocol.errors import Close
from sessionwire.protocol.frames import MAX_FRAME_BYTES

from .accounts import SMALL_BYTES, Account
from .connection import Connection
from .framing import EMPTY_PONG, FINAL, IS_CONTROL, PING, WHOLE_TEXT, frame_bounds

FREE_FRAMES = 8  # Before the welcome. They don't wait, so that a flood can't hold up a newcomer.
MAX_MESSAGE_BYTES = MAX_FRAME_BYTES + 2**16  # With the headers of its fragments.
MAX_UNREAD_PONGS = 500


class Reader:
    __slots__ = (
        "_buffer",
        "_connection",
        "_fragments",
        "_frames",
        "_is_closed",
        "_is_direct",
        "_is_parser_full",
        "_is_wanted",
        "_parse",
        "_skip",
        "_transport",
        "_unread_pongs",
    )

    def __init__(
        self, transport: asyncio.Transport, connection: Connection, parse: Callable[[bytes], None]
    ) -> None:
        self._transport = transport
        self._connection = connection
        self._parse = parse
        self._buffer = bytearray()
        self._fragments = 0  # The bytes of an unfinished message that the parser has.
        self._skip = 0  # What is yet to come of a frame that is dropped.
        self._frames = 0
        self._unread_pongs = 0
        self._is_direct = False  # For a trusted role.
        self._is_wanted = True
        self._is_parser_full = False
        self._is_closed = False

    def feed(self, data: bytes) -> None:
        if self._is_direct or self._is_usual(data):
            self._parse(data)
        else:
            self._buffer += data
            self._drain()

    def set_wanted(self, wanted: bool) -> None:
        self._is_wanted = wanted
        self._drain_soon()

    def set_parser_full(self, full: bool) -> None:
        self._is_parser_full = full
        if self._transport.is_closing():
            return
        if full:
            self._transport.pause_reading()
        elif self._is_wanted and not (self._buffer or self._fragments):
            self._transport.resume_reading()
        else:
            self._drain_soon()

    def close(self) -> None:
        """From now on only control frames are parsed, to finish the closing handshake."""
        self._is_closed = True
        self.set_wanted(True)

    def release(self) -> None:
        if self._transport.is_closing():
            self._buffer = bytearray()

    def _is_usual(self, data: bytes) -> bool:
        """One small whole message. The connection itself makes that wait, if it has to."""
        if self._buffer or self._skip or self._fragments or self._is_closed or not self._is_wanted:
            return False
        bounds = data[0] == WHOLE_TEXT and len(data) <= SMALL_BYTES and frame_bounds(data)
        return bool(bounds and bounds[1] == len(data) and self._connection.is_welcome)

    def _drain_soon(self) -> None:
        asyncio.get_running_loop().call_soon(self._drain)

    def _drain(self) -> None:
        connection, transport = self._connection, self._transport
        is_held_up = False
        if account := connection.account:
            with account:
                is_held_up = not self._take_frames(account)
        elif self._is_wanted and not self._is_direct:
            self._is_direct = True
            data, self._buffer = bytes(self._buffer), bytearray()
            self._parse(data)
        if transport.is_closing():
            self.release()
            return
        is_held_up |= not connection.note_arriving(len(self._buffer) + self._fragments)
        if is_held_up:
            connection.wait(self._drain)
        is_unwanted = not self._is_wanted and (self._is_direct or bool(self._buffer))
        if is_held_up or is_unwanted or self._is_parser_full:
            transport.pause_reading()
        elif not transport.is_reading():
            transport.resume_reading()

    def _take_frames(self, account: Account) -> bool:
        """Return False if the time ran out."""
        while self._buffer and self._is_wanted and not self._transport.is_closing():
            if not (account.has_time() or self._is_newcomer()):
                return False
            if not self._take_frame():
                break
        return True

    def _is_newcomer(self) -> bool:
        is_small = self._frames < FREE_FRAMES and len(self._buffer) <= SMALL_BYTES
        return is_small and not self._connection.is_welcome

    def _take_frame(self) -> bool:
        """Return False if more bytes have to come first."""
        buffer = self._buffer
        if self._skip:
            count = min(self._skip, len(buffer))
            self._skip -= count
            del buffer[:count]
            return True
        if not (bounds := frame_bounds(buffer)):
            return False
        (start, end), kind = bounds, buffer[0]
        if end - start > MAX_FRAME_BYTES or self._fragments + end > MAX_MESSAGE_BYTES:
            self._connection.close(Close.TOO_LARGE)
            self._skip = end
        elif self._is_closed and not kind & IS_CONTROL:
            self._skip = end
        elif end > len(buffer):
            return False
        else:
            frame = bytes(buffer[:end])
            del buffer[:end]
            self._pass_on(kind, frame)
        self._frames += 1
        return True

    def _pass_on(self, kind: int, frame: bytes) -> None:
        if kind == PING:
            is_unread = self._transport.get_write_buffer_size() > 0
            self._unread_pongs = self._unread_pongs + 1 if is_unread else 0
            if self._unread_pongs > MAX_UNREAD_PONGS:
                self._transport.abort()
                return
        elif not kind & IS_CONTROL:
            self._fragments = 0 if kind & FINAL else self._fragments + len(frame)
            if kind & FINAL and not self._connection.is_welcome:
                self._is_wanted = False  # What follows the hello goes on its sender's account.
        self._parse(frame)
        if len(frame) > SMALL_BYTES:
            self._parse(EMPTY_PONG)  # `websockets` keeps each frame until it has parsed the next.
