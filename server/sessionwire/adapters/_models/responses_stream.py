"""Reads the events of OpenAI's Responses API."""

from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object

from .._upstream import upstream_error
from .completion import Completion, PartialCall, as_json, fields

_REASONS = {"max_output_tokens": "length"}


class ResponsesReader:
    api = "responses"

    def __init__(self, completion: Completion) -> None:
        self._out = completion
        self._slots: list[Object] = []
        self._calls: dict[int | None, PartialCall] = {}
        self._has_items = self._has_streamed = self._has_summary = False

    async def take(self, event: Object) -> None:
        index = event.get("output_index")
        match str(event.get("type")).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self._has_streamed = True
                await self._out.write_text(event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._has_summary = True
                await self._out.write_reasoning(event["delta"])
            case "reasoning_summary_part.added" if self._has_summary:
                await self._out.write_reasoning("\n\n")
            case "output_item.added" if fields(event["item"]).get("type") == "function_call":
                self._call_for(index, fields(event["item"]))
            case "output_item.done":
                await self._take_item(index, as_json(event["item"]))
            case "completed" | "incomplete" | "failed" as ending:
                await self._end(ending, fields(event["response"]))

    def slots(self) -> list[Object]:
        # The API refuses a reasoning item without the item that followed it.
        while self._slots and self._slots[-1].get("item", {}).get("type") == "reasoning":
            self._slots.pop()
        if not any("item" in slot for slot in self._slots):
            for slot in self._slots:  # An id matters only to the reasoning before it.
                slot["with"].pop("id", None)
        return self._slots

    def _call_for(self, index: int | None, item: Object) -> PartialCall:
        call = self._calls.get(index)
        if not call or call.call_id != item.get("call_id"):
            call = PartialCall(item.get("call_id"), item.get("name") or "", is_complete=False)
            self._calls[index] = call
            self._out.calls.append(call)
        return call

    async def _take_item(self, index: int | None, item: Object) -> None:
        self._has_items = True
        kept = {key: item[key] for key in ("id", "phase", "namespace") if key in item}
        if item["type"] == "function_call":
            call = self._call_for(index, item)
            call.arguments = [item.get("arguments", "")]
            call.is_complete = item.get("status", "completed") == "completed"
            self._slots.append({"call": call.part_id, "with": kept})
        elif item["type"] == "message":
            for content in item.get("content", ()):
                if content.get("type") == "refusal":
                    self._out.note_refusal()
                if not self._has_streamed:
                    await self._out.write_text(content.get("text") or content.get("refusal") or "")
            self._slots.append({"text": await self._out.end_text(), "with": kept})
            self._has_streamed = self._has_summary = False
        elif "call_id" in item and item.get("execution") != "server":
            self._out.skipped.note(item["type"])  # The API would want its output too.
        else:
            self._slots.append({"item": item})

    async def _end(self, ending: str, response: Object) -> None:
        self._out.count_tokens(fields(response.get("usage")).get("output_tokens"))
        if ending == "failed":
            why = fields(response.get("error")).get("message")
            raise upstream_error(f"The model failed: {quote(why)}")
        if not self._has_items:
            for index, item in enumerate(response.get("output") or ()):
                await self._take_item(index, as_json(item))
        if ending == "completed" and (response.get("status") or ending) == "completed":
            self._out.end("tool_calls" if self._calls else "stop", calls_are_complete=True)
        else:
            reason = fields(response.get("incomplete_details")).get("reason") or "incomplete"
            self._out.end(_REASONS.get(reason, reason), calls_are_complete=False)
