"""Estimating a regular expression's memory and time before the validator compiles it.

The regex engine unrolls each counted repeat. Memory grows with the unrolled size. Time grows with
the length of the text, times the number of positions in the pattern that can be active at once.
"""

import re
from functools import reduce
from math import inf
from typing import NamedTuple

from jsonschema_rs import Draft202012Validator, RegexOptions, ValidationError

from sessionwire.settings import KIB, MIB

PATTERN_BYTES = 10 * MIB
DFA_BYTES = 16 * KIB
"""The cache that a pattern may fill while matching. Ordinary patterns need far less."""

# Measured on jsonschema-rs 0.68. Compiling takes about 4 ms for each MB.
_BASE_BYTES = 3 * DFA_BYTES
_ASCII_BYTES = 200
_ANY_CHARACTER_BYTES = 2800
_PROPERTY_BYTES = 48 * KIB
_CASE_FOLDING_BYTES = 3 * MIB
_STATE_BYTES = 24

_MAX_DEPTH = 250  # The engine's own limit.
_HUGE = 1e12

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


class PatternCost(NamedTuple):
    memory: float
    width: float
    """How many steps one character of the text can take."""
    reach: float
    """How many characters of the text the pattern can read."""

    def steps(self, text: str) -> float:
        return self.width * min(len(text) + 1, self.reach) * (1 if text.isascii() else 3)


class _Node(NamedTuple):
    memory: float = 0
    size: float = 0
    width: float = 0
    """How much of `size` can be active at once, in a match from one position in the text."""
    shortest: float = 0
    longest: float = 0
    is_anchored: bool = False


def parsing_cost(source: str) -> int:
    """Parse time, as the bytes that take as long to compile. The engine has no limit on it."""
    properties = len(_PROPERTY.findall(source))
    cost = len(source) * (600 + 2 * source.count("\\")) + properties * _PROPERTY_BYTES
    if "i" in _flags(source):
        wide = properties + len(_WIDE_RANGE.findall(source)) + len(_COMPLEMENT.findall(source))
        cost += wide * _CASE_FOLDING_BYTES
    return cost


def pattern_cost(source: str) -> PatternCost | None:
    """None if the engine refuses the pattern. The validator reports errors in cheap patterns."""
    whole = _parse(source)
    memory, width, reach = whole.memory, whole.size, inf
    if whole.is_anchored and "m" not in _flags(source):
        width, reach = whole.width, whole.longest + 1
    if "i" in _flags(source):
        memory += whole.size * 3 * _ASCII_BYTES  # Some letters have cases outside ASCII.
    # Some patterns compile far smaller than estimated, such as one class repeated from ^ to $.
    for limit in (16 * KIB, 256 * KIB):
        if memory > 4 * limit and _compiles_within(source, limit):
            memory, width = 2 * limit, min(width, limit / _STATE_BYTES)
    if memory >= _HUGE:
        if not _compiles_within(source, PATTERN_BYTES):
            return None
        memory, width = 2 * PATTERN_BYTES, min(width, PATTERN_BYTES / _STATE_BYTES)
    # Each state has room for the bounds of every group.
    groups = source.count("(") - source.count("(?:")
    memory += groups * (memory / 8 + min(whole.size, memory / _STATE_BYTES) * 32)
    return PatternCost(_BASE_BYTES + memory, width + 1, reach)


def _flags(source: str) -> str:
    return "".join(_FLAGS.findall(source))


def _compiles_within(source: str, limit: int) -> bool:
    try:
        Draft202012Validator({"pattern": source}, pattern_options=RegexOptions(size_limit=limit))
    except ValidationError:
        return False
    return True


def _parse(source: str) -> _Node:
    """Rare or invalid syntax counts as huge. The caller then asks the engine for the real size."""
    unknown = _Node(_HUGE, _HUGE)
    if source.startswith("(?x)"):
        source = _LAYOUT.sub(r"\1", source[4:])
        if "#" in source.replace(r"\#", ""):  # A "#" in a class may start a comment.
            return unknown
    if _VERBOSE_FLAG.search(source):
        return unknown
    groups: list[list[list[_Node]]] = [[[]]]  # The branches of each open group.
    for token in _TOKEN.finditer(source):
        branch = groups[-1][-1]
        if token["open"]:
            groups.append([[]])
            if len(groups) > _MAX_DEPTH:
                return unknown
        elif token[0] == ")" and len(groups) > 1:
            group = _alternation(groups.pop())
            groups[-1][-1].append(group)
        elif token[0] == "|":
            groups[-1].append([])
        elif token["times"] and branch:
            branch.append(_repetition(branch.pop(), *_bounds(token)))
        elif token["atom"]:
            branch.append(_atom(token[0]))
        elif not token["flags"]:
            return unknown
    return _alternation(groups[0])


def _atom(text: str) -> _Node:
    if text in ("^", "$", r"\A", r"\z"):
        return _Node(_ASCII_BYTES, 1, 1, is_anchored=text in ("^", r"\A"))
    if text in (r"\b", r"\B", r"\<", r"\>"):
        return _Node(_ASCII_BYTES, 4, 4)
    memory: float = _ASCII_BYTES * (1 + len(text) // 16 + 4 * len(_NOT_ASCII.findall(text)))
    if properties := len(_PROPERTY.findall(text)):
        memory += (1 + min(properties, 3) / 2) * _PROPERTY_BYTES
    elif _ANY_CHARACTER.search(text) or _WIDE_RANGE.search(text):
        memory += _ANY_CHARACTER_BYTES
    size = 1 + len(text) // 32
    return _Node(memory, size, size, 1, 1)


def _bounds(token: re.Match[str]) -> tuple[float, float]:
    if token["min"] is None:
        return {"*": (0, inf), "+": (1, inf), "?": (0, 1)}[token[0][0]]
    least = min(float(token["min"]), _HUGE)
    if token["max"] is None:
        return least, least
    return least, min(float(token["max"]), _HUGE) if token["max"] else inf


def _repetition(part: _Node, least: float, most: float) -> _Node:
    copies = max(least if most == inf else most, 1)
    size = min(copies * part.size + min(max(most - least, 0), copies), _HUGE)
    # Copies of a fixed length match one after another. Other copies can all be active at once.
    width = part.width + 1 if 0 < part.shortest == part.longest else size
    return _Node(
        min(copies * (part.memory + _ASCII_BYTES / 2), _HUGE),
        size,
        width,
        min(part.shortest * least, _HUGE),
        part.longest * most if part.longest and most else 0,
        part.is_anchored and least > 0,
    )


def _sequence(first: _Node, second: _Node) -> _Node:
    entries = 1 + first.longest - first.shortest
    return _Node(
        first.memory + second.memory,
        first.size + second.size,
        first.width + min(second.size, entries * second.width),
        first.shortest + second.shortest,
        first.longest + second.longest,
        first.is_anchored,
    )


def _alternation(branches: list[list[_Node]]) -> _Node:
    parts = [reduce(_sequence, branch or [_Node()]) for branch in branches]
    return _Node(
        sum(part.memory + _ASCII_BYTES for part in parts),
        sum(part.size + 1 for part in parts),
        sum(part.width + 1 for part in parts),
        min(part.shortest for part in parts),
        max(part.longest for part in parts),
        all(part.is_anchored for part in parts),
    )
