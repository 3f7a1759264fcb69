"""What a regular expression costs, worked out before the validator compiles it.

The engine unrolls each counted repeat. Its memory grows with the unrolled size, and its time with
the length of the text times the number of places in the pattern that can be active at once.
"""

import re
from functools import reduce
from math import inf
from typing import NamedTuple

from jsonschema_rs import Draft202012Validator, RegexOptions, ValidationError

from sessionwire.settings import KIB, MIB

PATTERN_BYTES = 10 * MIB
DFA_BYTES = 16 * KIB
"""The cache that a pattern may fill as it runs. Ordinary ones need far less."""

# Measured on jsonschema-rs 0.68. Compiling takes about 4 ms for each MB.
_BASE_BYTES = 3 * DFA_BYTES
_ASCII_BYTES = 200
_ANY_CHARACTER_BYTES = 2800
_PROPERTY_BYTES = 48 * KIB
_CASE_FOLDING_BYTES = 3 * MIB
_STATE_BYTES = 24

_MAX_DEPTH = 250  # The engine's own limit.
_MANY = 1e12

_TOKEN = re.compile(
    r"""
      (?P<open>  \( (?: \? (?: P?<\w+> | [a-zA-Z-]*: ) )? (?!\?) )
    | (?P<flags> \(\? [a-zA-Z-]* \) )
    | (?P<times> (?: [*+?] | \{ \s* (?P<min>\d+) \s* (?: , \s* (?P<max>\d*) \s* )? \} ) \?? )
    | (?P<atom>
          \[ (?: \\. | [^\\\]] )* \]
        | \\ (?: [pPxu]\{[^}]*\} | [pPc][a-zA-Z] | x[0-9a-fA-F]{2} )
        | \\u (?![dD][89abAB]) [0-9a-fA-F]{4}
        | \\ (?: [dDwWsStnrfvAz] | [bB](?!\{) | [^\w<>] | _ )
        | [^\\\[({*+?]
      )
    | .
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_FLAGS = re.compile(r"\(\?([a-zA-Z]+)")
_VERBOSE_FLAG = re.compile(r"\(\?[a-zA-Z-]*x")
_LAYOUT = re.compile(r"(\\.|\[(?:\\.|[^\\\]])*\])|[^\S\x1c-\x1f]|#[^\n]*", re.DOTALL)
_PROPERTY = re.compile(r"\\[pP]")
_WIDE_RANGE = re.compile(r"-(?:\\[xuU]|[^\0-\x7f])")
_COMPLEMENT = re.compile(r"\\[SDW]|\[\^\]")
_ANY_CHARACTER = re.compile(r"^\.|^\[\^|\\[sSDW]")
_NOT_ASCII = re.compile(r"\\[xuU]|[^\0-\x7f]")


class Pattern(NamedTuple):
    memory: float
    width: float
    """How many steps one character of the text can take."""
    reach: float
    """How many characters of the text it can read."""

    def steps(self, text: str) -> float:
        return self.width * min(len(text) + 1, self.reach) * (1 if text.isascii() else 3)


class _Part(NamedTuple):
    memory: float = 0
    size: float = 0
    width: float = 0
    """How much of its size can be active at once, if it is entered at one place in the text."""
    shortest: float = 0
    longest: float = 0
    is_anchored: bool = False


def parsing_cost(source: str) -> int:
    """In the bytes that take as long to compile. No limit of the engine's covers this."""
    properties = len(_PROPERTY.findall(source))
    cost = len(source) * (600 + 2 * source.count("\\")) + properties * _PROPERTY_BYTES
    if "i" in _flags(source):
        wide = properties + len(_WIDE_RANGE.findall(source)) + len(_COMPLEMENT.findall(source))
        cost += wide * _CASE_FOLDING_BYTES
    return cost


def measure(source: str) -> Pattern | None:
    """None if the engine won't take it. Faults that cost nothing are left for it to report."""
    whole = _parse(source)
    memory, width, reach = whole.memory, whole.size, inf
    if whole.is_anchored and "m" not in _flags(source):
        width, reach = whole.width, whole.longest + 1
    if "i" in _flags(source):
        memory += whole.size * 3 * _ASCII_BYTES  # Some letters have cases outside ASCII.
    # The engine does some patterns far more cheaply, such as one class repeated from ^ to $.
    for limit in (16 * KIB, 256 * KIB):
        if memory > 4 * limit and _fits(source, limit):
            memory, width = 2 * limit, min(width, limit / _STATE_BYTES)
    if memory >= _MANY:
        if not _fits(source, PATTERN_BYTES):
            return None
        memory, width = 2 * PATTERN_BYTES, min(width, PATTERN_BYTES / _STATE_BYTES)
    # Each state has room for the bounds of every group.
    groups = source.count("(") - source.count("(?:")
    memory += groups * (memory / 8 + min(whole.size, memory / _STATE_BYTES) * 32)
    return Pattern(_BASE_BYTES + memory, width + 1, reach)


def _flags(source: str) -> str:
    return "".join(_FLAGS.findall(source))


def _fits(source: str, limit: int) -> bool:
    try:
        Draft202012Validator({"pattern": source}, pattern_options=RegexOptions(size_limit=limit))
    except ValidationError:
        return False
    return True


def _parse(source: str) -> _Part:
    """Rare or faulty syntax counts as huge, until the engine shows that it is small."""
    unknown = _Part(_MANY, _MANY)
    if source.startswith("(?x)"):
        source = _LAYOUT.sub(r"\1", source[4:])
        if "#" in source.replace(r"\#", ""):  # In a class, it may start a comment.
            return unknown
    if _VERBOSE_FLAG.search(source):
        return unknown
    groups: list[list[list[_Part]]] = [[[]]]  # The branches of each open group.
    for token in _TOKEN.finditer(source):
        branch = groups[-1][-1]
        if token["open"]:
            groups.append([[]])
            if len(groups) > _MAX_DEPTH:
                return unknown
        elif token[0] == ")" and len(groups) > 1:
            group = _either(groups.pop())
            groups[-1][-1].append(group)
        elif token[0] == "|":
            groups[-1].append([])
        elif token["times"] and branch:
            branch.append(_repeated(branch.pop(), *_bounds(token)))
        elif token["atom"]:
            branch.append(_atom(token[0]))
        elif not token["flags"]:
            return unknown
    return _either(groups[0])


def _atom(text: str) -> _Part:
    if text in ("^", "$", r"\A", r"\z"):
        return _Part(_ASCII_BYTES, 1, 1, is_anchored=text in ("^", r"\A"))
    if text in (r"\b", r"\B", r"\<", r"\>"):
        return _Part(_ASCII_BYTES, 4, 4)
    memory: float = _ASCII_BYTES * (1 + len(text) // 16 + 4 * len(_NOT_ASCII.findall(text)))
    if properties := len(_PROPERTY.findall(text)):
        memory += (1 + min(properties, 3) / 2) * _PROPERTY_BYTES
    elif _ANY_CHARACTER.search(text) or _WIDE_RANGE.search(text):
        memory += _ANY_CHARACTER_BYTES
    size = 1 + len(text) // 32
    return _Part(memory, size, size, 1, 1)


def _bounds(token: re.Match[str]) -> tuple[float, float]:
    if token["min"] is None:
        return {"*": (0, inf), "+": (1, inf), "?": (0, 1)}[token[0][0]]
    least = min(float(token["min"]), _MANY)
    if token["max"] is None:
        return least, least
    return least, min(float(token["max"]), _MANY) if token["max"] else inf


def _repeated(part: _Part, least: float, most: float) -> _Part:
    copies = max(least if most == inf else most, 1)
    size = min(copies * part.size + min(max(most - least, 0), copies), _MANY)
    # Copies of a fixed length take turns. Any others can all be active at once.
    width = part.width + 1 if 0 < part.shortest == part.longest else size
    return _Part(
        min(copies * (part.memory + _ASCII_BYTES / 2), _MANY),
        size,
        width,
        min(part.shortest * least, _MANY),
        part.longest * most if part.longest and most else 0,
        part.is_anchored and least > 0,
    )


def _followed(first: _Part, second: _Part) -> _Part:
    entries = 1 + first.longest - first.shortest
    return _Part(
        first.memory + second.memory,
        first.size + second.size,
        first.width + min(second.size, entries * second.width),
        first.shortest + second.shortest,
        first.longest + second.longest,
        first.is_anchored,
    )


def _either(branches: list[list[_Part]]) -> _Part:
    parts = [reduce(_followed, branch or [_Part()]) for branch in branches]
    return _Part(
        sum(part.memory + _ASCII_BYTES for part in parts),
        sum(part.size + 1 for part in parts),
        sum(part.width + 1 for part in parts),
        min(part.shortest for part in parts),
        max(part.longest for part in parts),
        all(part.is_anchored for part in parts),
    )
