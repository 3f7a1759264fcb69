"""The text and the reasoning of an agent's messages, written one message after the other."""

from collections import defaultdict
from collections.abc import Awaitable, Callable

from ag_ui import core

from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import Audience, message_text
from sessionwire.session.stream import Stream

from . import _langgraph
from ._messages import LAST_TEXT_ID


class _Serializer:
    """Lets one message stream, and holds back the others until it has ended."""

    def __init__(self, write: Callable[[str | None, str], Awaitable[None]]) -> None:
        self._write = write
        self._held: dict[str | None, list[str]] = {}
        """The first is the one that streams."""
        self._ended: set[str | None] = set()

    async def add(self, id: str | None, text: str, *, has_end: bool) -> None:
        """A message in chunks has no end of its own, and gives way to the next."""
        self._held.setdefault(id, []).append(text)
        (self._ended.discard if has_end else self._ended.add)(id)
        await self._advance()

    async def end(self, id: str | None) -> None:
        if id in self._held:
            self._ended.add(id)
            await self._advance()

    async def flush(self) -> None:
        self._ended.update(self._held)
        await self._advance()

    async def _advance(self) -> None:
        while self._held:
            id = next(iter(self._held))
            text, self._held[id] = "".join(self._held[id]), []
            if text:
                await self._write(id, text)
            if id not in self._ended:
                return
            del self._held[id]
            self._ended.remove(id)


class TextWriter:
    def __init__(self, reply: Stream, audience: Audience) -> None:
        self._reply, self._audience = reply, audience
        self._texts = _Serializer(self._write_text)
        self._thoughts = _Serializer(self._write_thought)
        self._text_id: str | None = None
        self._thought_id: str | None = None
        self._other_roles_ids: set[str | None] = set()
        self._last_written: dict[Audience, tuple[str, str | None]] = {}
        """The type and the id of what each audience's text would be joined to."""
        self._written: dict[str | None, list[str]] = defaultdict(list)
        if message := reply.message:
            self._written[None].append(message_text(message))
            if parts := message.get("parts"):
                self._last_written["user"] = (parts[-1]["type"], parts[-1]["id"])

    async def start(self, event: core.TextMessageStartEvent | core.TextMessageChunkEvent) -> None:
        self._text_id = event.message_id or self._text_id
        if event.role not in (None, "assistant"):
            self._other_roles_ids.add(self._text_id)

    async def chunk(self, event: core.TextMessageChunkEvent) -> None:
        await self.start(event)
        await self.content(event)

    async def content(
        self, event: core.TextMessageContentEvent | core.TextMessageChunkEvent
    ) -> None:
        id = event.message_id or self._text_id
        if event.delta and id not in self._other_roles_ids:
            self._reply.metadata[LAST_TEXT_ID] = id
            # LangGraph streams models that run side by side under one message id.
            id = _langgraph.model_call(event.raw_event, "stream") or id
            self._written[id].append(event.delta)
            has_end = isinstance(event, core.TextMessageContentEvent)
            await self._texts.add(id, event.delta, has_end=has_end)

    async def end(self, event: core.TextMessageEndEvent) -> None:
        await self.end_of(_langgraph.model_call(event.raw_event, "end") or event.message_id)

    async def end_of(self, id: str) -> None:
        await self._texts.end(id)

    async def reasoning(
        self, event: core.ReasoningMessageContentEvent | core.ReasoningMessageChunkEvent
    ) -> None:
        self._thought_id = event.message_id or self._thought_id
        has_end = isinstance(event, core.ReasoningMessageContentEvent)
        await self._thoughts.add(self._thought_id, event.delta or "", has_end=has_end)

    async def reasoning_end(self, event: core.ReasoningMessageEndEvent) -> None:
        await self._thoughts.end(event.message_id)

    async def flush(self) -> None:
        await self._thoughts.flush()
        await self._texts.flush()

    def unwritten(self, messages: list[core.Message]) -> set[str]:
        """The ids of those whose text is new. An agent may list a message under another id."""
        listed = {message.id for message in messages}
        said = "".join("".join(text) for id, text in self._written.items() if id not in listed)
        new = set()
        for message in messages:
            if isinstance(message, core.AssistantMessage) and message.id not in self._written:
                text = (message.content or "").strip()
                if text not in said:
                    new.add(message.id)
                said = said.replace(text, "", 1)
        return new

    async def from_snapshot(self, message: core.AssistantMessage, is_unwritten: bool) -> None:
        if message.content and not message.tool_calls:
            self._reply.metadata[LAST_TEXT_ID] = message.id
        if message.content and is_unwritten:
            self._written[message.id].append(message.content)
            await self._texts.add(message.id, message.content, has_end=False)

    def note_part(self, part: Object) -> None:
        """Text after a new part needs no separator."""
        self._last_written.pop("staff", None)
        self._last_written.pop(part.get("audience", "user"), None)

    async def _write_text(self, id: str | None, text: str) -> None:
        await self._reply.append(self._separator("user", "text", id) + text)

    async def _write_thought(self, id: str | None, text: str) -> None:
        separator = self._separator(self._audience, "reasoning", id)
        await self._reply.reason(separator + text, audience=self._audience)

    def _separator(self, audience: Audience, type: str, id: str | None) -> str:
        """Two of the agent's messages in a row share a part, as two paragraphs."""
        if audience == "user":
            self._last_written.pop("staff", None)
        last = self._last_written.get(audience)
        if last and last[0] == type and id in (None, last[1]):
            return ""
        self._last_written[audience] = (type, id)
        return "\n\n" if last and last[0] == type else ""
