"""What the app has registered on this node, as far as the rules need to know."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

REPLY = "reply"

Wording = Literal["standard", "literal", "computed"]
"""Whose a message is: ours, the app's as it stands in the source, or one that the app built."""


class Fault(NamedTuple):
    """Something that a model finds wrong with a form's data."""

    place: tuple[tuple[str | int, ...], ...]
    """Each step is a row, a union's branch or a field, with the other names that it may have."""
    input: Any
    text: str
    wording: Wording
    kind: Literal["invalid", "misfit", "missing", "crashed"]
    """A misfit has the wrong type or tag, as a value has for the other branches of a union."""


Model = Callable[[dict[str, Any]], list[Fault]]


class RegisteredForm(NamedTuple):
    schema: bytes
    model: Model | None


@dataclass(frozen=True, slots=True)
class Agent:
    title: str | None = None
    commands: dict[str, str] = field(default_factory=dict)
    """Each command's description, which may be empty."""
    quick: tuple[str, ...] = ()


@dataclass(slots=True)
class Registry:
    forms: dict[str, RegisteredForm] = field(default_factory=dict)
    agents: dict[str, Agent] = field(default_factory=dict)
    handled: set[str] = field(default_factory=set)
    """The names of the events that have a handler on it, and `REPLY` if it has that one."""
    handled_anywhere: set[str] = field(default_factory=set)
    """The same, for all the nodes that are running. A rolling deploy makes them differ."""
    runs: set[str] = field(default_factory=set)
    """The runs of jobs that are alive on this node."""
    parked: set[str] = field(default_factory=set)
    """The runs whose handlers are parked on it."""
