"""Checking a form's schema when it is registered, rather than when someone first starts it."""

from collections.abc import Mapping
from typing import Any

import orjson

from sessionwire.protocol.encoding import check_size, encode_value
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.settings import ConfigurationError, Settings

from .records import RegisteredForm
from .schema.compiler import Schema
from .schema.dialects import upgrade_draft
from .validation.models import Model


def registered_form(
    form_type: str, source: Mapping[str, Any] | type, settings: Settings
) -> RegisteredForm:
    if not isinstance(source, Mapping) and not hasattr(source, "model_json_schema"):
        raise ConfigurationError(
            f"The form {quote(form_type)} needs a JSON Schema as a dict, or a Pydantic model."
        )
    try:
        schema, model = (dict(source), None) if isinstance(source, Mapping) else _load(source)
        encoded = bytes(encode_value("schema", schema, settings.max_depth))
        check_size("Its schema", len(encoded), settings.max_op_bytes)
        Schema(upgrade_draft(orjson.loads(encoded)), "backend")
    except SessionwireError as error:
        raise ConfigurationError(f"The form {quote(form_type)}: {error.message}") from None
    return RegisteredForm(encoded, model)


def _load(source: Any) -> tuple[dict[str, Any], Model]:
    from .pydantic.schema import form_schema
    from .pydantic.validator import ModelValidator

    schema, aliases = form_schema(source)
    return schema, ModelValidator(source, list(schema.get("properties", ())), aliases)
