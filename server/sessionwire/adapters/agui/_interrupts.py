"""An interrupt is kept in the tool part that asks, so that any process can resume the run."""

from collections.abc import Mapping
from typing import Any

from ag_ui.core import Interrupt, ResumeEntry

from sessionwire.protocol.ops import Object


def interrupt_part(interrupt: Interrupt, call: Object | None) -> Object:
    """The part that shows an interrupt to a person: its tool call, or else a new part."""
    own = {"type": "tool", "name": interrupt.reason, "input": interrupt.message}
    part = call or {**own, "interruptOnly": True}
    # Its metadata is left out, since that is the agent's own and every tab gets the part.
    shown = {"id", "reason", "message", "response_schema", "expires_at"}
    stored = interrupt.model_dump(mode="json", by_alias=True, include=shown)
    return {**_without(part, "response"), "state": "awaiting", "interrupt": stored}


def is_answered(part: Mapping[str, Any]) -> bool:
    """Whether the part holds an answer that the agent has yet to act on."""
    return part.get("state") == "responded" and "interrupt" in part


def resume_entry(part: Mapping[str, Any]) -> ResumeEntry:
    interrupt, answer = part["interrupt"], part.get("response")
    if answer is None:
        return ResumeEntry(interrupt_id=interrupt["id"], status="cancelled")
    # An Approve button sends a bare boolean, where AG-UI's custom is an object.
    if isinstance(answer, bool) and interrupt.get("responseSchema", {}).get("type") != "boolean":
        answer = {"approved": answer}
    return ResumeEntry(interrupt_id=interrupt["id"], status="resolved", payload=answer)


def finished_part(part: Object) -> Object:
    """The part once the agent has acted on it. A denied call must not show as done."""
    answer = part.get("response")
    approved = answer.get("approved") if isinstance(answer, dict) else answer
    denied = is_answered(part) and (answer is None or approved is False)
    if approved and isinstance(answer, dict) and isinstance(answer.get("editedArgs"), dict):
        part = {**part, "input": answer["editedArgs"]}  # These are what the tool ran with.
    return {**_without(part, "interrupt"), "state": "responded" if denied else "done"}


def _without(part: Object, key: str) -> Object:
    return {name: value for name, value in part.items() if name != key}
