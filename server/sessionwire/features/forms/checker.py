"""The JSON Schema validator, set up so that any subschema can be asked about any value."""

from collections.abc import Iterator, Sequence
from typing import Any

from jsonschema_rs import Draft202012Validator, RegexOptions, ValidationError

from sessionwire.protocol.errors import SessionwireError, quote

from .formats import FORMATS
from .patterns import DFA_BYTES, PATTERN_BYTES
from .subschemas import Subschema, pointer, refuse, refuse_pattern

_RULES = frozenset(
    {"$ref", "allOf", "if", "then", "else", "required", "dependentRequired", "dependentSchemas"}
)
_REST = "-rest"


class Checker:
    """One compiled document, which has each subschema as a property under its key."""

    def __init__(self, subschemas: Sequence[Subschema]) -> None:
        try:
            self._validator = Draft202012Validator(
                {"properties": dict(entry for sub in subschemas for entry in _entries(sub))},
                formats=FORMATS,
                validate_formats=True,
                pattern_options=RegexOptions(size_limit=PATTERN_BYTES, dfa_size_limit=DFA_BYTES),
                offline=True,
                mask="it",
            )
        except ValidationError as error:
            raise _explain(error, subschemas) from None

    def accepts(self, sub: Subschema, value: Any) -> bool:
        return self._validator.is_valid({sub.key: value})

    def errors(self, sub: Subschema, value: Any) -> list[ValidationError]:
        """The `instance_path` of each starts with the subschema's key."""
        return list(self._validator.iter_errors({sub.key: sub.view(value)}))

    def errors_without_rules(self, sub: Subschema, value: Any) -> list[ValidationError]:
        """For a subschema that is split. Those of its fields that are split are left out too."""
        return list(self._validator.iter_errors({sub.key + _REST: value}))


def _entries(sub: Subschema) -> Iterator[tuple[str, Any]]:
    if not sub.is_split:
        yield sub.key, sub.checks
        return
    rules = {keyword: value for keyword, value in sub.checks.items() if keyword in _RULES}
    rest = {keyword: value for keyword, value in sub.checks.items() if keyword not in _RULES}
    if split := {
        name: pointer(inner.key) for name, inner in sub.properties.items() if inner.is_split
    }:
        rules["properties"] = split
        rest["properties"] = rest["properties"] | dict.fromkeys(split, True)
    yield sub.key, rules | {"allOf": [pointer(sub.key + _REST), *rules.get("allOf", ())]}
    yield sub.key + _REST, rest


def _explain(error: ValidationError, subschemas: Sequence[Subschema]) -> SessionwireError:
    places = {sub.key: sub.where for sub in subschemas}
    key, *rest = [str(step) for step in error.instance_path[1:]] or [""]
    where = "/".join([places.get(key.removesuffix(_REST), "#"), *rest])
    if error.kind.as_dict().get("format") == "regex":
        return refuse_pattern(where)
    return refuse(where, f"is not valid JSON Schema 2020-12: {quote(error.message)}.")
