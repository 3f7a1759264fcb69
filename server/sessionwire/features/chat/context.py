"""The context and the preferences: what an app knows about a conversation and its person."""

from typing import Any

from sessionwire.kernel.edits import merge, without_nulls
from sessionwire.kernel.feature import NewEvent
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import ContextUpdate, Object, PreferencesUpdate
from sessionwire.protocol.patch import lookup
from sessionwire.protocol.state import Message, message_text

from .analysis import analyze
from .transaction import Transaction

MAX_SEARCHES = 20

_LAST_INTERACTION = ("context", "session", "lastInteraction")
_INTERACTION_COUNT = ("context", "session", "interactionCount")
_SEARCHES = ("context", "business", "searchHistory")
_LISTS = (("business", "cartItems"), ("business", "searchHistory"), ("ai", "topicHistory"))


def record_wake(tx: Transaction) -> None:
    if "startedAt" not in tx.state["metadata"]:
        tx.set(("context", "session", "startTime"), tx.now)
    if tx.state["status"] == "idle":
        tx.set(("context", "session", "restored"), True)
        tx.set(("context", "session", "restoredAt"), tx.now)


def record_interaction(tx: Transaction) -> None:
    tx.set(_LAST_INTERACTION, tx.now)
    tx.set(_INTERACTION_COUNT, tx.state["context"]["session"]["interactionCount"] + 1)


def record_analysis(tx: Transaction, text: str) -> None:
    """Record the sentiment and the search terms of a user message."""
    sentiment, terms = analyze(text, tx.settings.analysis)
    if sentiment is not None and sentiment != tx.state["context"]["ai"].get("sentiment"):
        tx.set(("context", "ai", "sentiment"), sentiment)
    if not terms:
        return
    search = {"terms": terms, "timestamp": tx.now}
    searches = tx.state["context"]["business"].get("searchHistory") or []
    if not 0 < len(searches) <= MAX_SEARCHES:  # The app may have put a longer list there.
        tx.set(_SEARCHES, [*searches, search][-MAX_SEARCHES:])
        return
    if len(searches) == MAX_SEARCHES:
        tx.delete((*_SEARCHES, 0))
    tx.add(_SEARCHES, search)


def forget_searches(tx: Transaction, messages: list[Message]) -> None:
    left = _searches_without(tx, messages)
    for n in reversed(range(len(lookup(tx.state, _SEARCHES) or ()))):
        if n not in left:
            tx.delete((*_SEARCHES, n))


def replace_searches(tx: Transaction, gone: list[Message], back: list[Message]) -> None:
    """Restore the terms of the messages that come back. An edited message has none."""
    asked = [each for each in back if each["type"] == "user" and "editedAt" not in each]
    found = [
        {"terms": terms, "timestamp": message["timestamp"]}
        for message in asked[-MAX_SEARCHES:]
        if tx.settings.analysis
        and (terms := analyze(message_text(message), tx.settings.analysis)[1])
    ]
    if found:
        tx.set(_SEARCHES, [*_searches_without(tx, gone).values(), *found][-MAX_SEARCHES:])
    else:
        forget_searches(tx, gone)


def _searches_without(tx: Transaction, messages: list[Message]) -> dict[int, Any]:
    """The other messages' entries, by index. Each entry has the timestamp of its message."""
    searches = lookup(tx.state, _SEARCHES) or []
    left = dict(enumerate(searches))
    for message in messages:
        at = message["timestamp"]
        candidates = [n for n, search in left.items() if lookup(search, ["timestamp"]) == at]
        if not candidates or message["type"] != "user":
            continue
        _, terms = analyze(message_text(message), tx.settings.analysis)
        own = [n for n in candidates if left[n].get("terms") == terms][:1]
        # With no match, the text or the analysis has changed, so remove every candidate.
        for n in own or (candidates if terms or "editedAt" in message else ()):
            del left[n]
    return left


def update_context(tx: Transaction, op: ContextUpdate) -> NewEvent | None:
    if op.audience == "staff":
        return _update_staff_context(tx, op.updates)
    _check_shape(op.updates)
    if not (keys := merge(tx, ("context",), op.updates)):
        return None
    tx.report_interaction()
    return "context-updated", {"keys": keys}


def _update_staff_context(tx: Transaction, updates: Object) -> NewEvent | None:
    tx.audience = "staff"
    if "staffContext" in tx.state:
        keys = merge(tx, ("staffContext",), updates)
    elif keys := list(first := without_nulls(updates)):
        tx.set(("staffContext",), first)
    return ("context-updated", {"keys": keys, "audience": "staff"}) if keys else None


def update_preferences(tx: Transaction, op: PreferencesUpdate) -> NewEvent | None:
    keys = merge(tx, ("preferences",), op.updates)
    return ("preferences-updated", {"keys": keys}) if keys else None


def _check_shape(updates: Object) -> None:
    if "session" in updates:
        raise SessionwireError(
            "invalid", '"updates.session" is kept by the server. Put your values under another key.'
        )
    for key in ("business", "ai"):
        if not isinstance(updates.get(key, {}), dict):
            raise SessionwireError(
                "invalid", f'"updates.{key}" must be an object. To remove a key, set it to null.'
            )
    for path in _LISTS:
        if not isinstance(lookup(updates, path), list | None):
            raise SessionwireError(
                "invalid", f'"updates.{".".join(path)}" must be a list, or null to remove it.'
            )
