"""The jsonschema-rs validator, set up to test any value against any one subschema."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from jsonschema_rs import Draft202012Validator, RegexOptions, ValidationError

from sessionwire.protocol.errors import SessionwireError, quote

from .patterns import DFA_BYTES, PATTERN_BYTES
from .subschemas import Subschema, pattern_error, pointer, schema_error, under_keywords

_RULES = frozenset(
    {"$ref", "allOf", "if", "then", "else", "required", "dependentRequired", "dependentSchemas"}
)
_REST = "-rest"  # Added to a split subschema's key, for the part that has no rules.
_FEW_PARTS = 4

_TIME = re.compile(r"(.*[Tt ])?(\d\d:\d\d)(:\d\d(?:\.\d+)?)?([Zz]|[+-]\d\d:\d\d)?", re.ASCII)
_SCHEME_AND_HOST = re.compile(r"(?:[^:/?#]+:)?(?://[^/?#]*)?")
_UNESCAPED_BY_BROWSERS = str.maketrans(dict.fromkeys("[]{}|^`", "_"))


class Validator:
    """One compiled document, which has each subschema as a property under its key."""

    def __init__(self, subschemas: Sequence[Subschema]) -> None:
        try:
            self._document = Draft202012Validator(
                {"properties": dict(entry for sub in subschemas for entry in _entries(sub))},
                formats=_FORMATS,
                validate_formats=True,
                pattern_options=RegexOptions(size_limit=PATTERN_BYTES, dfa_size_limit=DFA_BYTES),
                offline=True,
                mask="it",
            )
        except ValidationError as error:
            raise _compile_error(error, subschemas) from None

    def is_valid(self, sub: Subschema, value: Any) -> bool:
        return self._document.is_valid({sub.key: value})

    def errors(self, sub: Subschema, value: Any) -> list[ValidationError]:
        """Each error's `instance_path` starts with the subschema's key."""
        return list(self._document.iter_errors({sub.key: sub.relevant_part(value)}))

    def errors_without_rules(self, sub: Subschema, value: Any) -> list[ValidationError]:
        """The errors of a split subschema, leaving out its rules and its split fields."""
        return list(self._document.iter_errors({sub.key + _REST: value}))

    def subschemas_for(self, parts: Sequence[Subschema], key: str | int) -> list[Subschema]:
        """The subschemas for one key or row, given those of the object or list."""
        found: list[Subschema] = []
        for part in parts:
            if isinstance(key, int):
                own = part.lists.get("prefixItems", [])[key : key + 1]
                rest = part.single.get("items")
            else:
                own = [part.properties[key]] if key in part.properties else []
                own += [sub for name, sub in part.patterns if self.is_valid(name, key)]
                rest = part.single.get("additionalProperties")
            found += own or ([rest] if rest else [])
        fallback = "unevaluatedItems" if isinstance(key, int) else "unevaluatedProperties"
        return found or under_keywords(parts, fallback)

    def field_lookup(self, parts: Sequence[Subschema]) -> Callable[[str], list[Subschema]]:
        """`subschemas_for` with an index by key, for objects that have many subschemas."""
        if len(parts) <= _FEW_PARTS:
            return partial(self.subschemas_for, parts)
        by_name: defaultdict[str, list[int]] = defaultdict(list)
        for number, part in enumerate(parts):
            for name in part.properties:
                by_name[name].append(number)
        open_parts = [number for number, part in enumerate(parts) if part.is_open]
        return lambda key: self.subschemas_for(
            [parts[number] for number in sorted({*by_name.get(key, ()), *open_parts})], key
        )


def _entries(sub: Subschema) -> Iterator[tuple[str, Any]]:
    if not sub.is_split:
        yield sub.key, sub.rewritten
        return
    rules = {keyword: value for keyword, value in sub.rewritten.items() if keyword in _RULES}
    rest = {keyword: value for keyword, value in sub.rewritten.items() if keyword not in _RULES}
    if split := {
        name: pointer(inner.key) for name, inner in sub.properties.items() if inner.is_split
    }:
        rules["properties"] = split
        rest["properties"] = rest["properties"] | dict.fromkeys(split, True)
    yield sub.key, rules | {"allOf": [pointer(sub.key + _REST), *rules.get("allOf", ())]}
    yield sub.key + _REST, rest


def _compile_error(error: ValidationError, subschemas: Sequence[Subschema]) -> SessionwireError:
    places = {sub.key: sub.where for sub in subschemas}
    key, *rest = [str(step) for step in error.instance_path[1:]] or [""]
    where = "/".join([places.get(key.removesuffix(_REST), "#"), *rest])
    if error.kind.as_dict().get("format") == "regex":
        return pattern_error(where)
    return schema_error(where, f"is not valid JSON Schema 2020-12: {quote(error.message)}.")


def _full_time(text: str) -> str:
    """HTML inputs give no zone, and perhaps no seconds."""
    if not (parts := _TIME.fullmatch(text)):
        return text
    date, minutes, seconds, zone = parts.groups("")
    return f"{date.replace(' ', 'T')}{minutes}{seconds or ':00'}{zone or 'Z'}"


def _escaped(text: str) -> str:
    """An address bar shows `?tags[]=a|b` as it is."""
    start = match.end() if (match := _SCHEME_AND_HOST.match(text)) else 0
    return text[:start] + text[start:].translate(_UNESCAPED_BY_BROWSERS)


def _lenient(name: str, wider: str, normalize: Callable[[str], str]) -> Callable[[str], bool]:
    strict, lenient = (
        Draft202012Validator({"format": each}, validate_formats=True).is_valid
        for each in (name, wider)
    )
    return lambda text: strict(text) or lenient(normalize(text))


# These formats accept more than their standards do, because people rightly type more.
_FORMATS = {
    name: _lenient(name, wider, normalize)
    for names, wider, normalize in [
        (["date-time"], "date-time", _full_time),
        (["time"], "time", _full_time),
        (["uri", "iri"], "iri", _escaped),
        (["uri-reference", "iri-reference"], "iri-reference", _escaped),
        (["email", "idn-email"], "idn-email", str.lower),
        (["hostname", "idn-hostname"], "idn-hostname", str.lower),
    ]
    for name in names
}
