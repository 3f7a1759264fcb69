"""Follows one answer in a session's events, and decides when and how its stream ends."""

from collections.abc import Callable, Iterator, Sequence

from sessionwire.protocol import Message, State, apply
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import empty_state

from .._turns import CONTENT
from ._chunks import ChunkEncoder, event
from ._posted import PostedPart
from ._ui_messages import answer_key, awaits_response, tool_part, ui_metadata

DONE = b"data: [DONE]\n\n"

_BRIEF_MS = 2000
"""A longer stream's end may not arrive: writes still succeed after the network has gone."""

_FINISH_REASONS = {
    "stop": ("stop", "end_turn", "stop_sequence", "completed", "eos"),
    "length": (
        *("length", "model_length", "max_tokens", "max_output_tokens"),
        "model_context_window_exceeded",
    ),
    "content-filter": ("content_filter", "refusal", "safety", "recitation", "prohibited_content"),
    "tool-calls": ("tool_calls", "tool_use", "function_call"),
}
"""The AI SDK's names, each with the providers' own."""


class AnswerStream:
    """Translates a subscription into the AI SDK's UI message stream."""

    def __init__(self, key: str, shown: Sequence[PostedPart], on_end: Callable[[], None]) -> None:
        """`on_end` is called if the answer's end is sent, and has most likely arrived."""
        self.finished = False
        self._on_end = on_end
        self._first_at = self._last_at = 0
        self._key = key
        self._chunks = ChunkEncoder(shown)
        self._state: State = empty_state("")
        self._replied = False
        self._stopped = False

    def translate(self, message: Object) -> bytes:
        kind = message["type"]
        if kind in ("event", "snapshot"):
            self._state = apply(self._state, message["patch"])
        if kind in ("event", "ready"):
            self._last_at = message["at"]
            self._first_at = self._first_at or self._last_at
        if kind == "event":
            name = message["name"]
            if name == "hidden" or message["data"].get("audience") == "staff":
                return b""
            if name == "message-appended" and (chunk := self._token(message)) is not None:
                return chunk
            self._stopped |= message["data"].get("status") == "cancelled"
            self._stopped |= name in ("message-retried", "message-switched", "session-cleared")
        elif kind == "replied":
            self._replied = True
        elif kind == "error":
            self.finished = True
            return event(_error(f"{message['code']}: {message['message']}")) + DONE
        elif kind != "ready":
            return b""
        chunks = b"".join(map(event, self._catch_up()))
        return chunks + DONE if self.finished else chunks

    def _token(self, appended: Object) -> bytes | None:
        """The fast path for an append, whose cost doesn't grow with the answer."""
        if appended["data"]["messageId"] not in self._chunks.messages:
            return b""
        _, path, text = appended["patch"][0]
        if path[0] != "messages" or len(path) < 3:
            return None
        message = self._state["messages"][path[1]]
        part_id = CONTENT if path[2] == "content" else message["parts"][path[3]]["id"]
        return self._chunks.append((message["id"], part_id), text)

    def _catch_up(self) -> Iterator[Object]:
        begun = self._chunks.messages
        answers = [
            message
            for message in self._state["messages"]
            if message["type"] == "assistant"
            and answer_key(message) == self._key
            and (message["status"] != "interrupted" or message["id"] in begun)
        ]
        for message in answers:
            yield from self._chunks.update(message)
        if ending := self._ending(answers):
            self.finished = True
            if self._last_at - self._first_at < _BRIEF_MS:
                self._on_end()
            yield from self._chunks.close_text()
            question = next((m for m in self._state["messages"] if m["id"] == self._key), None)
            for message in answers:
                metadata = ui_metadata(message, question)
                yield {"type": "message-metadata", "messageMetadata": metadata}
            yield ending

    def _ending(self, answers: list[Message]) -> Object | None:
        statuses = [message["status"] for message in answers]
        if len(answers) < len(self._chunks.messages):  # It was removed, or left with its version.
            return {"type": "abort"}
        if "interrupted" in statuses:
            return _error("The answer was interrupted.")
        if "streaming" in statuses:
            return None
        if any(map(awaits_response, answers)):
            reason = "interrupted" if _would_be_approved_again(answers[-1]) else "tool-calls"
            return {"type": "finish", "finishReason": reason}
        if not self._replied:  # The handler may have another message to add.
            return None
        last = statuses[-1] if statuses else None
        if last == "cancelled" or (last is None and self._stopped):
            return {"type": "abort"}
        if last == "done" or (last is None and "assignee" in self._state["metadata"]):
            return {"type": "finish", "finishReason": _finish_reason(answers)}
        if last == "failed":
            return _error(str(answers[-1].get("metadata", {}).get("error", "The answer failed.")))
        return _error("The server gave no answer.")


def _finish_reason(answers: list[Message]) -> str:
    given = answers[-1].get("metadata", {}).get("finishReason") if answers else None
    name = str(given or "stop").lower().replace("-", "_")
    return next((ours for ours, theirs in _FINISH_REASONS.items() if name in theirs), "other")


def _would_be_approved_again(message: Message) -> bool:
    """After any finish but `interrupted`, useChat posts an approval that has no result yet."""
    states = {
        tool_part(message, p)["state"] for p in message.get("parts", []) if p["type"] == "tool"
    }
    return "approval-responded" in states and "approval-requested" not in states


def _error(text: str) -> Object:
    return {"type": "error", "errorText": text}
