"""Follows one answer in a session's events, and says how and when its stream ends."""

from collections.abc import Iterator, Sequence

from sessionwire.protocol import Message, State, apply
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import empty_state

from ._chunks import Chunks, event
from ._posted import PostedPart
from ._ui_messages import CONTENT, answer_key, awaits_response, tool_part, ui_metadata

DONE = b"data: [DONE]\n\n"


class AnswerStream:
    """Translates a subscription into the AI SDK's UI message stream."""

    def __init__(self, key: str, shown: Sequence[PostedPart]) -> None:
        self.finished = False
        self._key = key
        self._chunks = Chunks(shown)
        self._state: State = empty_state("")
        self._replied = False
        self._stopped = False

    def translate(self, message: Object) -> bytes:
        kind = message["type"]
        if kind in ("event", "snapshot"):
            self._state = apply(self._state, message["patch"])
        if kind == "event":
            name = message["name"]
            if name == "message-appended" and (chunk := self._token(message)) is not None:
                return chunk
            self._stopped |= message["data"].get("status") == "cancelled"
            self._stopped |= name in ("message-retried", "session-cleared")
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
            yield from self._chunks.close_text()
            for message in answers:
                yield {"type": "message-metadata", "messageMetadata": ui_metadata(message)}
            yield ending

    def _ending(self, answers: list[Message]) -> Object | None:
        statuses = [message["status"] for message in answers]
        if len(answers) < len(self._chunks.messages):  # It was removed, as a retry does.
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
            return {"type": "finish", "finishReason": "stop"}
        if last == "failed":
            return _error(str(answers[-1].get("metadata", {}).get("error", "The answer failed.")))
        return _error("The server gave no answer.")


def _would_be_approved_again(message: Message) -> bool:
    """After any finish but `interrupted`, useChat posts an approval that has no result yet."""
    states = {
        tool_part(message, p)["state"] for p in message.get("parts", []) if p["type"] == "tool"
    }
    return "approval-responded" in states and "approval-requested" not in states


def _error(text: str) -> Object:
    return {"type": "error", "errorText": text}
