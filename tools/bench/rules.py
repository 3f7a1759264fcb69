"""The CPU that a keystroke takes in a form whose rules grow with its fields.

python -m tools.bench.rules
"""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sessionwire.server import Sessionwire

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


async def _keystroke_ms(wire: Sessionwire, kind: str, fields: int) -> float:
    """Half of the rules require a field that is empty. The others' fields are filled in."""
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
    return min(rounds) * 1000 / _KEYSTROKES


async def main() -> None:
    print("| rules | 50 fields, ms | 500 fields, ms | growth |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as directory:
        wire = Sessionwire(store=Path(directory, "bench.db"), open=True)
        async with wire.lifespan():
            for kind in _RULES:
                small, large = [await _keystroke_ms(wire, kind, size) for size in _SIZES]
                print(f"| {kind} | {small:.1f} | {large:.1f} | {large / small:.1f}x |")


if __name__ == "__main__":
    asyncio.run(main())
