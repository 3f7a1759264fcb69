"""Components: small shared states, such as a cart or a picker, that tabs change together."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import orjson

from sessionwire.kernel import jobs
from sessionwire.kernel.edits import changed_keys, merge_steps, record, retract_deletions
from sessionwire.kernel.feature import NewEvent, Timer
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import ComponentInteract, ComponentRegister, ComponentUpdate, Object
from sessionwire.protocol.patch import Patch, Path, lookup
from sessionwire.protocol.state import Component, Interaction

from .client_patch import keys_changed_by
from .transaction import Transaction

MAX_INTERACTIONS = 100
KEPT_INTERACTIONS = 50


def register(tx: Transaction, op: ComponentRegister) -> NewEvent | None:
    new_event = "component-registered", {"componentId": op.component_id}
    if existing := _look_up(tx, op.component_id):
        if existing["type"] != op.type:
            raise SessionwireError(
                "conflict",
                f"The component {quote(op.component_id)} has the type {quote(existing['type'])}."
                ' Use that "type", or another "componentId".',
            )
        return None if op.component_id in tx.state["components"] else new_event
    component: Component = {
        "id": op.component_id,
        "type": op.type,
        "createdAt": tx.now,
        "state": op.state or {},
        "interactions": [],
        "metrics": {"interactionCount": 0, "errorCount": 0},
    }
    _add_to_state(tx, component, keep=op.keep)
    return new_event


def update(tx: Transaction, op: ComponentUpdate) -> NewEvent | None:
    if op.updates is not None and op.patch is not None:
        raise SessionwireError("invalid", 'Give "updates" or "patch", but not both.')
    component = _find(tx, op.component_id)
    path = ("components", op.component_id)
    steps: Patch
    if op.patch is None:
        steps = merge_steps(component["state"], op.updates or {})
        keys = changed_keys(steps)
    else:
        steps = op.patch
        keys = keys_changed_by(op.patch, component["state"], tx.settings.max_depth)
    if keys:
        record(tx, (*path, "state"), steps)
        retract_deletions(tx, steps)
    if op.render_time not in (None, component["metrics"].get("renderTime")):
        tx.set((*path, "metrics", "renderTime"), op.render_time)
    if not tx.patch:
        return None
    _mark_used(tx, op.component_id)
    return "component-state-updated", {"componentId": op.component_id, "keys": keys}


def interact(tx: Transaction, op: ComponentInteract) -> NewEvent:
    component = _find(tx, op.component_id)
    path = ("components", op.component_id)
    interaction: Interaction = {"type": op.type, "timestamp": tx.now}
    if op.data is not None:
        interaction["data"] = op.data
    tx.add((*path, "interactions"), interaction)
    if (count := len(component["interactions"]) + 1) > MAX_INTERACTIONS:
        # Sending the kept ones again could outgrow an event, and block every later interaction.
        for _ in range(count - KEPT_INTERACTIONS):
            tx.delete((*path, "interactions", 0))
    tx.set((*path, "lastInteraction"), tx.now)
    tx.set((*path, "metrics", "interactionCount"), component["metrics"]["interactionCount"] + 1)
    if op.type == "error":
        tx.set((*path, "metrics", "errorCount"), component["metrics"]["errorCount"] + 1)
    _mark_used(tx, op.component_id)
    tx.report_interaction()
    return "component-interaction", {"componentId": op.component_id, "type": op.type}


def show(tx: Transaction, content: Object) -> None:
    """Register or refresh the component that a message with this content shows."""
    if component_id := content.get("componentId"):
        register(tx, ComponentRegister(component_id, content["type"]))
        _mark_used(tx, component_id)


def show_again(tx: Transaction, content: Object, max_bytes: int) -> int | None:
    """Bring back the component of a returning message. Returns the bytes added to the event.

    Returns None, and records nothing, if the event or the state has no room for it.
    """
    id = content.get("componentId", "")
    added = {step[1][1] for step in tx.patch if step[1][0] == "components"}
    if id in added or not (component := _archived(tx, id)):
        return 0
    size = len(orjson.dumps(("set", ("components", id), component))) + len(",")
    if size > max_bytes or len(tx.state["components"]) + len(added) >= tx.settings.max_components:
        return None
    _look_up(tx, id)
    return size


def no_longer_shown(tx: Transaction, content: Object) -> None:
    """A message with this content is leaving the state, and no longer holds off the cleanup."""
    used = tx.internal["components"].get(content.get("componentId", ""))
    if used is not None:
        tx.wake_by(used + tx.settings.component_ttl)


def timers(tx: Transaction) -> Iterator[Timer]:
    """Only the timer of the component that has gone unused the longest, which is due first."""
    used = tx.internal["components"]
    shown = {
        message["content"].get("componentId")
        for message in tx.state["messages"]
        if message["type"] == "component"
    }
    if hidden := [component_id for component_id in used if component_id not in shown]:
        oldest = min(hidden, key=used.__getitem__)
        deadline = jobs.values_needed_until(tx, used[oldest] + tx.settings.component_ttl)
        yield Timer(deadline, partial(_clean_up, oldest))


def _clean_up(component_id: str, tx: Transaction) -> NewEvent | None:
    component = tx.state["components"][component_id]
    if len(orjson.dumps(component)) > archivable_bytes(tx):
        _mark_used(tx, component_id)
        return None
    archive(tx, component, tx.seq)
    tx.delete(("components", component_id))
    tx.delete_internal(("components", component_id))
    return "component-cleaned-up", {"componentId": component_id}


def archivable_bytes(tx: Transaction) -> int:
    """A larger component stays in the state, as it couldn't come back in an op's event."""
    return tx.settings.max_event_bytes // 2


def archive(tx: Transaction, component: Component, rank: int) -> None:
    tx.put_row("component", component["id"], rank, component)
    tx.set_internal(("hasArchivedComponents",), True)


def read_archived(tx: Transaction, path: Path) -> Any:
    match path:
        case ["components", str(id), *inside]:
            return lookup(_archived(tx, id), inside)


def _archived(tx: Transaction, component_id: str) -> Component | None:
    if component_id in tx.state["components"] or not tx.internal["hasArchivedComponents"]:
        return None
    row = tx.get_row("component", component_id)
    return row.value if row else None


def _look_up(tx: Transaction, component_id: str) -> Component | None:
    """This brings an archived component back into the state."""
    if component := _archived(tx, component_id):
        _add_to_state(tx, component, keep=False)
        tx.delete_row("component", component_id)
    return component or tx.state["components"].get(component_id)


def _add_to_state(tx: Transaction, component: Component, *, keep: bool) -> None:
    if len(tx.state["components"]) >= tx.settings.max_components:
        raise SessionwireError(
            "too_large",
            f"A session has at most {tx.settings.max_components} components. Reuse one of them.",
        )
    tx.set(("components", component["id"]), component)
    if not keep:
        tx.set_internal(("components", component["id"]), tx.steady)
        tx.wake_by(tx.steady + tx.settings.component_ttl)


def _find(tx: Transaction, component_id: str) -> Component:
    if component := _look_up(tx, component_id):
        return component
    raise SessionwireError(
        "not_found",
        f'"componentId": there is no component {quote(component_id)}. Register it first.',
    )


def _mark_used(tx: Transaction, component_id: str) -> None:
    if component_id in tx.internal["components"]:
        tx.set_internal(("components", component_id), tx.steady)
