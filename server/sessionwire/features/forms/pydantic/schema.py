"""A model's JSON Schema for a form: with real defaults, and no rule stricter than the model's."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date, time
from enum import Enum
from math import isfinite
from types import FunctionType
from typing import Any

from pydantic import AliasChoices, BaseModel, PydanticUserError, RootModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, NoDefault
from pydantic.types import Secret, SecretBytes, SecretStr

from sessionwire.protocol.errors import SessionwireError, quote

from ..schema.compiler import Schema

Aliases = dict[str, set[str]]
"""The other keys that each field name may have in the data, across all nested models."""

# Pydantic's character classes cover all of Unicode, and JSON Schema's only ASCII.
_CLASS = re.compile(r"\\[wWdDsSbB]")
_CONTAINERS = (list, tuple, set, frozenset, dict, BaseModel)


def form_schema(model: type[BaseModel]) -> tuple[dict[str, Any], Aliases]:
    aliases: Aliases = defaultdict(set)

    class Generator(_Generator):
        found_aliases = aliases

    try:
        return model.model_json_schema(schema_generator=Generator), dict(aliases)
    except PydanticUserError as error:
        raise SessionwireError("invalid", error.message) from None


class _Generator(GenerateJsonSchema):
    found_aliases: Aliases
    _has_pre_validator = False  # Whether a validator runs before the text's constraints.

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        return self._wrapped(super().function_before_schema, schema)

    def function_wrap_schema(self, schema: Any) -> JsonSchemaValue:
        return self._wrapped(super().function_wrap_schema, schema)

    def _wrapped(self, generate: Callable[[Any], JsonSchemaValue], schema: Any) -> JsonSchemaValue:
        outer, self._has_pre_validator = self._has_pre_validator, True
        try:
            return generate(schema)
        finally:
            self._has_pre_validator = outer

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        text = super().str_schema(schema)
        is_stripped = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if self._has_pre_validator or is_stripped:
            return _without(text, "pattern", "maxLength")
        if "pattern" in schema and not _is_portable(schema["pattern"]):
            return _without(text, "pattern")
        return text

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        branches = super().decimal_schema(schema)["anyOf"]
        return {"anyOf": [_without(branch, "pattern") for branch in branches]}

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        is_local = schema.get("tz_constraint") == "naive"
        return super().datetime_schema(schema) | ({"x-local": True} if is_local else {})

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return _without(super().timedelta_schema(schema), "format")  # Pydantic takes "01:30:00".

    def uuid_schema(self, schema: Any) -> JsonSchemaValue:
        return _without(super().uuid_schema(schema), "format")  # Pydantic needs no hyphens.

    def model_fields_schema(self, schema: Any) -> JsonSchemaValue:
        for name, field in schema["fields"].items():
            if not (alias := field.get("validation_alias")):
                continue
            paths = [[alias]] if type(alias) is str else alias
            paths = paths if type(paths[0]) is list else [paths]
            keys = [path[0] for path in paths if len(path) == 1]
            if not keys and not self._config.validate_by_name:
                problem = f"The field {quote(name)} has an AliasPath, which a form can't fill in."
                raise SessionwireError("invalid", f"{problem} Set validate_by_name on its model.")
            self.found_aliases[name].update(keys)
            for path in paths:
                self.found_aliases[path[0]].update([name, *keys])
        return super().model_fields_schema(schema)

    def get_default_value(self, schema: Any) -> Any:
        default = schema.get("default", NoDefault)
        if "default_factory" in schema and not schema.get("default_factory_takes_data"):
            default = _constant_result(schema["default_factory"])
        return _as_input(default) if all(map(_can_be_shown, _leaves(default))) else NoDefault


def _without(schema: JsonSchemaValue, *keywords: str) -> JsonSchemaValue:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}


def _is_portable(pattern: str | re.Pattern[str]) -> bool:
    if not isinstance(pattern, str):
        return pattern.flags == re.UNICODE and _is_portable(pattern.pattern)
    try:
        Schema({"properties": {"text": {"pattern": pattern}}}, "backend")
    except SessionwireError:
        return False
    return not _CLASS.search(pattern)


def _constant_result(factory: Callable[[], Any]) -> Any:
    """A new id or today's date must not be frozen in the schema, so the model fills those in."""
    try:
        value, again = factory(), factory()
    except Exception:  # The factory may work only during a request.
        return NoDefault
    code = factory.__code__ if isinstance(factory, FunctionType) else None
    is_literal = code and not (code.co_names or code.co_freevars)
    if value != again or any(isinstance(leaf, date | time) for leaf in _leaves(value)):
        return NoDefault
    return value if is_literal or isinstance(value, (*_CONTAINERS, bool, Enum)) else NoDefault


def _as_input(value: Any) -> Any:
    """A default under its validation aliases. Pydantic would use the serialization aliases."""
    if isinstance(value, RootModel):
        return _as_input(value.root)
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {_key(name, fields[name]): _as_input(item) for name, item in value if name in fields}
    if type(value) is dict:
        return {key: _as_input(item) for key, item in value.items()}
    return [_as_input(row) for row in value] if type(value) in (list, tuple) else value


def _key(name: str, field: FieldInfo) -> str:
    alias = field.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return next((choice for choice in choices if isinstance(choice, str)), name)


def _can_be_shown(leaf: Any) -> bool:
    """Pydantic writes a secret as asterisks, which would be submitted in its place."""
    is_secret = isinstance(leaf, Secret | SecretStr | SecretBytes)
    return not is_secret and (type(leaf) is not float or isfinite(leaf))


def _leaves(value: Any) -> Iterator[Any]:
    if not isinstance(value, _CONTAINERS):
        yield value
        return
    for item in dict(value).values() if isinstance(value, dict | BaseModel) else value:
        yield from _leaves(item)
