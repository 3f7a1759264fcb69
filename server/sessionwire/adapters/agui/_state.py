"""The agent's state: kept in the staff context, or in a component that users share."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from ag_ui import core
from jsonpatch import JsonPatchException, apply_patch
from jsonpointer import JsonPointerException

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.patch import Path, Step, lookup
from sessionwire.protocol.values import same
from sessionwire.session.session import Session

from . import _langgraph


class AgentState:
    def __init__(self, session: Session, component: str | None) -> None:
        self.is_checkpointed = False
        """Whether the run has shown that the agent keeps its state and messages itself."""
        self._session = session
        self._component = None if component is None else session.component(component)

    def read(self) -> Object:
        if self._component is not None:
            return deepcopy(self._component.current["state"]) if self._component.current else {}
        context = self._session.state.get("staffContext", {})
        state: Object = deepcopy(context.get("agent", {}))
        for *path, key in context.get("agentNulls", ()):
            if isinstance(parent := lookup(state, path), dict):
                parent.setdefault(key, None)
        return state

    async def take(self, event: core.StateSnapshotEvent | core.StateDeltaEvent) -> None:
        if isinstance(event, core.StateSnapshotEvent) and isinstance(event.snapshot, dict):
            self.is_checkpointed |= _langgraph.is_graph_state(event)
            if self.is_checkpointed:
                event = event.model_copy(update={"snapshot": _langgraph.app_state(event.snapshot)})
        old = self.read()
        # The values may be an agent's own Pydantic models.
        data = event.model_dump(mode="json", by_alias=True, include={"snapshot", "delta"})
        new = _patched(old, data["delta"]) if "delta" in data else data.get("snapshot")
        if not isinstance(new, dict | None):
            raise SessionwireError("invalid", "The agent's state must be a JSON object.")
        await self._write(old, new or {})

    async def _write(self, old: Object, new: Object) -> None:
        if (component := self._component) is not None:
            if component.current is None:
                await component.register(component.id, keep=True)
            if steps := list(_difference((), old, new)):
                await component.update(patch=steps)
        elif not same(old, new):
            # A merge can't store a null, so their places are listed beside the state.
            updates = {"agent": _merge_patch(old, new), "agentNulls": list(_nulls(new)) or None}
            await self._session.update_context(updates, audience="staff")


def _merge_patch(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = (key for key in new if key not in old or not same(old[key], new[key]))
    removed = dict.fromkeys(key for key in old if key not in new)
    return removed | {key: _merge_patch(old.get(key), new[key]) for key in changed}


def _nulls(state: Object) -> Iterator[list[str]]:
    for key, value in state.items():
        if value is None:
            yield [key]
        elif isinstance(value, dict):
            yield from ([key, *path] for path in _nulls(value))


def _patched(state: Any, operations: list[Any]) -> Any:
    try:
        return apply_patch(state, operations)
    except (JsonPatchException, JsonPointerException, TypeError):
        # The library's own message would put the state in the log.
        paths = quote([operation["path"] for operation in operations])
        raise SessionwireError(
            "conflict", f"The agent's STATE_DELTA at {paths} does not apply to its state."
        ) from None


def _difference(path: Path, old: Any, new: Any) -> Iterator[Step]:
    """Steps for only what changed, so that tabs aren't sent the whole state each time."""
    if isinstance(old, dict) and isinstance(new, dict):
        yield from (("del", (*path, key)) for key in old if key not in new)
        for key, value in new.items():
            if key in old:
                yield from _difference((*path, key), old[key], value)
            else:
                yield ("set", (*path, key), value)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, item in enumerate(old):
            yield from _difference((*path, index), item, new[index])
    elif isinstance(old, list) and isinstance(new, list) and same(old, new[: len(old)]):
        yield from (("add", path, item) for item in new[len(old) :])
    elif not same(old, new):
        yield ("set", path, new)
