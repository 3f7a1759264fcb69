"""Reads the events of OpenAI's Responses API."""

from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object

from .._upstream import upstream_error
from .completion import Completion, Draft, as_sent, fields

_CUT_BY = {"max_output_tokens": "length"}


class ResponsesReader:
    api = "responses"

    def __init__(self, completion: Completion) -> None:
        self._out = completion
        self._slots: list[Object] = []
        self._drafts: dict[int | None, Draft] = {}
        self._has_items = self._has_streamed = self._has_summary = False

    async def take(self, event: Object) -> None:
        index = event.get("output_index")
        match str(event.get("type")).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self._has_streamed = True
                await self._out.say(event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._has_summary = True
                await self._out.reason(event["delta"])
            case "reasoning_summary_part.added" if self._has_summary:
                await self._out.reason("\n\n")
            case "output_item.added" if fields(event["item"]).get("type") == "function_call":
                self._draft(index, fields(event["item"]))
            case "output_item.done":
                await self._take_item(index, as_sent(event["item"]))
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

    def _draft(self, index: int | None, item: Object) -> Draft:
        draft = self._drafts.get(index)
        if not draft or draft.call_id != item.get("call_id"):
            draft = Draft(item.get("call_id"), item.get("name") or "", is_whole=False)
            self._drafts[index] = draft
            self._out.drafts.append(draft)
        return draft

    async def _take_item(self, index: int | None, item: Object) -> None:
        self._has_items = True
        kept = {key: item[key] for key in ("id", "phase", "namespace") if key in item}
        if item["type"] == "function_call":
            draft = self._draft(index, item)
            draft.arguments = [item.get("arguments", "")]
            draft.is_whole = item.get("status", "completed") == "completed"
            self._slots.append({"call": draft.part_id, "with": kept})
        elif item["type"] == "message":
            for content in item.get("content", ()):
                if content.get("type") == "refusal":
                    self._out.note_refusal()
                if not self._has_streamed:
                    await self._out.say(content.get("text") or content.get("refusal") or "")
            self._slots.append({"text": await self._out.end_text(), "with": kept})
            self._has_streamed = self._has_summary = False
        elif "call_id" in item and item.get("execution") != "server":
            self._out.skipped.note(item["type"])  # The API would want its output too.
        else:
            self._slots.append({"item": item})

    async def _end(self, ending: str, response: Object) -> None:
        self._out.count(fields(response.get("usage")).get("output_tokens"))
        if ending == "failed":
            why = fields(response.get("error")).get("message")
            raise upstream_error(f"The model failed: {quote(why)}")
        if not self._has_items:
            for index, item in enumerate(response.get("output") or ()):
                await self._take_item(index, as_sent(item))
        if ending == "completed" and (response.get("status") or ending) == "completed":
            self._out.end("tool_calls" if self._drafts else "stop", calls_are_whole=True)
        else:
            reason = fields(response.get("incomplete_details")).get("reason") or "incomplete"
            self._out.end(_CUT_BY.get(reason, reason), calls_are_whole=False)
