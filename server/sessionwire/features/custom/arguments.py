"""An op's arguments, checked against its function's annotations."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

import orjson

from sessionwire.kernel.access import Identity
from sessionwire.kernel.app_code import calling_app
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import Object
from sessionwire.settings import ConfigurationError

from .codecs import Codec, WrongValue, codec_for, is_from_pydantic, refuse_unknown_fields

_NAMED = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY


class Arguments:
    def __init__(self, op: str, function: Callable[..., object], state_type: type) -> None:
        self._op = op
        self._codecs: dict[str, Codec] = {}
        self._required: list[str] = []
        self._senders: list[str] = []
        self._description = inspect.getdoc(function)
        try:
            hints = get_type_hints(function, None, {state_type.__name__: state_type}, True)
        except NameError as error:
            raise ConfigurationError(f"The op {op} has an unknown annotation: {error}.") from None
        parameters = list(inspect.signature(function).parameters.values())
        if not (parameters and _takes_state(parameters[0], hints, state_type)):
            raise ConfigurationError(
                f"The op {op} must take a {state_type.__name__} first. A decorator on it needs "
                "functools.wraps."
            )
        for parameter in parameters[1:]:
            self._add(parameter, hints.get(parameter.name, parameter.empty))

    def _add(self, parameter: inspect.Parameter, annotation: Any) -> None:
        name = parameter.name
        what = f"The parameter {name} of the op {self._op}"
        if parameter.kind not in _NAMED:
            raise ConfigurationError(f"{what} must be an ordinary one, with no *, ** or /.")
        if annotation is parameter.empty:
            raise ConfigurationError(f"{what} needs an annotation. For any JSON, use typing.Any.")
        if is_from_pydantic(parameter.default) and not hasattr(parameter.default, "model_dump"):
            raise ConfigurationError(f"{what} needs its Field inside Annotated[...].")
        if annotation in (Identity, Identity | None):
            self._senders.append(name)
            return
        self._codecs[name] = codec_for(what, annotation)
        if parameter.default is parameter.empty:
            self._required.append(name)

    def decode(self, args: Object) -> Object:
        for name in args:
            if name not in self._codecs:
                known = ", ".join(self._codecs) or "nothing"
                raise self._invalid(f"unknown field {quote(name)}. It takes: {known}.")
        for name in self._required:
            if name not in args:
                raise self._invalid(f"{quote(name)} is missing.")
        values = {}
        with calling_app(f"Checking the arguments of the op {self._op} failed"):
            for name, value in args.items():
                try:
                    values[name] = self._codecs[name].decode(orjson.dumps(value))
                    refuse_unknown_fields(value, values[name])
                except WrongValue as wrong:
                    raise self._invalid(wrong.explain(name)) from None
        return values

    def with_sender(self, values: Object, sender: Identity | None) -> Object:
        return values | dict.fromkeys(self._senders, sender)

    def json_schema(self, ref_template: str) -> tuple[Object, Object]:
        properties: Object = {}
        definitions: Object = {}
        for name, codec in self._codecs.items():
            prefix = f"{self._op}.{name}."  # An app's class may have the name of one of ours.
            properties[name], named = codec.json_schema(ref_template.format(name=prefix + "{}"))
            definitions |= {prefix + key: schema for key, schema in named.items()}
        schema = {
            "type": "object",
            "title": self._op,
            "properties": properties,
            "required": self._required,
            "additionalProperties": False,
        }
        described = {"description": self._description} if self._description else {}
        return {**schema, **described}, definitions

    def _invalid(self, problem: str) -> SessionwireError:
        return SessionwireError("invalid", f"{self._op}: {problem}")


def _takes_state(parameter: inspect.Parameter, hints: Object, state_type: type) -> bool:
    is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    return is_positional and hints.get(parameter.name, Any) in (*state_type.__mro__, Any)
