"""The page of commands."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import typer

from sessionwire.cli import run
from sessionwire.cli.commands import app

from .markdown import described, index, table


class _Command(NamedTuple):
    usage: str
    help: str | None
    options: list[tuple[str, str, str | None]]
    """The name, the default and the help of each argument and option."""


def page() -> Iterator[str]:
    group: Any = typer.main.get_command(app)
    commands = {name: _from_typer(command) for name, command in group.commands.items()}
    commands["run"] = _run()
    descriptions = {name: _help(name, command.help) for name, command in commands.items()}
    yield "# Commands"
    yield "`sessionwire COMMAND --help` prints the same. [cli.md](../cli.md) has examples."
    yield index("Command", descriptions)
    for name, command in commands.items():
        yield f"## `{name}`"
        yield f"```\n{command.usage}\n```"
        yield descriptions[name]
        rows = (
            (f"`{option}`", default, _help(f"{name} {option}", text))
            for option, default, text in command.options
        )
        yield table(("Argument", "Default", "Meaning"), rows)


def _help(name: str, text: str | None) -> str:
    """A terminal's plain text, with its options, variables and wildcards marked as code."""
    code = r"--[a-z-]+|SESSIONWIRE_\w*|\S*\*"
    return re.sub(code, r"`\g<0>`", described(f"sessionwire {name}", text))


def _from_typer(command: Any) -> _Command:
    usage, options = ["sessionwire", command.name, "[OPTIONS]"], []
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            name = (parameter.metavar or parameter.name.upper()).strip("[]")
            usage.append(name if parameter.required else f"[{name}]")
        else:
            name = ", ".join(parameter.opts) + ("" if parameter.is_flag else " VALUE")
        options.append((name, _default(parameter), parameter.help))
    return _Command(" ".join(usage), command.help, options)


def _default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    if isinstance(parameter.show_default, str):
        values = parameter.show_default.split(", or ")
    else:
        values = [parameter.envvar, parameter.default]
    return ", or ".join(f"`{value}`" for value in values if value)


def _run() -> _Command:
    """`run` has a parser of its own, so that it starts without Typer."""
    parser = run.make_parser()
    options = [
        (
            f"{action.option_strings[0]} VALUE" if action.option_strings else str(action.metavar),
            "required" if action.required else "",
            action.help,
        )
        for action in parser._actions
        if action.dest != "help"
    ]
    return _Command(str(parser.usage) % {"prog": parser.prog}, parser.description, options)
