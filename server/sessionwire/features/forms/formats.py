"""The formats that take more than their standards do, because people rightly type more."""

import re
from collections.abc import Callable

from jsonschema_rs import Draft202012Validator

_TIME = re.compile(r"(.*[Tt ])?(\d\d:\d\d)(:\d\d(?:\.\d+)?)?([Zz]|[+-]\d\d:\d\d)?", re.ASCII)
_SCHEME_AND_HOST = re.compile(r"(?:[^:/?#]+:)?(?://[^/?#]*)?")
_UNESCAPED_BY_BROWSERS = str.maketrans(dict.fromkeys("[]{}|^`", "_"))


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


def _either(name: str, wider: str, tidied: Callable[[str], str]) -> Callable[[str], bool]:
    strict, lenient = (
        Draft202012Validator({"format": each}, validate_formats=True).is_valid
        for each in (name, wider)
    )
    return lambda text: strict(text) or lenient(tidied(text))


FORMATS = {
    name: _either(name, wider, tidied)
    for names, wider, tidied in [
        (["date-time"], "date-time", _full_time),
        (["time"], "time", _full_time),
        (["uri", "iri"], "iri", _escaped),
        (["uri-reference", "iri-reference"], "iri-reference", _escaped),
        (["email", "idn-email"], "idn-email", str.lower),
        (["hostname", "idn-hostname"], "idn-hostname", str.lower),
    ]
    for name in names
}
