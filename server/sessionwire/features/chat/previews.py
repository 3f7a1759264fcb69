"""The texts in a session's summary: its default title, and the preview of its last message."""

from sessionwire.features.text import shorten
from sessionwire.protocol.state import LastMessage, Message, State, message_text

from .transaction import ChatInternalState, Transaction

CHARACTERS = 80


def set_title(tx: Transaction, rank: int, message: Message | None) -> None:
    """The default title is the start of the first user message. None clears it."""
    tx.set_internal(("opening",), shorten(message_text(message), CHARACTERS) if message else "")
    tx.set_internal(("openingRank",), rank)


def last_message(state: State, internal: ChatInternalState) -> LastMessage | None:
    messages = state["messages"]
    if messages and internal["ranks"][messages[-1]["id"]] > internal["closingRank"]:
        return _preview(messages[-1])
    return internal["closing"]


def set_archived_last(tx: Transaction, rank: int, message: Message | None) -> None:
    """Keep the last message's preview, since a summary can't read the archive. None clears it."""
    tx.set_internal(("closing",), message and _preview(message))
    tx.set_internal(("closingRank",), rank)


def _preview(message: Message) -> LastMessage:
    content = message["content"]
    text = content if type(content) is str else content.get("summary") or ""
    for part in message.get("parts", ()):
        if len(text) > CHARACTERS:
            break
        if part["type"] == "text":
            text += part["text"][: CHARACTERS + 1]
    preview: LastMessage = {"type": message["type"], "text": shorten(text, CHARACTERS)}
    if "by" in message:
        preview["by"] = message["by"]
    return preview
