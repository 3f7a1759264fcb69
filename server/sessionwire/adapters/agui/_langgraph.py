"""What `ag-ui-langgraph` says in its own way, beside the protocol."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from ag_ui.core import Interrupt, ResumeEntry, StateSnapshotEvent

from sessionwire.protocol.ops import Object

from .._turns import as_text
from ._interrupts import Question

NO_ID = "unknown"
"""Without its raw events and its interrupt outcome, the agent doesn't give an interrupt's id."""

CATCH_UP = ResumeEntry(interrupt_id=NO_ID, status="resolved", payload={"0" * 32: False})
"""Answers no interrupt, so a graph goes on from its checkpoint or says what it waits for.

After a crash it may have had its answer, and would give a second copy to the next interrupt.
"""

_REASON = "langgraph:interrupt"
_PLUMBING = ("messages", "tools", "ag-ui", "copilotkit")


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


def own_keys(state: Object) -> Object:
    """A graph's state without the whole conversation, which has what is for staff in it."""
    return {key: value for key, value in state.items() if key not in _PLUMBING}


def is_own(part: Mapping[str, Any]) -> bool:
    """Whether a graph asked. An interrupt stored without its thread can only be told by its id."""
    has_graph_id = re.fullmatch("[0-9a-f]{32}", part["interrupt"]["id"])
    return "langgraph" in part["interrupt"] or bool(has_graph_id and "threadId" not in part)


def announced(event: Any) -> list[Question]:
    """From an `on_interrupt` event, which by default is all that tells of an interrupt."""
    raw = field(event, "raw_event") or field(event, "rawEvent")
    if id := field(raw, "id"):
        return _questions(id, field(raw, "value"), field(raw, "response_schema"))
    value = field(event, "value")
    with suppress(orjson.JSONDecodeError):
        value = orjson.loads(value)
    return _questions(NO_ID, value, None)


def in_outcome(interrupt: Interrupt, announced: list[Question]) -> list[Question]:
    """Empty for another agent's interrupt. Only an announced one has its `response_schema`."""
    details = field(interrupt.metadata, "langgraph")
    if details is None:
        return []
    same = [question for question in announced if question.interrupt["id"] == interrupt.id]
    return same or _questions(interrupt.id, field(details, "raw"), interrupt.response_schema)


def _questions(id: str, value: Any, schema: Object | None) -> list[Question]:
    def question(form: str, name: str, input: Any, **more: Any) -> Question:
        kept = {key: item for key, item in more.items() if item is not None}
        return Question({"id": id, "reason": _REASON, "langgraph": form, **kept}, name, input)

    match value:
        case {"action_requests": list(actions), "review_configs": list()}:
            questions = []
            for position, action in enumerate(actions):
                name, input, text = action["name"], action.get("args"), action.get("description")
                questions.append(
                    question("decisions", name, input, message=text, position=position)
                )
                questions[-1].find_call = partial(_same_call, name, input)
            return questions
        case {"type": "tool_approval", "name": str(name), "args": input}:
            asked = question("decision", name, input, message=value.get("description"))
        case _:
            texts = (field(value, key) for key in ("message", "question", "description"))
            text = next((text for text in texts if isinstance(text, str)), None)
            asked = question(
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
    """Only a call that no other can be mistaken for, since its input is what gets approved."""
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
