"""Gathers a stream's tokens between ticks, and decides which part each piece of text extends."""

from collections import deque

from sessionwire.protocol import Part

from .backend import Backend, new_id
from .message_writer import MessageWriter, PartWrite
from .results import well_formed

REASONING = {"user": "reasoning", "staff": "staff reasoning"}
"""The kind of text that reasoning is, by audience. The only other kind is "text"."""


class TextBuffer:
    """The parts that it starts are added to `shown_ids` or to `staff_ids`."""

    _writer: MessageWriter

    def __init__(self, backend: Backend, shown_ids: set[str], staff_ids: set[str]) -> None:
        self._backend = backend
        self._shown_ids, self._staff_ids = shown_ids, staff_ids
        # Tokens wait here for the backend's next tick. Any thread may add to them.
        self._tokens: dict[str, deque[str]] = {
            kind: deque() for kind in (*REASONING.values(), "text")
        }
        self._buffered_kind: str | None = None
        self._room = 0
        self._is_flushing = False
        self._high_surrogates: dict[str, str] = {}
        # What users' text is appended to: its kind, and its id unless it is the content.
        self._last_kind: str | None = "text"
        self._last_id: str | None = None
        self._last_staff_id: str | None = None

    def open(self, writer: MessageWriter, parts: list[Part]) -> None:
        """`parts` are those that the message has already."""
        self._writer = writer
        if parts:
            self._last_kind, self._last_id = parts[-1]["type"], parts[-1]["id"]

    def try_add(self, kind: str, text: str) -> bool:
        """The path of nearly every token. The blocking stream calls it from its own thread."""
        if kind != self._buffered_kind or text.__class__ is not str or self._room <= 0:
            return False
        self._room -= len(text) + 1  # Empty tokens take room too.
        self._tokens[kind].append(text)
        return True

    def send_now(self, kind: str, text: str) -> None:
        """Send the text without waiting for a tick, and buffer what follows of the same kind."""
        self.flush()
        self._send(kind, text)
        self._room = self._writer.room()
        if text and not self._writer.is_held() and self._backend.start_ticks(self.flush):
            self._buffered_kind = kind

    def flush(self) -> None:
        if self._is_flushing:  # Sending an op flushes the session's streams, this one too.
            return
        self._is_flushing = True
        try:
            for kind, tokens in self._tokens.items():
                if tokens:
                    self._send(kind, "".join([tokens.popleft() for _ in range(len(tokens))]))
        finally:
            self._is_flushing = False
        self._room = self._writer.room()

    def stop_buffering(self) -> None:
        self._buffered_kind = None
        self._backend.stop_ticks(self.flush)
        self.flush()

    def before_part(self, part_id: str, *, is_shown: bool) -> None:
        """Text after a new part needs a part of its own, for those who see the new one."""
        self.flush()
        if part_id in self._shown_ids:
            return
        if is_shown:
            self._last_kind = self._buffered_kind = None
        if is_shown or part_id not in self._staff_ids:
            self._last_staff_id = None

    def _send(self, kind: str, text: str) -> None:
        if self._high_surrogates or not text.isascii():
            text = self._join_surrogates(kind, text)
        if not text:
            return
        if kind == "staff reasoning":
            if not self._last_staff_id:
                self._last_staff_id = self._start_part(type="reasoning", audience="staff")
                self._staff_ids.add(self._last_staff_id)
            self._writer.add_text(self._last_staff_id, text)
            return
        if kind != self._last_kind:
            self._last_kind, self._last_id = kind, self._start_part(type=kind)
            self._shown_ids.add(self._last_id)
        self._last_staff_id = None
        self._writer.add_text(self._last_id, text)

    def _start_part(self, **keys: str) -> str:
        part = {"id": new_id(), **keys, "text": ""}
        self._writer.add_part(PartWrite(part, awaited=False))
        return part["id"]

    def _join_surrogates(self, kind: str, text: str) -> str:
        """A model's tokens may split an emoji into its UTF-16 halves, which JSON can't carry."""
        text = self._high_surrogates.pop(kind, "") + text
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._high_surrogates[kind] = text[:-1], text[-1]
        return well_formed(text)
