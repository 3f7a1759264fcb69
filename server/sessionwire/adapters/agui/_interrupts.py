"""An interrupt is kept in the tool part that asks, so that any process can resume the run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ag_ui.core import Interrupt

from sessionwire.protocol.ops import Object


@dataclass
class Prompt:
    """One thing that a person has to decide."""

    interrupt: Object
    """What the part keeps."""
    name: str
    input: Any
    """The name and the input of a part of its own, if it is about no call."""
    call_id: str | None = None
    find_call: Callable[[list[Object], bool], Object | None] = lambda running, is_alone: None
    """Picks its call from the running ones, if the agent doesn't name it."""


def prompt_of(interrupt: Interrupt) -> Prompt:
    # Its metadata is left out, since that is the agent's own and every tab gets the part.
    shown = {"id", "reason", "message", "response_schema", "expires_at"}
    stored = interrupt.model_dump(mode="json", by_alias=True, include=shown)
    return Prompt(stored, interrupt.reason, interrupt.message, interrupt.tool_call_id)


def awaiting_part(prompt: Prompt, call: Object | None, thread_id: str | None) -> Object:
    own = {"type": "tool", "name": prompt.name, "input": prompt.input, "interruptOnly": True}
    part = _without(call or own, "response", "reason")
    thread = {"threadId": thread_id} if thread_id else {}
    return {**part, "state": "awaiting", "interrupt": prompt.interrupt, **thread}


def is_answered(part: Mapping[str, Any]) -> bool:
    """Whether the part holds an answer that the agent has yet to act on."""
    return part.get("state") == "responded" and "interrupt" in part


def verdict(part: Mapping[str, Any]) -> Literal["approved", "denied", "value"]:
    """What an answer means. It is a value only if the agent asked for one, and else yes or no."""
    answer, interrupt = part.get("response"), part["interrupt"]
    if answer is None or isinstance(answer, bool):
        return "approved" if answer else "denied"
    if isinstance(answer, dict) and "approved" in answer:
        # An agent that overlooks an edit would run the very call that the person didn't want.
        is_edit_lost = answer.get("editedArgs") is not None and edited_arguments(part) is None
        return "approved" if answer["approved"] is True and not is_edit_lost else "denied"
    takes_value = interrupt.get("responseSchema") or interrupt["reason"] == "input_required"
    return "value" if takes_value else "denied"


def is_denied(part: Mapping[str, Any]) -> bool:
    return is_answered(part) and verdict(part) == "denied"


def edited_arguments(part: Mapping[str, Any]) -> Object | None:
    """The arguments that a person gave the call, if the agent is known to take them."""
    answer, interrupt = part.get("response"), part["interrupt"]
    edited = answer.get("editedArgs") if isinstance(answer, dict) else None
    is_middleware = interrupt.get("langgraph") in ("decision", "decisions")
    is_offered = "editedArgs" in (interrupt.get("responseSchema") or {}).get("properties", ())
    return edited if isinstance(edited, dict) and (is_middleware or is_offered) else None


def finished_part(part: Object) -> Object:
    """The part once the agent has acted on it. A denied call must not show as done."""
    if is_denied(part):
        return _without(part, "interrupt", "threadId")
    if is_answered(part) and (edited := edited_arguments(part)) is not None:
        part = {**part, "input": edited}  # These are what the tool ran with.
    return {**_without(part, "interrupt", "threadId"), "state": "done"}


def _without(part: Object, *keys: str) -> Object:
    return {name: value for name, value in part.items() if name not in keys}
