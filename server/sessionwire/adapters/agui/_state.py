"""An agent's state, kept in a component."""

from collections.abc import Iterator
from typing import Any

from ag_ui.core import StateDeltaEvent, StateSnapshotEvent
from jsonpatch import JsonPatchException, apply_patch
from jsonpointer import JsonPointerException

from sessionwire.protocol import SessionwireError
from sessionwire.protocol.errors import quote
from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.values import same
from sessionwire.session.handles import ComponentHandle

COMPONENT = "agent"


async def update(component: ComponentHandle, event: StateSnapshotEvent | StateDeltaEvent) -> None:
    if component.current is None:
        await component.register(component.id, keep=True)
    old = component.current["state"] if component.current else {}
    # The values may be an agent's own Pydantic models.
    data = event.model_dump(mode="json", by_alias=True, include={"snapshot", "delta"})
    new = _patched(old, data["delta"]) if "delta" in data else data["snapshot"]
    if not isinstance(new, dict | None):
        raise SessionwireError("invalid", "The agent's state must be a JSON object.")
    if steps := list(_difference((), old, new or {})):
        await component.update(patch=steps)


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
