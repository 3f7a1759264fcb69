"""The preview of a conversation's last message."""

from sessionwire.features.text import shorten
from sessionwire.protocol.state import LastMessage, Message, State

from .transaction import ChatInternalState, Transaction

CHARACTERS = 80


def last_message(state: State, internal: ChatInternalState) -> LastMessage | None:
    messages = state["messages"]
    if messages and internal["ranks"][messages[-1]["id"]] > internal["closingRank"]:
        return _preview(messages[-1])
    return internal["closing"]


def note_archived(tx: Transaction, rank: int, message: Message | None) -> None:
    """The last message is in the archive, which a summary can't read. None takes that back."""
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
