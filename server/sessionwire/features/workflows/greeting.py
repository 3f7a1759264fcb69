"""What an app says about its agents, and what each is told as it starts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any, Literal

import orjson

from sessionwire.kernel.transaction import Transaction
from sessionwire.protocol.agents import AgentCommand, Greeting, agent_name, command_name, heading
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.protocol.queries import GreetingQuery
from sessionwire.settings import ConfigurationError

from .entries import KEPT, Command, command_of, not_undone, promoted_type
from .tally import commands_in, tally_of

MAX_SUGGESTIONS = 3

_LEVELS: dict[str, Literal["full", "quick", "minimal"]] = {
    "new": "full",
    "existing": "quick",
    "workflow": "minimal",
}


@dataclass(frozen=True, slots=True)
class Agent:
    title: str | None = None
    commands: dict[str, str] = field(default_factory=dict)
    """Each command's description, which may be empty."""
    quick: tuple[str, ...] = ()


def register_agent(
    agents: dict[str, Agent],
    name: str,
    title: str | None,
    commands: Mapping[str, str] | Sequence[str],
    quick: Sequence[str],
) -> None:
    try:
        name = agent_name(name, "name")
        agent = _agent(title, commands, quick)
    except SessionwireError as error:
        raise ConfigurationError(f"The agent {name!r}: {error.message}") from None
    if name in agents:
        raise ConfigurationError(f"The agent {name!r} is registered already.")
    agents[name] = agent


def _agent(
    title: str | None, commands: Mapping[str, str] | Sequence[str], quick: Sequence[str]
) -> Agent:
    if title is not None:
        _check_text(title, '"title"')
    names = _names(list(commands) if isinstance(commands, Mapping) else commands, "commands")
    descriptions = list(commands.values()) if isinstance(commands, Mapping) else [""] * len(names)
    described = dict(zip(names, descriptions, strict=True))
    for command, description in described.items():
        _check_text(description, f"the description of {quote(command)}")
    marked = tuple(dict.fromkeys(_names(quick, "quick")))
    if unknown := [command for command in marked if command not in described]:
        raise SessionwireError(
            "invalid", f'"quick" has {quote(unknown[0])}, but "commands" lacks it.'
        )
    return Agent(title, described, marked)


def _names(given: object, place: str) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise SessionwireError("invalid", f'"{place}" must be a list of names.')
    return [command_name(name, f"{place}[{index}]") for index, name in enumerate(given)]


def _check_text(value: object, what: str) -> None:
    # JSON can't carry a lone surrogate, so one would fail every greeting.
    if not isinstance(value, str) or any("\ud800" <= each <= "\udfff" for each in value):
        raise SessionwireError("invalid", f"{what} must be text.")


def greet(tx: Transaction, query: GreetingQuery) -> Greeting:
    """The greeting is the same whether or not the agent has been activated yet."""
    name, workflow = agent_name(query.agent), tx.state["workflow"]
    agent = tx.features.by_name["workflows"].definitions.get(name, Agent())
    current = workflow.get("currentAgent")
    session_type = workflow["sessionType"]
    handovers = [(each["from"], each["to"]) for each in workflow["agentTransitions"]]
    if current != name:
        count = workflow["commandCount"]
        session_type = promoted_type(session_type, count, current is not None, tx.settings)
        handovers += [(current, name)] if current else []
    tally = tally_of(tx.internal)
    history = [*tally["last"][-1:], *not_undone(workflow)]
    commands = [command_of(entry) for entry in history]
    suggested = _successors(commands, tally["pairs"]) or _first_commands(name, agent, commands)
    greeting: Greeting = {
        "level": _LEVELS[session_type],
        "text": "",
        "suggestions": [_as_object(each) for each in suggested[:MAX_SUGGESTIONS]],
    }
    lines = [heading(name, agent.title)]
    if session_type != "new":
        if history:
            greeting["continuingFrom"] = _as_object(commands[-1])
            lines.append(_continuing(history[-1]))
        if cycle := _cycle(handovers[-KEPT:], name):
            greeting["cycle"] = cycle
            lines.append("Cycle: " + " -> ".join(f"@{each}" for each in cycle))
    status = tx.state["context"].get("projectStatus")
    lines += _status_and_commands(greeting["level"], agent, status)
    if suggested:
        lines.append("Suggested next: " + ", ".join(map(_mention, greeting["suggestions"])))
    greeting["text"] = "\n".join(lines)
    return greeting


def _successors(commands: list[Command], earlier: dict[str, int]) -> list[Command]:
    """What followed the last command: the commonest first, and of those the latest."""
    followed = [after for before, after in pairwise(commands) if before == commands[-1]]
    counts = Counter(reversed(followed))
    for key, count in reversed(earlier.items()):
        before, after = commands_in(key)
        if [before] == commands[-1:]:
            counts[after] += count
    return [command for command, _ in counts.most_common()]


def _first_commands(name: str, agent: Agent, commands: list[Command]) -> list[Command]:
    """A first guess, for a last command that nothing has followed yet."""
    if not commands:
        return []
    return [(name, each) for each in agent.quick or agent.commands if (name, each) != commands[-1]]


def _cycle(handovers: list[tuple[str, str]], name: str) -> list[str]:
    """The agents from this one's last turn to the present one, if it has had a turn before."""
    agents = [*(agent for handover in handovers for agent in handover), name]
    turns = [agent for agent, _ in groupby(agents)]
    earlier = [index for index, agent in enumerate(turns[:-1]) if agent == name]
    return turns[earlier[-1] :] if earlier else []


def _continuing(entry: Object) -> str:
    outcome = "" if entry["success"] else ", which failed"
    return f"Continuing from @{entry['agent']}'s `{entry['command']}`{outcome}."


def _status_and_commands(level: str, agent: Agent, status: Any) -> Iterator[str]:
    if status is not None and not isinstance(status, str):
        status = orjson.dumps(status).decode()
    status = (status or "").strip()
    if level == "full":
        yield from ["Project status:", status] if status else ()
        yield from _listed("Commands:", agent, agent.commands)
    elif level == "quick":
        yield from [f"Project status: {status.splitlines()[0]}"] if status else ()
        yield from _listed("Quick commands:", agent, agent.quick)


def _listed(caption: str, agent: Agent, names: Iterable[str]) -> list[str]:
    lines = [f"- `{n}`: {agent.commands[n]}" if agent.commands[n] else f"- `{n}`" for n in names]
    return [caption, *lines] if lines else []


def _as_object(command: Command) -> AgentCommand:
    return {"agent": command[0], "command": command[1]}


def _mention(command: AgentCommand) -> str:
    return f"@{command['agent']} `{command['command']}`"
