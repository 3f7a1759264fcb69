"""Reads the chunks of the chat-completions API."""

from collections.abc import Iterable
from typing import Any

from sessionwire.protocol.ops import Object
from sessionwire.session.results import as_text

from .completion import Completion, PartialCall, as_json, fields

_REASONING = ("reasoning_content", "reasoning", "reasoning_text")
_KNOWN = {"role", "content", "refusal", "tool_calls", "reasoning_details", "extra_content"}
_KNOWN.update(_REASONING)
# Any other reason may have cut a call off. Gemini ends its calls with "stop".
_COMPLETE = ("stop", "tool_calls", "function_call", "tool_use", "end_turn", "eos", "eos_token")


class ChatReader:
    api = "chat"

    def __init__(self, completion: Completion) -> None:
        self._out = completion
        self._call_at: dict[int | None, PartialCall] = {}
        self._kind_at: dict[int | None, str] = {}
        self._reasoning_content: list[str] = []
        self._details: list[Object] = []
        self._extra_content: dict[str | None, Any] = {}
        """By a call's part id, and under `None` the response's own."""

    async def take(self, chunk: Object) -> None:
        choices, usage = chunk.get("choices"), chunk.get("usage")
        if choices is None and usage is None:
            self._out.skipped.note(chunk.get("object") or chunk.get("type"))
        if usage:
            self._out.count_tokens(fields(usage).get("completion_tokens"))
        for choice in map(fields, choices or ()):
            if not choice.get("index"):
                await self._take_delta(fields(choice.get("delta")))
                if reason := choice.get("finish_reason"):
                    self._out.end(reason, calls_are_complete=str(reason).lower() in _COMPLETE)

    def slots(self) -> list[Object]:
        if not self._out.uses_tools():
            return []
        own = {
            "reasoning_details": self._details,
            "extra_content": self._extra_content.pop(None, None),
        }
        item: Object = {key: value for key, value in own.items() if value}
        if self._reasoning_content:  # DeepSeek wants even an empty one.
            item["reasoning_content"] = "".join(self._reasoning_content)
        calls: list[Object] = [
            {"call": id, "with": {"extra_content": extra}}
            for id, extra in self._extra_content.items()
        ]
        return [{"item": item}, *calls] if item else calls

    async def _take_delta(self, delta: Object) -> None:
        await self._take_reasoning(delta)
        if content := delta.get("content"):
            if isinstance(content, str):
                await self._out.write_text(content)
            else:
                await self._take_blocks(content)
        if refusal := delta.get("refusal"):
            self._out.note_refusal()
            await self._out.write_text(refusal)
        for fragment in delta.get("tool_calls") or ():
            self._take_fragment(fields(fragment))
        if extra := delta.get("extra_content"):
            self._extra_content[None] = extra
        for name in delta.keys() - _KNOWN:
            if delta[name]:
                self._out.skipped.note(name)

    async def _take_reasoning(self, delta: Object) -> None:
        if isinstance(content := delta.get("reasoning_content"), str):
            self._reasoning_content.append(content)
        thought = ""
        for detail in map(as_json, delta.get("reasoning_details") or ()):
            thought += detail.get("text") or detail.get("summary") or ""
            self._take_detail(detail)
        # Some servers send the same text under several names.
        if thought := next(filter(None, map(delta.get, _REASONING)), thought):
            await self._out.write_reasoning(thought)

    def _take_detail(self, detail: Object) -> None:
        """OpenRouter streams a block in fragments, and its signature holds only for the whole."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        is_same = all(
            last.get(name) == detail.get(name, last.get(name)) for name in ("type", "index")
        )
        if key and is_same and not (last.get("signature") and detail.get(key)):
            text = last.get(key, "") + detail.get(key, "")
            last.update({name: value for name, value in detail.items() if value != ""})
            last[key] = text
        else:
            self._details.append(detail)

    async def _take_blocks(self, blocks: Iterable[Any]) -> None:
        """Mistral's reasoning models send their content as a list."""
        for block in map(fields, blocks):
            if block.get("type") == "text":
                await self._out.write_text(block["text"])
            elif block.get("type") == "thinking":
                for thought in map(fields, block["thinking"]):
                    await self._out.write_reasoning(thought.get("text", ""))
            else:
                self._out.skipped.note(block.get("type"))

    def _take_fragment(self, fragment: Object) -> None:
        index, id = fragment.get("index"), fragment.get("id")
        function = fields(fragment.get("function"))
        # Only a call's first fragment says its type.
        kind = self._kind_at[index] = fragment.get("type") or self._kind_at.get(index, "function")
        if not function and kind != "function":
            self._out.skipped.note(kind)
            return
        call = self._call_at.get(index)
        # Some servers give every call the same index, or none.
        is_another = call and id and call.call_id not in (None, id)
        if call is None or (is_another and function.get("name") and call.name):
            call = self._call_at[index] = PartialCall()
            self._out.calls.append(call)
        call.call_id = call.call_id or id or None
        call.name = call.name or function.get("name") or ""
        call.arguments.append(as_text(function.get("arguments") or ""))
        if extra := fragment.get("extra_content"):
            self._extra_content[call.part_id] = extra
