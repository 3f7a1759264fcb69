"""Small random changes to valid input: to its structure, or to its bytes."""

import json
from collections.abc import Iterator
from random import Random
from typing import Any

import orjson

from .seeds import AIOX, MESSAGES, SCRIPT

Path = list[str | int]


def places(value: Any, path: Path | None = None) -> Iterator[tuple[Path, Any]]:
    """Every value inside this one, with its path."""
    yield (path := path or []), value
    if type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from places(item, [*path, key])


def clone(value: Any) -> Any:
    return json.loads(json.dumps(value))


_NUMBERS = [0, 1, -1, 2, 50, 0.5, 1.0, -0.0, 1e-320, 1e308, 10**14, 2**53, 2**53 + 1, -(2**63)]
_TEXTS = [
    *("", " ", "\x00", "\n", "\u2028", "İß", "👩‍👩‍👧", "²", "٣", "__proto__", "$secret", "`", "@"),
    *(".", "\\", "a\\.b", "rows.-1", "rows.00", "rows.0.name", "rows.²", "0", "9" * 5000, "*"),
    *("~1", "~3", "~99999999999999", "#tab:1", "#tab:0", "#tab:9007199254740993", "x" * 129),
    *("done", "streaming", "open", "submitted", "completed", "idle", "system", "reasoning"),
    *("0001-01-01T00:00+23:59", "9999-12-31T23:59:59", "(", "(a*)*b", "#", "#/properties/rows"),
]
_KEYWORDS: list[dict[str, Any]] = [
    *({key: True} for key in ("x-secret", "x-sensitive", "$secret", "uniqueItems", "items")),
    *({key: False} for key in ("additionalProperties", "unevaluatedProperties", "items", "else")),
    *({key: [{"$ref": "#/$defs/row"}, {"type": "null"}]} for key in ("anyOf", "oneOf", "allOf")),
    *({key: {"x-secret": True}} for key in ("not", "contains", "items", "additionalProperties")),
    *({key: "a"} for key in ("$id", "$anchor", "$dynamicAnchor", "const", "default", "title")),
    *({key: 2} for key in ("multipleOf", "minItems", "maxProperties", "exclusiveMinimum")),
    *({"format": name} for name in ("date-time", "time", "date", "uri", "regex")),
    {"prefixItems": [{"x-sensitive": True}, False]},
    {"patternProperties": {"^a": {"type": ["array", "null"]}}},
    {"dependentSchemas": {"name": {"required": ["age"]}}},
    {"propertyNames": {"maxLength": 3}},
]
_KNOWN = [value for _, value in places([*(args for _, args in SCRIPT), *MESSAGES, AIOX])][1:]
_OBJECTS = [value for value in _KNOWN if type(value) is dict and value]
_WORDS = sorted({v for v in _KNOWN if type(v) is str} | {key for v in _OBJECTS for key in v})
_BYTES = [
    *(b"\xff", b"\x00", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\\ud83d", b"\\u0000", b"\\", b'"'),
    *(b"NaN", b"1e999", b"-", b".0", b"9" * 30, b"null", b",", b"{}", b"[" * 300, b"[" * 2000),
]


def any_value(rng: Random) -> Any:
    if rng.random() < 0.01:  # Near the limit of an op.
        return rng.choice(["a", "a ", "\x01", "😀"]) * rng.choice([40_000, 60_000, 250_000])
    pools: list[list[Any]] = [[None, True, False, [], {}], _NUMBERS, _TEXTS, _WORDS, _KNOWN]
    return clone(rng.choice(rng.choice([*pools, _KEYWORDS])))


def mutated(rng: Random, value: Any) -> Any:
    """A copy with one to three changes to its structure."""
    root = [clone(value)]
    for _ in range(rng.choice([1, 1, 2, 3])):
        everything = list(places(root))[1:]
        path, old = rng.choice(everything)
        parent: Any = root
        for key in path[:-1]:
            parent = parent[key]
        if parent is not root and rng.random() < 0.15:
            del parent[path[-1]]
        else:
            parent[path[-1]] = _changed(rng, old, rng.choice(everything)[1])
    return root[0]


def _changed(rng: Random, old: Any, neighbour: Any) -> Any:
    roll = rng.random()
    if roll < 0.05:
        for _ in range(rng.choice([1, 1, 28, 30, 31, 32, 70])):
            old = [old] if roll < 0.025 else {"a": old}
        return old
    if roll < 0.15:
        return clone(neighbour)
    if roll < 0.35 or old is None:
        return any_value(rng)
    # Most changes keep the type, to get past the first check.
    if type(old) is dict:
        key = rng.choice(rng.choice([_WORDS, _TEXTS]))
        more = [{key: any_value(rng)}, rng.choice(_KEYWORDS), rng.choice(_OBJECTS)]
        return old | clone(rng.choice(more))
    if type(old) is list:
        return rng.choice([old + clone(old), old[::-1], [*old, any_value(rng)]])
    if type(old) is str:
        word = rng.choice(rng.choice([_WORDS, _TEXTS]))
        return rng.choice([word, word, f"{old}.{word}"])
    return not old if type(old) is bool else rng.choice([*_NUMBERS, float(old)])


def enlarged(rng: Random, args: Any) -> Any:
    """A copy that is nearly as large as an op may be, so that a few of them outgrow a frame."""
    args = clone(args)
    filler = rng.choice(["ab cd ", "\x01", "😀é"]) * rng.choice([20_000, 42_000])
    spots = [value for path, value in places(args) if path and type(value) is dict]
    if texts := [key for key in ("content", "text", "value", "error") if key in args]:
        args[texts[0]] = filler
    elif spots:
        rng.choice(spots)[filler if rng.random() < 0.2 else rng.choice(_WORDS)] = filler
    return args


def garbled(rng: Random, data: bytes) -> bytes:
    """These bytes, with some flipped, cut, repeated or put in."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randint(0, len(data))
        end = start + rng.choice([0, 1, 1, 2, 8, 64])
        piece = data[start:end]
        flipped = bytes(byte ^ 1 << rng.randrange(7) for byte in piece)
        new = rng.choice([b"", piece * 2, flipped, flipped, rng.choice(_BYTES)])
        data = data[:start] + new + data[end:]
    return data


def encode(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def varied(rng: Random, value: Any) -> Any:
    """Either kind of change, for a caller that needs the result to be JSON."""
    if rng.random() < 0.3:
        try:
            return orjson.loads(orjson.dumps(orjson.loads(garbled(rng, encode(value)))))
        except (orjson.JSONDecodeError, orjson.JSONEncodeError):
            pass
    return mutated(rng, value)
