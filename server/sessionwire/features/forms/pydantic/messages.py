"""Pydantic's errors as messages for the person who fills in the form."""

import re
import sys
from dis import opmap
from typing import get_args

from pydantic_core import ErrorDetails
from pydantic_core.core_schema import ErrorType

from ..validation.messages import CHOOSE, FORMATS, LIMITS, PATTERN, REQUIRED, TYPES, UNEXPECTED
from ..validation.models import MessageSource

_MAX_LENGTH = 300
_BUILT_IN = frozenset(get_args(ErrorType))
_DATE_OR_TIME = re.compile(r"\d{4}-|\d\d:")


def _limit(keyword: str, name: str) -> str:
    """The message for a JSON Schema keyword, with Pydantic's name for the limit."""
    return LIMITS[keyword].replace("{limit}", f"{{{name}}}")


# By the start of the error's type; the first match counts. They show constraints, never values.
_MESSAGES = {
    "greater_than_equal": _limit("minimum", "ge"),
    "greater_than": _limit("exclusiveMinimum", "gt"),
    "less_than_equal": _limit("maximum", "le"),
    "less_than": _limit("exclusiveMaximum", "lt"),
    "multiple_of": _limit("multipleOf", "multiple_of"),
    "too_short": _limit("minItems", "min_length"),
    "too_long": _limit("maxItems", "max_length"),
    "string_too_short": _limit("minLength", "min_length"),
    "string_too_long": _limit("maxLength", "max_length"),
    "string_pattern": PATTERN,
    "string_type": TYPES["string"],
    "decimal_max_digits": "Enter at most {max_digits} digit{s}.",
    "decimal_max_places": "Enter at most {decimal_places} decimal place{s}.",
    "decimal_whole_digits": "Enter at most {whole_digits} digit{s} before the decimals.",
    "decimal": TYPES["number"],
    "float": TYPES["number"],
    "finite_number": TYPES["number"],
    "int": TYPES["integer"],
    "bool": TYPES["boolean"],
    "datetime_past": "Enter a time in the past.",
    "datetime_future": "Enter a time in the future.",
    "datetime": FORMATS["date-time"],
    "date_past": "Enter a date in the past.",
    "date_future": "Enter a date in the future.",
    "date": FORMATS["date"],
    "timezone_naive": "Enter a time without a time zone.",
    "timezone_aware": "Enter a time with its time zone.",
    "time_delta": FORMATS["duration"],
    "time_": FORMATS["time"],
    "url_too_long": _limit("maxLength", "max_length"),
    "url": FORMATS["uri"],
    "uuid": FORMATS["uuid"],
    "enum": CHOOSE,
    "literal": CHOOSE,
    "union_tag": CHOOSE,
    "missing": REQUIRED,
    "extra_forbidden": UNEXPECTED,
}
_TIME_LIMITS = {
    "ge": "Choose {ge} or later.",
    "gt": "Choose later than {gt}.",
    "le": "Choose {le} or earlier.",
    "lt": "Choose earlier than {lt}.",
}


def message_for(error: ErrorDetails) -> tuple[str, MessageSource]:
    """The text is empty if there is no message that a person would understand."""
    kind, context = error["type"], error.get("ctx", {})
    if isinstance(raised := context.get("error"), Exception):
        return _exception_message(raised)
    if kind not in _BUILT_IN:
        return _shortened(error["msg"]), "computed"
    if kind == "value_error":  # A PydanticCustomError, from the app or from Pydantic.
        if error["msg"].startswith("value is not a valid email address"):
            return FORMATS["email"], "standard"
        return _shortened(error["msg"]), "computed"
    if kind in ("too_short", "too_long") and type(error["input"]) is str:  # A SecretStr.
        kind = f"string_{kind}"
    sentence = next((text for start, text in _MESSAGES.items() if kind.startswith(start)), "")
    limits = {name: _as_text(value) for name, value in context.items() if f"{{{name}}}" in sentence}
    for name, limit in limits.items():
        if name in _TIME_LIMITS and _DATE_OR_TIME.match(limit):
            sentence = _TIME_LIMITS[name]
    try:
        return sentence.format(**limits, s="" if "1" in limits.values() else "s"), "standard"
    except KeyError:  # An error of the app's own that borrows one of Pydantic's types.
        return _shortened(error["msg"]), "computed"


def _as_text(limit: object) -> str:
    """Behind a validator, Pydantic gives a limit as its `repr`."""
    text = str(limit)
    if day := re.fullmatch(r"datetime\.date(?:time)?\((\d+), (\d+), (\d+).*", text):
        return "{}-{:0>2}-{:0>2}".format(*day.groups())
    return text.removeprefix("Decimal('").removesuffix("')").removesuffix(".0")


def _exception_message(error: Exception) -> tuple[str, MessageSource]:
    """Only an explicit `raise` outside the standard library has a message meant for people."""
    if not (trace := error.__traceback__):
        return "", "standard"
    while trace.tb_next:
        trace = trace.tb_next
    code, module = trace.tb_frame.f_code, trace.tb_frame.f_globals.get("__name__", "")
    is_raised = code.co_code[trace.tb_lasti] == opmap["RAISE_VARARGS"]
    if not is_raised or module.partition(".")[0] in sys.stdlib_module_names:
        return "", "standard"
    return _shortened(str(error)), "literal" if str(error) in code.co_consts else "computed"


def _shortened(text: str) -> str:
    line = text.strip().partition("\n")[0].encode(errors="replace").decode()
    return line if len(line) <= _MAX_LENGTH else f"{line[: _MAX_LENGTH - 1]}…"
