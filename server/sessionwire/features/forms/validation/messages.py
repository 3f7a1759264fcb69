"""Error messages for the person who fills in the form. They never repeat the value."""

import re
from collections.abc import Iterable
from typing import Any

from jsonschema_rs import ValidationError

from ..schema.subschemas import Subschema

REQUIRED = "Fill in this field."
UNEXPECTED = "Leave this field out."
ONLY_ONE = "This fits more than one of the alternatives. Fill in only one."
MODEL_CRASHED = "Something went wrong while checking your answers. Look them over and try again."

TYPES = {
    "string": "Enter text.",
    "number": "Enter a number.",
    "integer": "Enter a whole number.",
    "boolean": "Choose yes or no.",
    "array": "Enter a list.",
    "object": "Fill in the parts of this field.",
    "null": "Leave this field empty.",
}
FORMATS = {
    "email": "Enter an email address.",
    "idn-email": "Enter an email address.",
    "date": "Enter a date.",
    "time": "Enter a time.",
    "date-time": "Enter a date and a time.",
    "duration": "Enter a duration.",
    "uri": "Enter a full web address.",
    "iri": "Enter a full web address.",
    "hostname": "Enter a host name.",
    "idn-hostname": "Enter a host name.",
    "ipv4": "Enter an IPv4 address.",
    "ipv6": "Enter an IPv6 address.",
    "uuid": "Enter a UUID.",
}
LIMITS = {
    "minLength": "Enter at least {limit} character{s}.",
    "maxLength": "Enter at most {limit} character{s}.",
    "minimum": "Enter {limit} or more.",
    "maximum": "Enter {limit} or less.",
    "exclusiveMinimum": "Enter more than {limit}.",
    "exclusiveMaximum": "Enter less than {limit}.",
    "multipleOf": "Enter a multiple of {limit}.",
    "minItems": "Add at least {limit} item{s}.",
    "maxItems": "Keep at most {limit} item{s}.",
    "additionalItems": "Keep at most {limit} item{s}.",
    "minContains": "Add at least {limit} item{s} of the kind asked for.",
    "maxContains": "Keep at most {limit} item{s} of that kind.",
    "minProperties": "Fill in at least {limit} field{s}.",
    "maxProperties": "Fill in at most {limit} field{s}.",
}
_TOO_MANY_DIGITS = "This number has too many digits. Enter at most 15."
CHOOSE = "Choose one of the options."
PATTERN = "Enter this in the expected format."
_FIXED = {
    "pattern": PATTERN,
    "enum": CHOOSE,
    "uniqueItems": "Remove the repeated items.",
    "contains": "Add an item of the kind asked for.",
    "unevaluatedItems": "Remove the extra items.",
    "falseSchema": UNEXPECTED,
}


def custom(parts: Iterable[Subschema]) -> str | None:
    """The first `x-message` of a field's subschemas."""
    return next(filter(None, (part.keywords.get("x-message") for part in parts)), None)


def generic(field: str) -> str:
    if field:
        return "Check this answer."
    return "Check your answers: something is missing, or they don't fit together."


def for_error(error: ValidationError, field: str) -> str:
    kind = error.kind
    keyword = kind.name
    if keyword in _FIXED:
        return _FIXED[keyword]
    if keyword in LIMITS:
        limit = str(kind.value).removesuffix(".0")
        return LIMITS[keyword].format(limit=limit, s="" if kind.value == 1 else "s")
    if keyword == "format":
        return FORMATS.get(kind.value, PATTERN)
    if keyword == "type":
        if {"integer", "number"}.intersection(kind.value) and _is_long_number(error.instance):
            return _TOO_MANY_DIGITS
        return TYPES[min(kind.value, key=list(TYPES).index)]
    if keyword == "const":
        return "Tick this box to continue." if kind.value is True else CHOOSE
    return generic(field)


def _is_long_number(value: Any) -> bool:
    """A page sends a long number as text, because JavaScript would round it."""
    return type(value) is str and bool(re.fullmatch(r"[+-]?[0-9]{16,}", value))
