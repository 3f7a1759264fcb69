"""The context and the preferences: what an app knows about a conversation and its person."""

from sessionwire.kernel.edits import changed_keys, merge_steps, record, retract_deletions
from sessionwire.kernel.transaction import NewEvent, Rules, Transaction
from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.ops import ContextUpdate, Object, PreferencesUpdate
from sessionwire.protocol.patch import lookup
from sessionwire.protocol.state import Message, message_text

from .analysis import analyze

MAX_SEARCHES = 20

_LAST_INTERACTION = ("context", "session", "lastInteraction")
_INTERACTION_COUNT = ("context", "session", "interactionCount")
_SEARCHES = ("context", "business", "searchHistory")
_LISTS = (("business", "cartItems"), ("business", "searchHistory"), ("ai", "topicHistory"))


def interacted(tx: Transaction) -> None:
    tx.set(_LAST_INTERACTION, tx.now)
    tx.set(_INTERACTION_COUNT, tx.state["context"]["session"]["interactionCount"] + 1)


def learn_from(tx: Transaction, text: str) -> None:
    """Record the sentiment and the search terms of a user message."""
    sentiment, terms = analyze(text, tx.settings.analysis)
    if sentiment is not None and sentiment != tx.state["context"]["ai"].get("sentiment"):
        tx.set(("context", "ai", "sentiment"), sentiment)
    if not terms:
        return
    search = {"terms": terms, "timestamp": tx.now}
    searches = lookup(tx.state, _SEARCHES) or []
    if not 0 < len(searches) <= MAX_SEARCHES:  # The app may have put a longer list there.
        tx.set(_SEARCHES, [*searches, search][-MAX_SEARCHES:])
        return
    if len(searches) == MAX_SEARCHES:
        tx.delete((*_SEARCHES, 0))
    tx.add(_SEARCHES, search)


def forget_searches(tx: Transaction, messages: list[Message]) -> None:
    """Take out what `learn_from` kept of these. An entry has its message's timestamp."""
    searches = lookup(tx.state, _SEARCHES) or []
    left = dict(enumerate(searches))
    for message in messages:
        at = message["timestamp"]
        suspects = [n for n, search in left.items() if lookup(search, ["timestamp"]) == at]
        if not suspects or message["type"] != "user":
            continue
        _, terms = analyze(message_text(message), tx.settings.analysis)
        own = [n for n in suspects if left[n].get("terms") == terms][:1]
        # With no match the text or the analysis has changed since, and any of them may be its.
        for n in own or (suspects if terms or "editedAt" in message else ()):
            del left[n]
    for n in reversed(range(len(searches))):
        if n not in left:
            tx.delete((*_SEARCHES, n))


def update_context(tx: Transaction, op: ContextUpdate) -> NewEvent | None:
    _check_shape(op.updates)
    steps = merge_steps(tx.state["context"], op.updates)
    if not steps:
        return None
    record(tx, ("context",), steps)
    retract_deletions(tx, steps)
    interacted(tx)
    return "context-updated", {"keys": changed_keys(steps)}


def update_preferences(tx: Transaction, op: PreferencesUpdate) -> NewEvent | None:
    steps = merge_steps(tx.state["preferences"], op.updates)
    if not steps:
        return None
    record(tx, ("preferences",), steps)
    retract_deletions(tx, steps)
    return "preferences-updated", {"keys": changed_keys(steps)}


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


RULES: Rules = {ContextUpdate: update_context, PreferencesUpdate: update_preferences}
