"""Running a model on a form's data, whatever its validators do."""

import logging
from bisect import bisect_left
from traceback import format_tb
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..definitions import Fault
from .schema import Aliases
from .wording import word

logger = logging.getLogger("sessionwire")

# What a strict field says of the text or the list that stands for its type in JSON.
_NOT_JSON = frozenset(
    {"date_type", "datetime_type", "time_type", "time_delta_type", "decimal_type", "uuid_type"}
    | {"tuple_type", "set_type", "frozen_set_type", "deque_type", "bytes_type", "is_instance_of"}
    | {"dataclass_exact_type", "model_type"}
)


class ModelValidator:
    def __init__(self, model: type[BaseModel], fields: list[str], aliases: Aliases) -> None:
        self._model, self._fields, self._aliases = model, fields, aliases
        self._logged: set[str] = set()

    def __call__(self, data: dict[str, Any]) -> list[Fault]:
        try:
            return [self._fault(error) for error in self._errors(data)]
        except Exception as error:
            self._log(error)
        faults = [self._fault(error) for error in self._errors_before_crash(data)]
        return faults or [Fault((), None, "", "standard", "crashed")]

    def _errors(self, data: dict[str, Any], strict: bool | None = None) -> list[ErrorDetails]:
        try:
            # A copy, since a validator may change its input.
            self._model.model_validate(orjson.loads(orjson.dumps(data)), strict=strict)
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
            if strict is None and any(error["type"] in _NOT_JSON for error in errors):
                return self._errors(data, strict=False)
            return errors
        return []

    def _errors_before_crash(self, data: dict[str, Any]) -> list[ErrorDetails]:
        """A crash loses all errors, and its usual cause is one of them: `info.data["password"]`."""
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

    def _fault(self, error: ErrorDetails) -> Fault:
        kind, loc = error["type"], error["loc"]
        if kind == "union_tag_not_found":  # The tag is given as "'name' | 'alias'".
            loc = (*loc, error["ctx"]["discriminator"].split("|")[-1].strip(" '"))
        place = tuple((key, *sorted(self._aliases.get(str(key), ()))) for key in loc)
        if kind in ("missing", "union_tag_not_found"):
            return Fault(place, None, *word(error), "missing")
        is_misfit = kind.endswith(("_type", "_parsing", "literal_error", "enum", "_forbidden"))
        return Fault(place, error["input"], *word(error), "misfit" if is_misfit else "invalid")

    def _log(self, error: Exception) -> None:
        """Once for each place, as every keystroke repeats it. Its message may quote a secret."""
        report = f"{''.join(format_tb(error.__traceback__))}{type(error).__name__}"
        if report not in self._logged:
            self._logged.add(report)
            logger.error("A validator of the form %s crashed:\n%s", self._model.__name__, report)
