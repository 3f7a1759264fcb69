"""What `wire.feature` returns."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, Literal, TypeVar, get_args, overload

import orjson

from sessionwire.kernel.app_code import calling_app
from sessionwire.kernel.copies import at_place
from sessionwire.kernel.edits import record
from sessionwire.kernel.feature import Feature, Features, NewEvent
from sessionwire.kernel.transaction import Transaction
from sessionwire.logs import Misuse
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import AppOp, Object, Op
from sessionwire.protocol.patch import Step, lookup
from sessionwire.protocol.state import RESERVED_NAMES, Audience, is_app_key
from sessionwire.protocol.values import check_value
from sessionwire.settings import ConfigurationError

from .arguments import Arguments
from .codecs import WrongValue, refuse_lost_values, state_codec
from .diff import diff

S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., None])
OpRole = Literal["user", "operator", "service", "admin"]


class AppFeature(Generic[S]):
    """One key of every session's state, with the ops that change it."""

    def __init__(
        self, features: Features, name: str, state_type: type[S], audience: Audience
    ) -> None:
        _check_name(features, name)
        if audience not in get_args(Audience):
            raise ConfigurationError(f"audience is {audience!r}, but must be user or staff.")
        self.name = name
        self._audience = audience
        self._features, self._type = features, state_type
        self._codec = state_codec(name, state_type)
        self._ops: dict[type[Op], Callable[[Transaction, Any], NewEvent | None]] = {}
        self._register()

    @overload
    def op(self, function: F, /, *, role: OpRole | None = None) -> F: ...

    @overload
    def op(self, /, *, role: OpRole | None = None) -> Callable[[F], F]: ...

    def op(self, function: Any = None, /, *, role: OpRole | None = None) -> Any:
        """Make `function(state, ...)` the op `FEATURE.FUNCTION`, for this role and those above.

        The default is `user`, or in a feature for staff, `operator`.

        The function changes `state` in place and returns nothing. The difference becomes the patch
        of an event with the op's name, and no difference makes no event. A change that wouldn't
        read back as it was left, such as a NaN or a subclass of a field's type, is refused as
        `damaged`. After an op that removes an entry or replaces a list, a client that resumes from
        before it gets a snapshot.

        Arguments have JSON's types, `Literal`, enums, dates, `Decimal`, `UUID`, sets, tuples,
        dataclasses or `TypedDict`, with any limits in `msgspec.Meta`. Clients send a date as ISO
        text and a set as a list, and text is never read as a number. Pydantic checks its own models
        and `Field`s, which a union of several classes needs.
        """
        roles = get_args(OpRole)[self._audience == "staff" :]
        if (role := roles[0] if role is None else role) not in roles:
            raise ConfigurationError(
                f"role is {role!r}, but must be {', '.join(roles[:-1])} or {roles[-1]}."
            )
        if function is None:
            return partial(self.op, role=role)
        name = f"{self.name}.{_name_of(function)}"
        if name in self._features.ops:
            raise ConfigurationError(f"There is an op {name} already.")
        arguments = Arguments(name, function, self._type)
        members = {"name": name, "role": role, "arguments": arguments, "__doc__": function.__doc__}
        self._ops[type(name, (AppOp,), members)] = partial(self._call, function, arguments)
        self._register()
        return function

    def read(self, state: Mapping[str, Any]) -> S:
        """A copy of this feature's part of a session's state, with defaults for what it lacks."""
        codec = self._codec
        # Defaults go through JSON too, so that the first op gets the same types as later ones.
        stored = state.get(self.name)
        json = codec.encode(codec.decode(b"{}")) if stored is None else orjson.dumps(stored)
        try:
            value: S = codec.decode(json)
        except WrongValue as wrong:
            problem = f"The stored {wrong.place(self.name)} doesn't fit {self._type.__name__}."
            raise Misuse(f"{problem} Let the type accept the old values too.") from wrong
        return value

    def _register(self) -> None:
        events = [op.name for op in self._ops]
        self._features.register(
            Feature(self.name, self._ops, events, audience=self._audience, restore=self._restore)
        )

    def _call(
        self, function: Callable[..., object], arguments: Arguments, tx: Transaction, op: AppOp
    ) -> NewEvent | None:
        if self._audience == "staff" or self.name in tx.internal["staffKeys"]:
            tx.audience = "staff"
            if not tx.is_staff:
                problem = f"This session has {quote(self.name)} from when it was for staff."
                raise SessionwireError("forbidden", f"{problem} It stays theirs until a clear.")
        with calling_app(f"The op {op.name} failed in session {tx.state['id']}"):
            draft = self.read(tx.state)
            before = self._codec.encode(draft)
            if function(draft, **arguments.with_sender(op.values, tx.who)) is not None:
                raise Misuse("An op returns nothing: change its state in place, or raise.")
            if (after := self._encode_checked(draft)) == before:
                return None
        if len(after) > max(len(before), limit := tx.settings.max_feature_bytes):
            raise SessionwireError(
                "too_large",
                f"This would grow {quote(self.name)} to {len(after)} bytes, past the limit of "
                f"{limit}. Remove something first.",
            )
        if not (steps := self._steps(tx, before, after)):
            return None
        record(tx, (), steps)
        tx.handler_data = op.sent
        return op.name, {}

    def _encode_checked(self, draft: S) -> bytes:
        """What is stored has to read back as the op left it, or later ops would fail or lose it."""
        codec = self._codec
        try:
            if (decoded := codec.decode(encoded := codec.encode(draft))) == draft:
                return encoded
            refuse_lost_values(draft, decoded)
            again = codec.decode(encoded := codec.encode(decoded))  # Validators have changed it.
        except WrongValue as wrong:
            place = wrong.place(self.name)
            raise Misuse(f"The op left {place} with a value that its type can't hold.") from wrong
        if again != decoded and codec.encode(again) != encoded:
            raise Misuse(f"A validator of {self.name} changes a value each time that it runs.")
        return encoded

    def _steps(self, tx: Transaction, before: bytes, after: bytes) -> list[Step]:
        stored, depth = tx.state.get(self.name), tx.settings.max_depth
        steps = diff(stored, orjson.loads(before), orjson.loads(after), (self.name,))
        for kind, path, *values in steps:
            for value in values:
                check_value(self.name, value, depth + 1 - len(path) - (kind == "add"), depth)
        if any(step[0] == "del" or _replaces_items(tx, step) for step in steps):
            tx.retract()
        return steps

    def _restore(self, tx: Transaction, document: Object) -> int:
        with at_place(f"state.{self.name}"):
            try:
                self._codec.decode(orjson.dumps(document["state"].get(self.name, {})))
            except WrongValue as wrong:
                raise SessionwireError("invalid", wrong.explain(self.name)) from None
        return 0


def _replaces_items(tx: Transaction, step: Step) -> bool:
    old = lookup(tx.state, step[1]) if step[0] == "set" else None
    return bool(old) and isinstance(old, dict | list)


def _check_name(features: Features, name: object) -> None:
    if isinstance(name, str) and name.lower() in RESERVED_NAMES:
        raise ConfigurationError(f"The name {name!r} is reserved. Give the feature another.")
    if not isinstance(name, str) or not is_app_key(name):
        raise ConfigurationError(
            f"A feature's name is 1 to 64 letters, digits and _, with a letter first, and {name!r} "
            "is not."
        )
    if name in features.by_name:
        raise ConfigurationError(f"There is a feature {name!r} already.")


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", "")
    if not (callable(function) and name.isidentifier()):
        raise ConfigurationError(
            f'An op is a named function, and {function!r} is not. For a role, write role="service".'
        )
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(is_lazy(function) for is_lazy in lazy):
        raise ConfigurationError(
            f"The op {name} must be a plain function, with no async or yield. Do slow work in a "
            "@wire.on handler."
        )
    return name
