"""Between JSON and an app's types. Pydantic handles its own types, and msgspec all others."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache
from typing import Any, Protocol, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
import orjson

from sessionwire.kernel.access import Identity
from sessionwire.protocol.errors import quote
from sessionwire.protocol.ops import Object
from sessionwire.settings import ConfigurationError

_ENCODING = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_NON_STR_KEYS


class WrongValue(ValueError):
    """`path` leads into the value, as in `.items[2]`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self._path, self._problem = path, problem

    def place(self, root: str) -> str:
        """The field alone, since the rest of the path can hold keys that a person wrote."""
        return root + "".join(re.findall(r"^\.\w+", self._path))

    def explain(self, root: str) -> str:
        problem = self._problem[:200].encode(errors="replace").decode().rstrip(".")
        return f"{quote(root + self._path)} is wrong: {problem[:1].lower()}{problem[1:]}."


class Codec(Protocol):
    def decode(self, json: bytes) -> Any: ...

    def encode(self, value: Any) -> bytes: ...

    def json_schema(self, ref_template: str) -> tuple[Object, Object]:
        """The schema, and the named schemas that it refers to. The template has a `{}`."""


class _Msgspec:
    def __init__(self, annotation: Any) -> None:
        self._decoder = msgspec.json.Decoder(annotation)
        self.json_schema("{}")  # The decoder alone accepts a class that it can never build.

    def decode(self, json: bytes) -> Any:
        try:
            return self._decoder.decode(json)
        except msgspec.ValidationError as error:
            problem, _, where = str(error).partition(" - at `")
            raise WrongValue(where.partition("$")[2].rstrip("`"), problem) from error

    def encode(self, value: Any) -> bytes:
        return orjson.dumps(value, _to_builtins, _ENCODING)

    def json_schema(self, ref_template: str) -> tuple[Object, Object]:
        [schema], named = msgspec.json.schema_components(
            [self._decoder.type], ref_template=ref_template.format("{name}")
        )
        return schema, named


def _to_builtins(value: Any) -> Any:
    """Either library by itself would leave out the fields that still have their class's default."""
    if dataclasses.is_dataclass(value):
        return {name: getattr(value, name) for name in _field_names(value)}
    if isinstance(value, set | frozenset):
        return sorted(value, key=lambda item: (type(item).__name__, str(item)))
    return list(value) if isinstance(value, tuple) else msgspec.to_builtins(value)


def _field_names(value: object) -> list[str]:
    kind: Any = type(value)
    return _field_names_of(kind)


@cache
def _field_names_of(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(_model_fields(kind))


def _sort_sets(value: Any, data: Any) -> None:
    """Sort the lists in `data` that stand for sets, whose changing order would read as an edit."""
    if isinstance(value, dict) and type(data) is dict:
        value, data = list(value.values()), list(data.values())
    if isinstance(value, set | frozenset) and type(data) is list:
        data.sort(key=str)
    elif isinstance(value, list | tuple) and type(data) is list:
        for pair in zip(value, data, strict=False):
            _sort_sets(*pair)


class _Pydantic:
    def __init__(self, annotation: Any, strict: bool | None) -> None:
        import pydantic

        self._adapter, self._strict = pydantic.TypeAdapter(annotation), strict
        self._error = pydantic.ValidationError
        self._has_sets = "set'" in str(self._adapter.core_schema)

    def decode(self, json: bytes) -> Any:
        try:
            return self._adapter.validate_json(json, strict=self._strict)
        except self._error as error:
            first = error.errors()[0]
            path = "".join(f"[{key}]" if type(key) is int else f".{key}" for key in first["loc"])
            raise WrongValue(path, first["msg"].removeprefix("Value error, ")) from error

    def encode(self, value: Any) -> bytes:
        encoded = self._adapter.dump_json(value, by_alias=True, warnings="error")
        if not self._has_sets:
            return encoded
        _sort_sets(self._adapter.dump_python(value, by_alias=True), data := orjson.loads(encoded))
        return orjson.dumps(data)

    def json_schema(self, ref_template: str) -> tuple[Object, Object]:
        schema = self._adapter.json_schema(ref_template=ref_template.format("{model}"))
        return schema, schema.pop("$defs", {})


def codec_for(what: str, annotation: Any) -> Codec:
    try:
        parts = list(_parts(annotation, []))
        # Such an identity would be whatever the client sent.
        if any(Identity in getattr(part, "__mro__", ()) for part in parts):
            raise TypeError(
                "only a parameter that is annotated with Identity alone gets the sender"
            )
        if not any(map(is_from_pydantic, parts)):
            return _Msgspec(annotation)
        if any(isinstance(part, msgspec.Meta) for part in parts):
            raise TypeError("Pydantic would ignore its msgspec.Meta")
        # A model's own configuration says how strict it is.
        return _Pydantic(annotation, None if any(map(_model_fields, parts)) else True)
    except (TypeError, NameError, RuntimeError) as error:
        problem = " ".join(str(error).split())[:300].rstrip(".")
        raise ConfigurationError(f"{what} can't be read from JSON: {problem}.") from None


def state_codec(feature: str, state_type: Any) -> Codec:
    what = f"The state of the feature {feature!r}"
    is_model = hasattr(state_type, "model_fields") or dataclasses.is_dataclass(state_type)
    if not (isinstance(state_type, type) and is_model):
        raise ConfigurationError(f"{what} must be a dataclass or a Pydantic model: pass the class.")
    options = getattr(state_type, "__dataclass_params__", None)
    if (options and options.frozen) or getattr(state_type, "model_config", {}).get("frozen"):
        raise ConfigurationError(f"{what} can't be frozen, since ops change it in place.")
    codec = codec_for(what, state_type)
    for part in _parts(state_type, []):
        _check_is_stored(what, part)
    try:
        codec.decode(codec.encode(codec.decode(b"{}")))
    except WrongValue as wrong:
        problem = wrong.explain(feature)
        raise ConfigurationError(
            f"{what} needs a valid default for each field: {problem}"
        ) from None
    return codec


def refuse_unknown_fields(sent: Any, decoded: Any, path: str = "") -> None:
    """Both libraries skip a key that a dataclass lacks, which would hide a typo."""
    if type(sent) is list and isinstance(decoded, list | tuple):
        for index, pair in enumerate(zip(sent, decoded, strict=False)):
            refuse_unknown_fields(*pair, f"{path}[{index}]")
    elif type(sent) is dict and type(decoded) is dict and len(sent) == len(decoded):
        for (key, item), value in zip(sent.items(), decoded.values(), strict=True):
            refuse_unknown_fields(item, decoded.get(key, value), f"{path}.{key}")
    elif type(sent) is dict and dataclasses.is_dataclass(decoded):
        if hasattr(decoded, "__pydantic_fields__"):
            return
        names = _field_names(decoded)
        for key, item in sent.items():
            if key not in names:
                raise WrongValue(
                    f"{path}.{key}", f"there is no such field. Use: {', '.join(names)}"
                )
            refuse_unknown_fields(item, getattr(decoded, key), f"{path}.{key}")


def refuse_lost_values(value: Any, decoded: Any, path: str = "") -> None:
    """Finds what JSON can't carry: a NaN, or an object whose class its field doesn't imply."""
    pairs: Iterable[tuple[str, Any, Any]] = ()
    if names := _field_names(value):
        if type(decoded) is not type(value):
            raise WrongValue(path, f"it would be read back as a {type(decoded).__name__}")
        pairs = ((f".{name}", getattr(value, name), getattr(decoded, name)) for name in names)
    elif isinstance(value, float) and not math.isfinite(value):
        raise WrongValue(path, "JSON has no such number")
    elif isinstance(value, dict) and isinstance(decoded, dict):
        pairs = (("[...]", item, decoded[key]) for key, item in value.items() if key in decoded)
    elif type(value) is type(decoded) in (list, tuple) and len(value) == len(decoded):
        pairs = (("[...]", *pair) for pair in zip(value, decoded, strict=True))
    for step, item, decoded_item in pairs:
        if item != decoded_item:
            refuse_lost_values(item, decoded_item, path + step)


def is_from_pydantic(part: Any) -> bool:
    classes = (part if isinstance(part, type) else type(part)).__mro__
    modules = [each.__module__ for each in classes]
    is_marked = hasattr(part, "__pydantic_fields__") or hasattr(
        part, "__get_pydantic_core_schema__"
    )
    return is_marked or any(name.startswith(("pydantic", "annotated_types")) for name in modules)


def _model_fields(part: Any) -> Object:
    if not isinstance(part, type):
        return {}
    return getattr(part, "model_fields", None) or getattr(part, "__pydantic_fields__", {})


def _parts(annotation: Any, seen: list[Any]) -> Iterator[Any]:
    """An annotation, and all the types and constraints inside it."""
    if any(annotation is other for other in seen):
        return
    seen.append(annotation)
    yield annotation
    aliased = [getattr(annotation, name, None) for name in ("__supertype__", "__value__")]
    inner = [*get_args(annotation), *filter(None, aliased)]
    if fields := _model_fields(annotation):
        inner += [field.annotation for field in fields.values()]
    elif isinstance(annotation, type) and (
        dataclasses.is_dataclass(annotation) or is_typeddict(annotation)
    ):
        inner += get_type_hints(annotation, include_extras=True).values()
    for each in inner:
        yield from _parts(each, seen)


def _check_is_stored(what: str, part: Any) -> None:
    """Some values are written in a form from which they can't be read back."""
    key = get_args(part)[0] if get_origin(part) is dict else str
    if (get_origin(key) or key) in (tuple, frozenset, Decimal) or dataclasses.is_dataclass(key):
        raise ConfigurationError(f"{what} has a dict whose keys JSON can't hold. Use str keys.")
    if hasattr(part, "get_secret_value"):
        raise ConfigurationError(f"{what} can't hold a secret, since every subscriber gets it.")
    for name, field in _model_fields(part).items():
        if field.exclude or field.serialization_alias != field.validation_alias:
            raise ConfigurationError(
                f"{what} would lose the field {name}. Leave out its exclude, and use alias in "
                "place of validation_alias and serialization_alias."
            )
