"""The events and values in which `ag-ui-langgraph` goes beyond the protocol."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from ag_ui.core import Interrupt, ResumeEntry, StateSnapshotEvent

from sessionwire.protocol.ops import Object
from sessionwire.protocol.values import without_nones
from sessionwire.session.results import as_text

from ._interrupts import Prompt

NO_ID = "unknown"
"""Without its raw events and its interrupt outcome, the agent doesn't give an interrupt's id."""

CATCH_UP = ResumeEntry(interrupt_id=NO_ID, status="resolved", payload={"0" * 32: False})
"""Answers no interrupt, so a graph goes on from its checkpoint or says what it waits for.

It is sent after a crash. The graph may have had its answer by then, and would take a second copy
as the answer to its next interrupt.
"""

_REASON = "langgraph:interrupt"
_INTERNAL_KEYS = ("messages", "tools", "ag-ui", "copilotkit")


def field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)


def model_call(raw: Any, phase: str) -> str | None:
    """The id of the model's call, if the raw event is of that phase of one."""
    return field(raw, "run_id") if field(raw, "event") == f"on_chat_model_{phase}" else None


def is_graph_state(event: StateSnapshotEvent) -> bool:
    if field(field(event.raw_event, "metadata"), "langgraph_node"):
        return True
    messages = field(event.snapshot, "messages")
    return isinstance(messages, list) and any(
        field(message, "additional_kwargs") is not None for message in messages
    )


def app_state(state: Object) -> Object:
    """A graph's state without its conversation, which may hold staff content."""
    return {key: value for key, value in state.items() if key not in _INTERNAL_KEYS}


def is_graph_interrupt(part: Mapping[str, Any]) -> bool:
    """An interrupt that was stored without its thread is recognized by the form of its id."""
    has_graph_id = re.fullmatch("[0-9a-f]{32}", part["interrupt"]["id"])
    return "langgraph" in part["interrupt"] or bool(has_graph_id and "threadId" not in part)


def announced(event: Any) -> list[Prompt]:
    """From an `on_interrupt` event, which by default is all that tells of an interrupt."""
    raw = field(event, "raw_event") or field(event, "rawEvent")
    if id := field(raw, "id"):
        return _prompts(id, field(raw, "value"), field(raw, "response_schema"))
    value = field(event, "value")
    with suppress(orjson.JSONDecodeError):
        value = orjson.loads(value)
    return _prompts(NO_ID, value, None)


def in_outcome(interrupt: Interrupt, announced: list[Prompt]) -> list[Prompt]:
    """Empty for another agent's interrupt. Only an announced one has its `response_schema`."""
    details = field(interrupt.metadata, "langgraph")
    if details is None:
        return []
    same = [prompt for prompt in announced if prompt.interrupt["id"] == interrupt.id]
    return same or _prompts(interrupt.id, field(details, "raw"), interrupt.response_schema)


def _prompts(id: str, value: Any, schema: Object | None) -> list[Prompt]:
    def prompt(format: str, name: str, input: Any, **more: Any) -> Prompt:
        kept = without_nones(more)
        return Prompt({"id": id, "reason": _REASON, "langgraph": format, **kept}, name, input)

    match value:
        case {"action_requests": list(actions), "review_configs": list()}:
            prompts = []
            for position, action in enumerate(actions):
                name, input, text = action["name"], action.get("args"), action.get("description")
                prompts.append(prompt("decisions", name, input, message=text, position=position))
                prompts[-1].find_call = partial(_same_call, name, input)
            return prompts
        case {"type": "tool_approval", "name": str(name), "args": input}:
            asked = prompt("decision", name, input, message=value.get("description"))
        case _:
            texts = (field(value, key) for key in ("message", "question", "description"))
            text = next((text for text in texts if isinstance(text, str)), None)
            asked = prompt(
                "value",
                "approval",
                value,
                message=text or (None if value is None else as_text(value)),
                reason=field(value, "reason"),
                responseSchema=schema
                or field(value, "responseSchema")
                or field(value, "response_schema"),
            )
            asked.find_call = partial(_likely_call, value)
    asked.call_id = field(value, "toolCallId") or field(value, "tool_call_id")
    return [asked]


def _same_call(name: str, input: Any, running: list[Object], is_alone: bool) -> Object | None:
    return next((c for c in running if (c["name"], c.get("input")) == (name, input)), None)


def _likely_call(value: Any, running: list[Object], is_alone: bool) -> Object | None:
    """The call only if it is unambiguous, since its input is what the person approves."""
    if len(running) > 1 or not is_alone:
        said = value if isinstance(value, dict) else {}
        running = [
            call
            for call in running
            if isinstance(input := call.get("input"), dict)
            and input
            and (input.items() <= said.items() or input in said.values())
        ]
    return running[0] if len(running) == 1 else None
