"""The CPU that a keystroke takes in a form whose rules grow with its fields."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sessionwire.server import Sessionwire

from .cli import new_parser
from .process import temporary_store
from .tables import markdown, ms

_SIZES = (50, 500)
_KEYSTROKES = 20
_ROUNDS = 5
_TEXT = {"type": "string"}

_Schema = dict[str, Any]


def _if(number: int, then: _Schema) -> _Schema:
    asked = f"q{number}"
    return {"if": {"properties": {asked: {"const": "yes"}}, "required": [asked]}, "then": then}


def _reveal(name: str, **keywords: str) -> _Schema:
    return {"properties": {name: _TEXT | keywords}, "required": [name]}


def _branches(number: int) -> _Schema:
    yes, no = ({f"q{number}": {"const": answer}} for answer in ("yes", "no"))
    shown = {"properties": yes | {f"a{number}": _TEXT}, "required": [f"a{number}"]}
    return {"oneOf": [shown, {"properties": no}]}


_RULES: dict[str, Callable[[range], _Schema]] = {
    "if": lambda each: {"allOf": [_if(n, _reveal(f"a{n}")) for n in each]},
    "defaults": lambda each: {"allOf": [_if(n, _reveal(f"a{n}", default="x")) for n in each]},
    "dependentRequired": lambda each: {"dependentRequired": {f"q{n}": [f"a{n}"] for n in each}},
    "dependentSchemas": lambda each: {
        "dependentSchemas": {f"q{n}": _reveal(f"a{n}") for n in each}
    },
    "oneOf": lambda each: {"dependentSchemas": {f"q{n}": _branches(n) for n in each}},
}


async def _keystroke(wire: Sessionwire, kind: str, fields: int) -> float:
    """In seconds, at best. Half of the rules require an empty field, and the rest a filled one."""
    each = range(fields // 2)
    schema = {"properties": {f"q{n}": _TEXT for n in each}} | _RULES[kind](each)
    data = {f"q{n}": "no" if n % 2 else "yes" for n in each} | {f"a{n}": "x" for n in each[1::2]}
    session = await wire.session(f"{kind}-{fields}")
    start = {"formId": "f", "formType": "t", "schema": schema, "data": data}
    await session.op("form.start", start)
    rounds = []
    for _ in range(_ROUNDS):
        started = time.process_time()
        for length in range(1, _KEYSTROKES + 1):
            await session.op("form.set", {"formId": "f", "field": "a0", "value": "x" * length})
        rounds.append(time.process_time() - started)
    return min(rounds) / _KEYSTROKES


async def _report(sizes: tuple[int, int], store_dir: Path) -> str:
    rows = []
    with temporary_store(store_dir) as store:
        wire = Sessionwire(store, open=True)
        async with wire.lifespan():
            for kind in _RULES:
                small, large = [await _keystroke(wire, kind, size) for size in sizes]
                rows.append((kind, ms(small), ms(large), f"{large / small:.1f}x"))
    return markdown(("rules", *(f"{size} fields, ms" for size in sizes), "growth"), rows)


def main() -> None:
    options = new_parser("tools.bench.rules", "Time a keystroke in forms with rules.").parse_args()
    print(asyncio.run(_report((2, 4) if options.quick else _SIZES, options.store_dir)))


if __name__ == "__main__":
    main()
