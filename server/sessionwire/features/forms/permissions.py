"""Whose schema a form gets: the registered one, the backend's or a user's."""

from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormStart
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from .definitions import registered_forms
from .schema import Origin
from .transaction import Transaction


def choose_schema(tx: Transaction, op: FormStart, earlier: Form | None) -> dict[str, Any]:
    if registered := registered_forms(tx).get(op.form_type):
        return dict(orjson.loads(registered.schema))
    if (
        tx.is_user
        and earlier
        and (_registered_only(tx) or op.form_id not in tx.internal["userSchemas"])
    ):
        return earlier["schema"]
    if tx.is_user and _registered_only(tx):
        problem = f"The formType {quote(op.form_type)} is not registered on this server."
        raise SessionwireError("forbidden", f"{problem} A user can start only those that are.")
    if op.schema is not None:
        return op.schema
    return earlier["schema"] if earlier else {}


def origin_of(
    tx: Transaction, op: FormStart, chosen: dict[str, Any], earlier: Form | None
) -> Origin:
    if op.form_type in registered_forms(tx) or (chosen is op.schema and not tx.is_user):
        return "backend"
    return "store" if earlier and same(chosen, earlier["schema"]) else "user"


def note_who_chose(tx: Transaction, op: FormStart, earlier: Form | None) -> None:
    if tx.is_user and op.form_type not in registered_forms(tx):
        if not earlier:
            tx.set_internal(("userSchemas", op.form_id), True)
    elif op.form_id in tx.internal["userSchemas"]:
        keeps_schema = earlier and earlier["status"] == "submitted" and not op.reset
        if not keeps_schema:
            tx.delete_internal(("userSchemas", op.form_id))


def check_schema_still_allowed(tx: Transaction, form: Form) -> None:
    """A user may have brought the schema before the app registered its own."""
    is_users = tx.is_user and form["id"] in tx.internal["userSchemas"]
    if is_users and (form["formType"] in registered_forms(tx) or _registered_only(tx)):
        problem = f"The form {quote(form['id'])} has a schema that this server no longer takes."
        raise SessionwireError("forbidden", f"{problem} Start it again, as a reload does.")


def _registered_only(tx: Transaction) -> bool:
    only = tx.settings.registered_forms_only
    return bool(registered_forms(tx)) if only is None else only
