"""Checking a form's schema when it is registered, rather than when someone first starts it."""

from collections.abc import Mapping
from typing import Any

import orjson

from sessionwire.protocol.encoding import check_size, encode_value
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.settings import ConfigurationError, Settings

from .definitions import Model, RegisteredForm
from .dialects import upgraded
from .schema import Schema


def registered_form(
    form_type: str, source: Mapping[str, Any] | type, settings: Settings
) -> RegisteredForm:
    if not isinstance(source, Mapping) and not hasattr(source, "model_json_schema"):
        raise ConfigurationError(
            f"The form {quote(form_type)} needs a JSON Schema as a dict, or a Pydantic model."
        )
    try:
        schema, model = (dict(source), None) if isinstance(source, Mapping) else _read(source)
        encoded = bytes(encode_value("schema", schema, settings.max_depth))
        check_size("Its schema", len(encoded), settings.max_op_bytes)
        Schema(upgraded(orjson.loads(encoded)), "backend")
    except SessionwireError as error:
        raise ConfigurationError(f"The form {quote(form_type)}: {error.message}") from None
    return RegisteredForm(encoded, model)


def _read(source: Any) -> tuple[dict[str, Any], Model]:
    from .models.schema import form_schema
    from .models.validating import ModelValidator

    schema, aliases = form_schema(source)
    return schema, ModelValidator(source, list(schema.get("properties", ())), aliases)
