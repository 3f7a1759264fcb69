"""The page of settings."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import Field, fields
from typing import Any

from sessionwire import settings
from sessionwire.settings import HOUR, KIB, MIB, MINUTE, SECOND, Settings

from .markdown import described, field_docstrings, introduction, prose, table

_TIME_UNITS = {"d": 24 * HOUR, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_SIZE_UNITS = {"MiB": MIB, "KiB": KIB, "": 1}


def page() -> Iterator[str]:
    yield "# Settings"
    yield introduction(settings)
    comments = re.findall(r"((?:^    # .*\n)+)    (\w+):", inspect.getsource(Settings), re.M)
    comment_before = {name: comment for comment, name in comments}
    docstrings = field_docstrings(Settings)
    groups: dict[str, list[tuple[str, ...]]] = {}
    for setting in fields(Settings):
        if comment := comment_before.get(setting.name):
            rows = groups[comment] = []
        description = described(f"The setting {setting.name}", docstrings.get(setting.name))
        rows.append((f"`{setting.name}`", _default(setting), description))
    for comment, rows in groups.items():
        heading, _, text = comment.replace("    # ", "").partition("\n")
        yield f"## {heading}"
        yield prose(text)
        yield table(("Setting", "Default", "Meaning"), rows)


def _default(setting: Field[Any]) -> str:
    """As someone would write it in a variable."""
    match value := setting.default:
        case bool():
            return "`on`" if value else "`off`"
        case int() if "duration" in setting.metadata["parse"].__name__:
            return _with_unit(value, _TIME_UNITS)
        case int() if setting.name.endswith(("_bytes", "_memory")):
            return _with_unit(value, _SIZE_UNITS)
        case tuple():
            value = ",".join(map(".".join, value))
    return f"`{value}`" if value else "none"


def _with_unit(value: int, units: dict[str, int]) -> str:
    return next(f"`{value // size}{unit}`" for unit, size in units.items() if value % size == 0)
