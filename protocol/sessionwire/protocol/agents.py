"""What both ends know about agents: their names, and how a greeting begins."""

import re
from typing import Literal, NotRequired, TypedDict

from .errors import SessionwireError

MAX_NAME_LENGTH = 128

_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_LEAD_IN = re.compile(r"^[\s@]+")


class AgentCommand(TypedDict):
    agent: str
    command: str


class Greeting(TypedDict):
    level: Literal["full", "quick", "minimal"]
    text: str
    suggestions: list[AgentCommand]
    continuingFrom: NotRequired[AgentCommand]
    cycle: NotRequired[list[str]]


def agent_name(given: object, argument: str = "agent") -> str:
    """The name as it is stored, so that `@QA` and `qa` are one agent."""
    return _name(_LEAD_IN.sub("", given).lower() if isinstance(given, str) else given, argument)


def command_name(given: object, argument: str = "command") -> str:
    return _name(given, argument)


def _name(given: object, argument: str) -> str:
    name = given.strip() if isinstance(given, str) else ""
    # Greetings go to terminals and into prompts, where a name must not start a line of its own.
    if not 0 < len(name) <= MAX_NAME_LENGTH or _NOT_TEXT.search(name):
        raise SessionwireError(
            "invalid",
            f'"{argument}" must be a name: one line of 1 to {MAX_NAME_LENGTH} characters.',
        )
    return name


def heading(agent: str, title: str | None = None) -> str:
    return f"@{agent} ({title}) is ready." if title else f"@{agent} is ready."


def new_greeting(agent: str) -> Greeting:
    """What a new session says to an agent that isn't registered. It needs no server."""
    return {"level": "full", "text": heading(agent_name(agent)), "suggestions": []}
