"""What the app has registered on this node, as far as the rules need to know."""

from dataclasses import dataclass, field

REPLY = "reply"


@dataclass(frozen=True, slots=True)
class Agent:
    title: str | None = None
    commands: dict[str, str] = field(default_factory=dict)
    """Each command's description, which may be empty."""
    quick: tuple[str, ...] = ()


@dataclass(slots=True)
class Registry:
    forms: dict[str, bytes] = field(default_factory=dict)
    """The encoded schema of each registered form type."""
    agents: dict[str, Agent] = field(default_factory=dict)
    handled: set[str] = field(default_factory=set)
    """The names of the events that have a handler on it, and `REPLY` if it has that one."""
    handled_anywhere: set[str] = field(default_factory=set)
    """The same, for all the nodes that are running. A rolling deploy makes them differ."""
    runs: set[str] = field(default_factory=set)
    """The runs of jobs that are alive on this node."""
    parked: set[str] = field(default_factory=set)
    """The runs whose handlers are parked on it."""
