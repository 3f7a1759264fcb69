"""A fast path for the one kind of WebSocket frame that is common: a whole text message.

`websockets` parses every other kind, and reports every protocol error. Using its general parser
for all frames would take a tenth of an op's time.
"""

from collections.abc import Callable
from struct import Struct

from websockets.frames import apply_mask  # type: ignore[attr-defined]

from sessionwire.protocol.frames import MAX_FRAME_BYTES

FINAL, IS_CONTROL = 0x80, 0x08  # Bits of a frame's first byte.
WHOLE_TEXT, PING = 0x81, 0x89
EMPTY_PONG = b"\x8a\x80\0\0\0\0"  # As a client sends it.

_MASKED = 0x80
_MEDIUM, _LONG = 126, 127
_short_header, _medium_header, _long_header = (Struct(f).pack for f in ("!BB", "!BBH", "!BBQ"))


def array_frame(items: bytes) -> bytes:
    """A server's text frame that holds these items in brackets."""
    size = len(items) + 2
    if size < _MEDIUM:
        header = _short_header(WHOLE_TEXT, size)
    elif size < 2**16:
        header = _medium_header(WHOLE_TEXT, _MEDIUM, size)
    else:
        header = _long_header(WHOLE_TEXT, _LONG, size)
    return b"".join((header, b"[", items, b"]"))


def frame_bounds(data: bytes | bytearray) -> tuple[int, int] | None:
    """Where the first frame's payload starts and ends, or None if its header is incomplete."""
    if len(data) < 2:
        return None
    length, start = data[1] & 0x7F, 2
    if length >= _MEDIUM:
        start += 2 if length == _MEDIUM else 8
        if start > len(data):
            return None
        length = int.from_bytes(data[2:start])
    start += 4 * (data[1] >= _MASKED)
    return start, start + length


class FrameSplitter:
    """Cuts a client's bytes at frame boundaries, and unmasks the whole text messages."""

    def __init__(self, on_text: Callable[[bytes], None], on_other: Callable[[bytes], None]) -> None:
        self._on_text = on_text
        self._on_other = on_other
        self._header = b""  # An incomplete header.
        self._remaining = 0  # Bytes still to come of a frame that goes to `on_other`.
        self.in_fragments = False  # If so, a new text frame is an error that `on_other` reports.

    def feed(self, data: bytes) -> None:
        start = 0
        if self._remaining:
            start = min(self._remaining, len(data))
            self._remaining -= start
            self._on_other(data[:start])
        elif self._header:
            data, self._header = self._header + data, b""
        size = len(data)
        while size - start >= 2:
            second = data[start + 1]
            length, mask = second & 0x7F, start + 2
            if length >= _MEDIUM:
                mask += 2 if length == _MEDIUM else 8
                if mask > size:
                    break
                length = int.from_bytes(data[start + 2 : mask])
            masked = second >= _MASKED
            end = mask + 4 * masked + length
            whole_text = data[start] == WHOLE_TEXT and masked and end <= size
            if whole_text and length <= MAX_FRAME_BYTES and not self.in_fragments:
                self._on_text(apply_mask(data[mask + 4 : end], data[mask : mask + 4]))
            else:
                self._remaining = max(0, end - size)
                self._on_other(data[start:end])
            start = end
        if start < size:
            self._header = data[start:]
