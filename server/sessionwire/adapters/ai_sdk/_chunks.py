"""Sends what a client lacks of a message as the AI SDK's chunks."""

from collections import Counter
from collections.abc import Iterator, Sequence

import orjson

from sessionwire.protocol import Message
from sessionwire.protocol.ops import Object

from ._posted import PostedPart
from ._ui_messages import skipped_parts, ui_parts

PartKey = tuple[str, str]
"""The ids of a message and of a part in it."""
TEXTS = ("text", "reasoning")


def event(chunk: Object) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(chunk)


class ChunkEncoder:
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
        self._skipped = skipped_parts()
        self._open: PartKey | None = None
        self._open_kind = ""
        self._opened = 0
        """How many texts have begun, which is also the id of the open one."""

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
            elif not self._skip_known("step-start", 1):
                yield {"type": "start-step"}
            self.messages.append(message["id"])
        for part_id, part in ui_parts(message, self._skipped):
            key = (message["id"], part_id)
            if part["type"] in TEXTS:
                yield from self._text(key, part["type"], part["text"])
            elif part != (before := self._others.get(key)):
                self._others[key] = part
                name = part["type"] + part.get("toolCallId", "")
                if is_new := before is None and not self._skip_known(name, 1):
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
            yield {"type": f"{self._open_kind}-end", "id": str(self._opened)}

    def _text(self, key: PartKey, kind: str, text: str) -> Iterator[Object]:
        if key in self._texts:
            sent = "".join(self._texts[key])
        else:
            sent = text[: self._skip_known(kind, len(text))]
        self._texts[key] = [text]
        if not text.startswith(sent):  # No chunk takes text back, so its replacement follows it.
            sent = ""
            yield from self.close_text()
        if len(text) == len(sent):
            return
        if key != self._open:
            yield from self.close_text()
            self._open, self._open_kind, self._opened = key, kind, self._opened + 1
            yield {"type": f"{kind}-start", "id": str(self._opened)}
        yield self._delta(text[len(sent) :])

    def _delta(self, text: str) -> Object:
        return {"type": f"{self._open_kind}-delta", "id": str(self._opened), "delta": text}

    def _skip_known(self, name: str, wanted: int) -> int:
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
