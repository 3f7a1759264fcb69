"""The session that a handler gets, and what its failed message shows."""

from copy import deepcopy
from traceback import walk_tb
from typing import Any

from sessionwire.features.chat.replies import ANSWER_FAILED
from sessionwire.protocol import Message, SessionwireError
from sessionwire.protocol.ops import Object
from sessionwire.protocol.staff import is_asked
from sessionwire.protocol.state import MessageType
from sessionwire.session.backend import Backend, Pending
from sessionwire.session.replica import Replica
from sessionwire.session.session import Session
from sessionwire.session.stream import Stream, paused_message

MAX_ERROR_BYTES = 900  # Even a full message has this much room when it ends.
_OUR_PACKAGES = tuple(
    f"sessionwire.{name}." for name in ("protocol", "session", "client", "server", "adapters")
)


def failure_text(error: BaseException, otherwise: str = ANSWER_FAILED) -> str:
    """What a failed message shows. Only a `SessionwireError` that the app raised gives its text."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    raised_in = frames[-1].f_globals.get("__name__", "") if frames else ""
    if not isinstance(error, SessionwireError) or not frames or raised_in.startswith(_OUR_PACKAGES):
        return otherwise
    text = str(error.message).encode(errors="replace")[:MAX_ERROR_BYTES].decode(errors="ignore")
    return text.strip() or otherwise


class HandlerSession(Session):
    _latest_stream: Stream | None = None
    _new_stream = Session.stream

    def stream(self, **options: Any) -> Stream:
        self._latest_stream = self._new_stream(**options)
        return self._latest_stream

    def _paused_message(self) -> str | None:
        return paused_message(self._latest_stream) if self._latest_stream else None


class ReplySession(HandlerSession):
    """A reply handler's session, which is tied to the question that it answers."""

    def __init__(self, replica: Replica, backend: Backend, message: Message) -> None:
        super().__init__(replica, backend)
        self._message_id = message["id"]
        self._question_id = message["id"] if message["type"] == "user" else message.get("replyTo")
        self._to_continue = None if message["type"] == "user" else deepcopy(message)

    def add_message(
        self, type: MessageType, content: str | Object | None = None, **more: Any
    ) -> Pending[str]:
        if type in ("assistant", "component") and more.get("reply_to") is None:
            more["reply_to"] = self._question_id
        return super().add_message(type, content, **more)

    def _new_stream(
        self,
        *,
        message_id: str | None = None,
        reply_to: str | None = None,
        metadata: Object | None = None,
        resume: str | None = None,
    ) -> Stream:
        """After a person's response, the first stream continues the message that waited.

        If a crash has ended that message, a new one starts with what the person was asked.
        """
        asked: list[Object] = []
        if (message := self._to_continue) and not message_id and resume in (None, self._message_id):
            self._to_continue = None
            resume = self._message_id if message["status"] == "waiting" else None
            asked = [
                dict(part)
                for part in message.get("parts", [])
                if "response" in part or is_asked(part)
            ]
        return Stream(
            self._replica,
            self._backend,
            message_id,
            self._question_id if reply_to is None else reply_to,
            metadata,
            resume,
            inherited_parts=asked,
            describe_failure=failure_text,
        )

    async def history(
        self, *, before: str | None = None, limit: int = 50, notes: bool = False
    ) -> list[Message]:
        """The conversation that a model should see: it ends with the question or its reply."""
        if before is not None:
            return await super().history(before=before, limit=limit, notes=notes)
        wanted = limit
        while True:
            messages = await super().history(limit=wanted, notes=notes)
            seen = self._as_of_question(messages)
            if len(messages) < wanted or (seen is not None and len(seen) >= limit):
                return (messages if seen is None else seen)[-limit:]
            wanted = 2 * wanted + 8

    def _as_of_question(self, messages: list[Message]) -> list[Message] | None:
        positions = {message["id"]: position for position, message in enumerate(messages)}
        asked = positions.get(self._question_id or self._message_id)
        if asked is None:
            return None

        def turn(message: Message) -> int:
            """An answer belongs right after its question, however late it came."""
            reply_to = message.get("replyTo") if message["type"] != "user" else None
            return positions[message["id"]] if reply_to is None else positions.get(reply_to, -1)

        def rounds(message: Message) -> set[object]:
            return {part.get("round") for part in message.get("parts", ())} - {None}

        # After a crash a new message has copies of some calls, and the old one has their round.
        own = positions.get(self._message_id)
        continued = set() if own is None else rounds(messages[own])

        def is_included(message: Message) -> bool:
            if message["id"] == self._message_id or (continued and continued & rounds(message)):
                return True
            if message["type"] == "user" or "replyTo" in message:
                unfinished = message["status"] in ("streaming", "interrupted", "cancelled")
                return turn(message) < asked or (turn(message) == asked and not unfinished)
            return True

        return sorted(filter(is_included, messages), key=turn)
