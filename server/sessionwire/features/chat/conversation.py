"""The conversation as a whole: its title, labels and assignee, its summary, and starting over."""

from msgspec import UNSET

from sessionwire.kernel import lifecycle
from sessionwire.kernel.edits import merge
from sessionwire.kernel.feature import NewEvent
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import Object, SessionClear, SessionUpdate
from sessionwire.protocol.state import OPEN, State, awaits_answer

from . import previews, takeover, unread
from .transaction import ChatInternalState, Transaction


def update(tx: Transaction, op: SessionUpdate) -> NewEvent | None:
    given = {"title": op.title, "labels": op.labels, "assignee": op.assignee}
    updates = {key: value for key, value in given.items() if value is not UNSET}
    if tx.is_user and (others := [key for key in updates if key != "title"]):
        raise SessionwireError(
            "forbidden", f'"{others[0]}" takes the operator role. A user sets only "title".'
        )
    if not (keys := merge(tx, ("metadata",), updates)):
        return None
    if "assignee" in keys and op.assignee is not None:
        takeover.begin(tx)
    elif "assignee" in keys:
        takeover.end(tx)
    return "session-updated", {"keys": keys}


def clear(tx: Transaction, op: SessionClear) -> NewEvent | None:
    return ("session-cleared", {}) if lifecycle.clear(tx, keep=("preferences",)) else None


def summarize(summary: Object, state: State, internal: ChatInternalState) -> None:
    metadata = state["metadata"]
    summary["title"] = metadata.get("title", internal["opening"])
    summary["labels"] = metadata.get("labels", [])
    summary["messageCount"] = metadata["messageCount"]
    summary["streaming"] = bool(internal["streams"])
    summary["waiting"] = internal["mayHaveOpen"] and any(
        message["status"] in OPEN and awaits_answer(message) for message in state["messages"]
    )
    if last_message := previews.last_message(state, internal):
        summary["lastMessage"] = last_message
    if counts := unread.counts(internal):
        summary["unread"] = counts
        if internal["staffReaders"]:
            summary["staffReaders"] = internal["staffReaders"]
    if "assignee" in metadata:
        summary["assignee"] = metadata["assignee"]
