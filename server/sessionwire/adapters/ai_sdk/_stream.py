"""Follows one answer in a session's events, and sends it as the AI SDK's chunks."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import orjson

from sessionwire.protocol import Message, State, apply
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import empty_state

from .._turns import CONTENT
from ._posted import PostedPart
from ._ui_messages import answer_key, awaits_response, tool_part, ui_metadata, ui_parts

DONE = b"data: [DONE]\n\n"

PartKey = tuple[str, str]
"""The ids of a message and of a part in it."""

TEXTS = ("text", "reasoning")

_BRIEF_MS = 2000
"""During a longer stream the network may well have gone, and writing to it still succeeds."""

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
        self._chunks = Chunks(shown)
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


def event(chunk: Object) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(chunk)


class Chunks:
    """Brings a client's copy up to date. After an approval it has the parts `shown` already."""

    def __init__(self, shown: Sequence[PostedPart]) -> None:
        self.messages: list[str] = []
        """The ids of the messages that have begun."""
        # How much to skip because the client has it: characters of text, or a count of parts.
        self._client_has: Counter[str] = Counter()
        for part in shown:
            self._client_has[part.type + part.tool_call_id] += (
                len(part.text) if part.type in TEXTS else 1
            )
        self._texts: dict[PartKey, list[str]] = {}
        self._others: dict[PartKey, Object] = {}
        self._skipped: set[str] = set()
        self._open: PartKey | None = None
        self._open_chunk: Object = {}
        self._opened = 0

    def append(self, key: PartKey, text: str) -> bytes | None:
        """A token's chunk, if it belongs to the part that is open."""
        if key != self._open:
            return None
        self._texts[key].append(text)
        return event(self._delta(text))

    def update(self, message: Message) -> Iterator[Object]:
        if message["id"] not in self.messages:
            yield from self.close_text()
            if not self.messages:
                yield {"type": "start", "messageId": message["id"]}
            elif not self._take_known("step-start", 1):
                yield {"type": "start-step"}
            self.messages.append(message["id"])
        for part_id, part in ui_parts(message, self._skipped):
            key = (message["id"], part_id)
            if part["type"] in TEXTS:
                yield from self._text(key, part["type"], part["text"])
            elif part != (before := self._others.get(key)):
                self._others[key] = part
                name = part["type"] + part.get("toolCallId", "")
                if is_new := before is None and not self._take_known(name, 1):
                    yield from self.close_text()
                if "toolCallId" in part:
                    # A client that has its own tool's call already must not run it again.
                    if is_new or before or part["providerExecuted"]:
                        yield from _tool(part, is_new)
                elif is_new or part["type"] != "file":
                    yield part

    def close_text(self) -> Iterator[Object]:
        if self._open:
            self._open = None
            yield {"type": self._open_chunk["end"], "id": self._open_chunk["id"]}

    def _text(self, key: PartKey, kind: str, text: str) -> Iterator[Object]:
        if key in self._texts:
            sent = "".join(self._texts[key])
        else:
            sent = text[: self._take_known(kind, len(text))]
        self._texts[key] = [text]
        if not text.startswith(sent):  # No chunk takes text back, so its replacement follows it.
            sent = ""
            yield from self.close_text()
        if len(text) == len(sent):
            return
        if key != self._open:
            yield from self.close_text()
            self._open, self._opened = key, self._opened + 1
            id = str(self._opened)
            self._open_chunk = {"id": id, "delta": f"{kind}-delta", "end": f"{kind}-end"}
            yield {"type": f"{kind}-start", "id": id}
        yield self._delta(text[len(sent) :])

    def _delta(self, text: str) -> Object:
        return {"type": self._open_chunk["delta"], "id": self._open_chunk["id"], "delta": text}

    def _take_known(self, name: str, wanted: int) -> int:
        taken = min(self._client_has[name], wanted)
        self._client_has[name] -= taken
        return taken


def _tool(part: Object, is_new: bool) -> Iterator[Object]:
    call, state = {"toolCallId": part["toolCallId"]}, part["state"]
    if is_new or state == "input-available":
        name = part["type"].removeprefix("tool-")
        given = {
            "toolName": name,
            "input": part["input"],
            "providerExecuted": part["providerExecuted"],
        }
        yield {"type": "tool-input-available", **call, **given}
    if approval := part.get("approval"):
        yield {"type": "tool-approval-request", **call, "approvalId": approval["id"]}
        if "approved" in approval:
            answer = {key: value for key, value in approval.items() if key != "id"}
            yield {"type": "tool-approval-response", "approvalId": approval["id"], **answer}
    if state.startswith("output-"):
        result: Object = {key: part[key] for key in ("output", "errorText") if key in part}
        if state != "output-denied":
            result["providerExecuted"] = True
        yield {"type": f"tool-{state}", **call, **result}
