"""From docstrings to Markdown."""

import ast
import inspect
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from types import ModuleType

DOCS_PATH = re.compile(r"(?<![\w/])docs/([\w/-]+\.md)(#[\w-]+)?")
"""How the source names a page of the docs, or a section of one."""


class Undocumented(Exception):
    pass


def described(name: str, text: str | None) -> str:
    if not text:
        raise Undocumented(f"{name} has no description. Give it a docstring or a help text.")
    return prose(text)


def prose(text: str) -> str:
    return DOCS_PATH.sub(r"[\1\2](../\1\2)", inspect.cleandoc(text))


def introduction(module: ModuleType) -> str:
    """A module's docstring, less its first line."""
    return described(module.__name__, (module.__doc__ or "").partition("\n\n")[2])


def field_docstrings(kind: type) -> dict[str, str]:
    """The strings that follow a class's fields. Editors show them, but Python drops them."""
    [definition] = ast.parse(inspect.getsource(kind)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = text
    return found


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing if there are no rows. A column that is empty in all of them is left out."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in zip(*columns, strict=True)
    ]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]]) if lines else ""


def index(header: str, descriptions: dict[str, str]) -> str:
    """A table of links to the headings with these names, each with its description's first line."""
    rows = (
        (f"[`{name}`](#{anchor(name)})", text.partition("\n\n")[0])
        for name, text in descriptions.items()
    )
    return table((header, "Summary"), rows)


def anchor(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
