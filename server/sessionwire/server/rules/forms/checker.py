"""The JSON Schema validator, set up so that any subschema can be asked about any value."""

from collections.abc import Sequence
from typing import Any

from jsonschema_rs import Draft202012Validator, RegexOptions, ValidationError

from sessionwire.protocol.errors import SessionwireError, quote

from .formats import FORMATS
from .patterns import DFA_BYTES, PATTERN_BYTES
from .subschemas import Subschema, refuse, refuse_pattern


class Checker:
    """One compiled document, which has each subschema as a property under its key."""

    def __init__(self, subschemas: Sequence[Subschema]) -> None:
        try:
            self._validator = Draft202012Validator(
                {"properties": {sub.key: sub.checks for sub in subschemas}},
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
        return list(self._validator.iter_errors({sub.key: value}))


def _explain(error: ValidationError, subschemas: Sequence[Subschema]) -> SessionwireError:
    places = {sub.key: sub.where for sub in subschemas}
    key, *rest = [str(step) for step in error.instance_path[1:]] or [""]
    where = "/".join([places.get(key, "#"), *rest])
    if error.kind.as_dict().get("format") == "regex":
        return refuse_pattern(where)
    return refuse(where, f"is not valid JSON Schema 2020-12: {quote(error.message)}.")
