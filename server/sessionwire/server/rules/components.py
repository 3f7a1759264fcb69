"""Components: small shared states, such as a cart or a picker, that tabs change together."""

from collections.abc import Iterator
from functools import partial

import orjson

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import ComponentInteract, ComponentRegister, ComponentUpdate, Object
from sessionwire.protocol.patch import Patch
from sessionwire.protocol.state import Component, Interaction

from . import jobs
from .client_patch import keys_changed_by
from .context import interacted
from .decision import Decision, Happened, Rules, Timer
from .edits import changed_keys, merge_steps, record, retract_deletions

MAX_INTERACTIONS = 100
KEPT_INTERACTIONS = 50


def register(d: Decision, op: ComponentRegister) -> Happened | None:
    happened = "component-registered", {"componentId": op.component_id}
    if existing := _look_up(d, op.component_id):
        if existing["type"] != op.type:
            raise SessionwireError(
                "conflict",
                f"The component {quote(op.component_id)} has the type {quote(existing['type'])}."
                ' Use that "type", or another "componentId".',
            )
        return None if op.component_id in d.state["components"] else happened
    component: Component = {
        "id": op.component_id,
        "type": op.type,
        "createdAt": d.now,
        "state": op.state or {},
        "interactions": [],
        "metrics": {"interactionCount": 0, "errorCount": 0},
    }
    _add_to_state(d, component, keep=op.keep)
    return happened


def update(d: Decision, op: ComponentUpdate) -> Happened | None:
    if op.updates is not None and op.patch is not None:
        raise SessionwireError("invalid", 'Give "updates" or "patch", but not both.')
    component = _find(d, op.component_id)
    path = ("components", op.component_id)
    steps: Patch
    if op.patch is None:
        steps = merge_steps(component["state"], op.updates or {})
        keys = changed_keys(steps)
    else:
        steps = op.patch
        keys = keys_changed_by(op.patch, component["state"], d.settings.max_depth)
    if keys:
        record(d, (*path, "state"), steps)
        retract_deletions(d, steps)
    if op.render_time not in (None, component["metrics"].get("renderTime")):
        d.set((*path, "metrics", "renderTime"), op.render_time)
    if not d.patch:
        return None
    _used(d, op.component_id)
    return "component-state-updated", {"componentId": op.component_id, "keys": keys}


def interact(d: Decision, op: ComponentInteract) -> Happened:
    component = _find(d, op.component_id)
    path = ("components", op.component_id)
    interaction: Interaction = {"type": op.type, "timestamp": d.now}
    if op.data is not None:
        interaction["data"] = op.data
    d.add((*path, "interactions"), interaction)
    if (count := len(component["interactions"]) + 1) > MAX_INTERACTIONS:
        # Sending the kept ones again could outgrow an event, and block every later interaction.
        for _ in range(count - KEPT_INTERACTIONS):
            d.delete((*path, "interactions", 0))
    d.set((*path, "lastInteraction"), d.now)
    d.set((*path, "metrics", "interactionCount"), component["metrics"]["interactionCount"] + 1)
    if op.type == "error":
        d.set((*path, "metrics", "errorCount"), component["metrics"]["errorCount"] + 1)
    _used(d, op.component_id)
    interacted(d)
    return "component-interaction", {"componentId": op.component_id, "type": op.type}


def show(d: Decision, content: Object) -> None:
    """A message with this content is being written."""
    if component_id := content.get("componentId"):
        register(d, ComponentRegister(component_id, content["type"]))
        _used(d, component_id)


def no_longer_shown(d: Decision, content: Object) -> None:
    """A message with this content is leaving the state, and no longer holds off the cleanup."""
    used = d.ledger["components"].get(content.get("componentId", ""))
    if used is not None:
        d.wake_by(used + d.settings.component_ttl)


def timers(d: Decision) -> Iterator[Timer]:
    """The timer of the component that has gone unused the longest. No other can come first."""
    used = d.ledger["components"]
    shown = {
        message["content"].get("componentId")
        for message in d.state["messages"]
        if message["type"] == "component"
    }
    if hidden := [component_id for component_id in used if component_id not in shown]:
        oldest = min(hidden, key=used.__getitem__)
        deadline = max(used[oldest] + d.settings.component_ttl, jobs.need_values_until(d))
        yield Timer(deadline, partial(_clean_up, oldest))


def _clean_up(component_id: str, d: Decision) -> Happened | None:
    component = d.state["components"][component_id]
    if len(orjson.dumps(component)) > archivable_bytes(d):
        _used(d, component_id)
        return None
    archive(d, component, d.seq)
    d.delete(("components", component_id))
    d.forget(("components", component_id))
    return "component-cleaned-up", {"componentId": component_id}


def archivable_bytes(d: Decision) -> int:
    """A larger component stays in the state, as it couldn't come back in an op's event."""
    return d.settings.max_event_bytes // 2


def archive(d: Decision, component: Component, rank: int) -> None:
    d.file("component", component["id"], rank, component)
    d.note(("hasArchivedComponents",), True)


def archived(d: Decision, component_id: str) -> Component | None:
    if component_id in d.state["components"] or not d.ledger["hasArchivedComponents"]:
        return None
    row = d.archived("component", component_id)
    return row.value if row else None


def _look_up(d: Decision, component_id: str) -> Component | None:
    """One that is archived comes back to the state."""
    if component := archived(d, component_id):
        _add_to_state(d, component, keep=False)
        d.unfile("component", component_id)
    return component or d.state["components"].get(component_id)


def _add_to_state(d: Decision, component: Component, *, keep: bool) -> None:
    if len(d.state["components"]) >= d.settings.max_components:
        raise SessionwireError(
            "too_large",
            f"A session has at most {d.settings.max_components} components. Reuse one of them.",
        )
    d.set(("components", component["id"]), component)
    if not keep:
        d.note(("components", component["id"]), d.steady)
        d.wake_by(d.steady + d.settings.component_ttl)


def _find(d: Decision, component_id: str) -> Component:
    if component := _look_up(d, component_id):
        return component
    raise SessionwireError(
        "not_found",
        f'"componentId": there is no component {quote(component_id)}. Register it first.',
    )


def _used(d: Decision, component_id: str) -> None:
    if component_id in d.ledger["components"]:
        d.note(("components", component_id), d.steady)


RULES: Rules = {ComponentRegister: register, ComponentUpdate: update, ComponentInteract: interact}
