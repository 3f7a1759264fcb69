"""The form types that an app has registered."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from .transaction import Transaction

Wording = Literal["standard", "literal", "computed"]
"""Whose a message is: ours, the app's as it stands in the source, or one that the app built."""


class Fault(NamedTuple):
    """Something that a model finds wrong with a form's data."""

    place: tuple[tuple[str | int, ...], ...]
    """Each step is a row, a union's branch or a field, with the other names that it may have."""
    input: Any
    text: str
    wording: Wording
    kind: Literal["invalid", "misfit", "missing", "crashed"]
    """A misfit has the wrong type or tag, as a value has for the other branches of a union."""


Model = Callable[[dict[str, Any]], list[Fault]]


class RegisteredForm(NamedTuple):
    schema: bytes
    model: Model | None


def registered_forms(tx: Transaction) -> dict[str, RegisteredForm]:
    return tx.features.by_name["forms"].definitions
