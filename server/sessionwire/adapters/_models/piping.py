"""A model's stream into a message. The stream itself shows which API it speaks."""

from collections.abc import AsyncIterable, Callable
from typing import Any

from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.state import Audience
from sessionwire.session.stream import Stream

from .._upstream import closing, upstream_error
from .chat_stream import ChatReader
from .completion import Completion, fields
from .messages_stream import MessagesReader
from .responses_stream import ResponsesReader
from .tools import ToolCall


async def pipe(
    chunks: AsyncIterable[Any],
    reply: Stream,
    *,
    audience: Audience = "user",
    provider: str | None = None,
) -> list[ToolCall]:
    """Write a response's chunks, as objects or dicts, and give back its complete tool calls.

    It takes any of the three APIs, and reads only the first choice. `audience` is that of the
    reasoning and the calls. `provider` is any name for who answers. If you use several, give it to
    the history's converter too, and each gets only its own data and ids back.

    `metadata.finishReason` becomes `stop`, `tool_calls`, `length`, `content_filter` or the
    provider's own word. Output of an unknown kind is skipped, with a warning to
    `sessionwire.adapters`. Raises if the stream breaks off, which fails the message. The stream is
    closed in any case.
    """
    async with closing(chunks):
        return await write(chunks, Completion(reply, audience, provider))


async def write(
    chunks: AsyncIterable[Any],
    completion: Completion,
    initial_state: Callable[[ToolCall], Object] | None = None,
) -> list[ToolCall]:
    reader: ChatReader | MessagesReader | ResponsesReader = ChatReader(completion)
    async for chunk in chunks:
        event = fields(chunk)
        kind = event.get("type")
        if error := event.get("error") or (kind == "error" and event):
            raise upstream_error(f"The model failed: {quote(fields(error).get('message', error))}")
        if kind == "message_start":
            reader = MessagesReader(completion)
        elif kind and reader.api == "chat" and str(kind).startswith("response."):
            reader = ResponsesReader(completion)
        await reader.take(event)
    await completion.flush()
    return await completion.finish(reader.api, reader.slots(), initial_state)
