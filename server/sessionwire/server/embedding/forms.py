"""Checking a form's schema when it is registered, rather than when someone first starts it."""

from collections.abc import Mapping
from typing import Any

import orjson

from sessionwire.client._codec import check_size, encode_value
from sessionwire.protocol.errors import SessionwireError, quote

from ..rules.forms import Schema
from ..rules.forms.dialects import upgraded
from ..settings import ConfigurationError, Settings


def registered_schema(
    form_type: str, source: Mapping[str, Any] | type, settings: Settings
) -> bytes:
    """The schema, encoded."""
    if isinstance(source, Mapping):
        schema = dict(source)
    elif hasattr(source, "model_json_schema"):
        schema = source.model_json_schema()
    else:
        raise ConfigurationError(
            f"The form {quote(form_type)} needs a JSON Schema as a dict, or a Pydantic model."
        )
    try:
        encoded = bytes(encode_value("schema", schema, settings.max_depth))
        check_size("Its schema", len(encoded), settings.max_op_bytes)
        Schema(upgraded(orjson.loads(encoded)), "backend")
    except SessionwireError as error:
        raise ConfigurationError(f"The form {quote(form_type)}: {error.message}") from None
    return encoded
