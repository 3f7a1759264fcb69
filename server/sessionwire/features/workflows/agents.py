"""What an app says about its agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sessionwire.protocol.agents import agent_name, command_name
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.settings import ConfigurationError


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
    if strays := [command for command in marked if command not in described]:
        raise SessionwireError(
            "invalid", f'"quick" has {quote(strays[0])}, but "commands" lacks it.'
        )
    return Agent(title, described, marked)


def _names(given: object, place: str) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise SessionwireError("invalid", f'"{place}" must be a list of names.')
    return [command_name(name, f"{place}[{index}]") for index, name in enumerate(given)]


def _check_text(value: object, what: str) -> None:
    # Half an emoji would fail every greeting.
    if not isinstance(value, str) or any("\ud800" <= each <= "\udfff" for each in value):
        raise SessionwireError("invalid", f"{what} must be text.")
