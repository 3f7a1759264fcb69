"""Reads the events of Anthropic's Messages API."""

from dataclasses import dataclass, field

from sessionwire.protocol.ops import Object
from sessionwire.session.results import as_text

from .._upstream import parse_arguments
from .completion import Completion, PartialCall, as_json, fields

_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
# The last five come from the client's `messages.stream()`, and repeat the deltas.
_IGNORED = {"message_start", "message_stop", "ping"}
_IGNORED |= {"text", "thinking", "signature", "input_json", "citation"}


@dataclass
class _Block:
    start: Object
    pieces: list[str] = field(default_factory=list)
    call: PartialCall | None = None


class MessagesReader:
    api = "messages"

    def __init__(self, completion: Completion) -> None:
        self._out = completion
        self._slots: list[Object] = []
        self._blocks: dict[int, _Block] = {}

    async def take(self, event: Object) -> None:
        match event.get("type"):
            case "content_block_start":
                await self._start(event["index"], as_json(event["content_block"]))
            case "content_block_delta":
                await self._extend(self._blocks[event["index"]], fields(event["delta"]))
            case "content_block_stop":
                await self._stop(self._blocks.pop(event["index"]))
            case "message_delta":
                self._out.count_tokens(fields(event.get("usage")).get("output_tokens"))
                if reason := str(fields(event["delta"]).get("stop_reason") or ""):
                    if reason == "refusal":
                        self._out.note_refusal()
                    is_complete = reason in ("tool_use", "end_turn")
                    self._out.end(_REASONS.get(reason, reason), calls_are_complete=is_complete)
            case kind if kind not in _IGNORED:
                self._out.skipped.note(kind)

    def slots(self) -> list[Object]:
        if self._out.finish_reason == "pause_turn":
            return [*self._slots, {"with": {"paused": True}}]
        return self._slots

    async def _start(self, index: int, start: Object) -> None:
        block = self._blocks[index] = _Block(start)
        if start["type"] == "tool_use":
            block.call = PartialCall(
                start.get("id"), start["name"], block.pieces, is_complete=False
            )
            self._out.calls.append(block.call)
        elif start["type"] in ("text", "thinking") and start.get(start["type"]):
            await self._extend(block, {**start, "type": f"{start['type']}_delta"})

    async def _extend(self, block: _Block, delta: Object) -> None:
        match delta.get("type"):
            case "text_delta":
                await self._out.write_text(delta["text"])
            case "thinking_delta":
                block.pieces.append(delta["thinking"])
                await self._out.write_reasoning(delta["thinking"])
            case "signature_delta":
                block.start["signature"] = block.start.get("signature", "") + delta["signature"]
            case "input_json_delta":
                block.pieces.append(delta["partial_json"])
            case kind if kind != "citations_delta":
                self._out.skipped.note(kind)

    async def _stop(self, block: _Block) -> None:
        item, text = block.start, "".join(block.pieces)
        if block.call:
            block.call.is_complete = True
            if not text and item.get("input"):
                block.pieces.append(as_text(item["input"]))
            self._slots.append({"call": block.call.part_id})
        elif item["type"] == "text":
            self._slots.append({"text": await self._out.end_text()})
        elif item["type"] == "thinking":
            if item.get("signature"):
                self._slots.append({"item": {**item, "thinking": text}})
        else:
            streamed = {"input": parse_arguments(text) or {}} if text else {}
            self._slots.append({"item": item | streamed})
