"""Encoding the values of requests, and decoding the server's frames.

The server refuses a whole frame for one value that isn't well-formed JSON, and can't say which
request held it. So each value is checked here, before it shares a frame with others.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any, get_args

import msgspec
from msgspec import Raw

from .errors import SessionwireError, quote
from .frames import FromServer, Limits, Subscribe
from .parsing import convert
from .patch import Path
from .queries import SessionsQuery
from .values import check_value

Args = Mapping[str, Any]
Expect = Iterable[tuple[Path, Any]]

_KNOWN_TYPES = {kind.__struct_config__.tag for kind in get_args(FromServer)}
_decode = msgspec.json.Decoder(list[FromServer]).decode


def _model_to_builtins(value: Any) -> Any:
    """A dataclass or a Pydantic model as an object, in the form that its class reads back."""
    if not isinstance(value, type):
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json", by_alias=True, round_trip=True)
        if is_dataclass(value):
            return msgspec.to_builtins(value, str_keys=True, enc_hook=_model_to_builtins)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


# orjson and msgspec are faster, but silently turn NaN into null.
_to_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=_model_to_builtins
).encode


def decode_frame(frame: bytes) -> list[FromServer]:
    """A server frame's messages, without those of types that this client doesn't know."""
    try:
        return _decode(frame)
    except msgspec.ValidationError:
        messages = msgspec.json.decode(frame, type=list[dict[str, Any]])
        known = [message for message in messages if message.get("type") in _KNOWN_TYPES]
        return msgspec.convert(known, list[FromServer])


def check_session_id(session: str) -> None:
    convert({"session": session}, Subscribe, "session")


def check_prefix(prefix: str) -> None:
    encode_value("prefix", prefix, 0)
    convert({"prefix": prefix}, SessionsQuery, "watch")


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise SessionwireError("too_large", f"{what} takes {size} bytes, and the limit is {limit}.")


def encode_value(name: str, value: Any, depth: int) -> Raw:
    try:
        encoded = _to_json(value).encode()
        if type(value) is not str:
            # Decoding gives what the server will see: no tuples and no subclasses.
            check_value(name, json.loads(encoded), depth)
    except UnicodeEncodeError:
        problem = "holds a lone surrogate, such as half an emoji. Send whole characters"
    except RecursionError:
        problem = f"is nested too deeply: at most {depth} levels"
    except (TypeError, ValueError) as error:
        problem = f"is not JSON: {error}"
    else:
        return Raw(encoded)
    raise SessionwireError("invalid", f"{quote(name)} {problem}.")


def encode_args(args: Args, depth: int) -> Raw:
    values = {name: encode_value(name, value, depth) for name, value in args.items()}
    return Raw(msgspec.json.encode(values))


def encode_expect(expect: Expect, depth: int) -> list[tuple[Raw, Raw]]:
    return [
        (encode_value("expect", path, 1), encode_value("expect", value, depth))
        for path, value in expect
    ]


def encode_presence(data: Any, limits: Limits) -> Raw:
    encoded = encode_value("data", data, limits.depth)
    check_size("The presence data", len(encoded), limits.presence_bytes)
    return encoded
