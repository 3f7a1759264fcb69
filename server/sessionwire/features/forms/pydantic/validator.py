"""Running a model on a form's data, and surviving whatever its validators do."""

from bisect import bisect_left
from traceback import format_tb
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sessionwire.logs import logger

from ..data.values import deep_copy
from ..validation.models import ModelError
from .messages import message_for
from .schema import Aliases

# The errors that a strict field gives for the JSON form of its type, such as a date as text.
_NOT_JSON = frozenset(
    {"date_type", "datetime_type", "time_type", "time_delta_type", "decimal_type", "uuid_type"}
    | {"tuple_type", "set_type", "frozen_set_type", "deque_type", "bytes_type", "is_instance_of"}
    | {"dataclass_exact_type", "model_type"}
)


class ModelValidator:
    def __init__(self, model: type[BaseModel], fields: list[str], aliases: Aliases) -> None:
        self._model, self._fields, self._aliases = model, fields, aliases
        self._logged: set[str] = set()

    def __call__(self, data: dict[str, Any]) -> list[ModelError]:
        try:
            return [self._converted(error) for error in self._errors(data)]
        except Exception as error:
            self._log(error)
        errors = [self._converted(error) for error in self._errors_before_crash(data)]
        return errors or [ModelError((), None, "", "standard", "crashed")]

    def _errors(self, data: dict[str, Any], strict: bool | None = None) -> list[ErrorDetails]:
        try:
            # A copy, since a validator may change its input.
            self._model.model_validate(deep_copy(data), strict=strict)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
            if strict is None and any(error["type"] in _NOT_JSON for error in errors):
                return self._errors(data, strict=False)
            return errors
        return []

    def _errors_before_crash(self, data: dict[str, Any]) -> list[ErrorDetails]:
        """A crash hides the error that caused it, so validate only the fields before the crash.

        The usual cause is `info.data["password"]` after the password failed its own validation.
        """
        keys = [key for key in self._fields if key in data]
        found: list[ErrorDetails] = []

        def crashes(count: int) -> bool:
            try:
                found[:] = self._errors({key: data[key] for key in keys[:count]})
            except Exception:
                return True
            return False

        bisect_left(range(len(keys)), True, key=crashes)
        return [error for error in found if error["loc"] and error["type"] != "missing"]

    def _converted(self, error: ErrorDetails) -> ModelError:
        kind, loc = error["type"], error["loc"]
        if kind == "union_tag_not_found":  # The tag is given as "'name' | 'alias'".
            loc = (*loc, error["ctx"]["discriminator"].split("|")[-1].strip(" '"))
        path = tuple((key, *sorted(self._aliases.get(str(key), ()))) for key in loc)
        if kind in ("missing", "union_tag_not_found"):
            return ModelError(path, None, *message_for(error), "missing")
        mismatch = kind.endswith(("_type", "_parsing", "literal_error", "enum", "_forbidden"))
        text, source = message_for(error)
        return ModelError(path, error["input"], text, source, "mismatch" if mismatch else "invalid")

    def _log(self, error: Exception) -> None:
        """Log each traceback once, as every keystroke repeats it. The message may hold a secret."""
        report = f"{''.join(format_tb(error.__traceback__))}{type(error).__name__}"
        if report not in self._logged:
            self._logged.add(report)
            logger.error("A validator of the form %s crashed:\n%s", self._model.__name__, report)
