"""People's answers as a run's `resume`, in a form in which a denial can't pass for consent."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, cast

import jsonschema_rs
from ag_ui.core import ResumeEntry

from sessionwire.protocol import Part, SessionwireError
from sessionwire.protocol.ops import Object

from .._parts import approval_of
from . import _langgraph
from ._interrupts import edited_arguments, verdict

AnsweredPart = Mapping[str, Any]


def resume_entries(parts: Sequence[AnsweredPart]) -> list[ResumeEntry] | None:
    """`None` if the agent can't be told of a denial, so that its run must not go on."""
    if not any(_langgraph.is_graph_interrupt(part) for part in parts):
        return [_entry(part["interrupt"]["id"], _payload(part)) for part in parts]
    # LangGraph's agent turns a cancelled entry, and any list of several, into a truthy object.
    # One entry that maps ids to values reaches each `interrupt()` as it is.
    values: Object = {}
    for part in sorted(parts, key=lambda part: part["interrupt"].get("position", 0)):
        id, form = part["interrupt"]["id"], part["interrupt"].get("langgraph")
        if form == "decisions":
            values.setdefault(id, {"decisions": []})["decisions"].append(_decision(part))
        else:
            values[id] = _decision(part) if form == "decision" else _payload(part)
    if None in values.values():
        return None
    id = parts[0]["interrupt"]["id"]
    return [_entry(id, values[id] if id == _langgraph.NO_ID else values)]


def _entry(id: str, payload: Any) -> ResumeEntry:
    if payload is None:
        return ResumeEntry(interrupt_id=id, status="cancelled")
    return ResumeEntry(interrupt_id=id, status="resolved", payload=payload)


def _payload(part: AnsweredPart) -> Any:
    answer, schema = part.get("response"), part["interrupt"].get("responseSchema")
    meaning = verdict(part)
    if meaning == "denied":
        if answer is None and not _langgraph.is_graph_interrupt(part):
            return None
        # An object is truthy, so it goes only to an agent that says it reads `approved`.
        if schema and "approved" in schema.get("properties", ()):
            forms: list[Any] = [{"approved": False, **_reason(part, "reason")}, {"approved": False}]
        else:
            forms = [False]
        return next((form for form in forms if _fits(form, schema)), None)
    forms = [answer]
    if answer is True:
        forms = [{"approved": True, **_reason(part, "reason")}, {"approved": True}, True]
    elif meaning == "approved" and edited_arguments(part) is None:
        forms = [answer, {"approved": True}, True]
    for form in forms:
        if _fits(form, schema):
            return form
    raise SessionwireError("invalid", "The answer doesn't fit the interrupt's responseSchema.")


def _decision(part: AnsweredPart) -> Object:
    """For LangChain's HumanInTheLoopMiddleware."""
    if verdict(part) != "approved":
        return {"type": "reject", **_reason(part, "message")}
    if (edited := edited_arguments(part)) is not None:
        return {"type": "edit", "edited_action": {"name": part["name"], "args": edited}}
    return {"type": "approve"}


def _reason(part: AnsweredPart, key: str) -> Object:
    _, reason = approval_of(cast(Part, part))
    return {key: reason} if reason else {}


def _fits(value: Any, schema: Object | None) -> bool:
    return not schema or jsonschema_rs.validator_for(schema, retriever=_no_fetch).is_valid(value)


def _no_fetch(uri: str) -> NoReturn:
    raise ValueError("A responseSchema can't refer to other documents.")
