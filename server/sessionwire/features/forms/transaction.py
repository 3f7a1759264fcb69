"""The forms feature's keys of the internal state."""

from typing import Any

from sessionwire.kernel import transaction
from sessionwire.kernel.internal_state import InternalState


class FormsInternalState(InternalState):
    forms: dict[str, Any]
    userSchemas: dict[str, bool]
    """The ids of the forms whose schema a user chose. A user can replace only those schemas."""


class Transaction(transaction.Transaction):
    """Only tells the type checker about these keys."""

    internal: FormsInternalState
