"""Whose schema a form gets: the registered one, the backend's or a user's."""

from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormStart
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from ..decision import Decision
from .schema import Origin


def choose_schema(d: Decision, op: FormStart, earlier: Form | None) -> dict[str, Any]:
    if registered := d.registry.forms.get(op.form_type):
        return dict(orjson.loads(registered.schema))
    if d.is_user and earlier and (_registered_only(d) or op.form_id not in d.ledger["userSchemas"]):
        return earlier["schema"]
    if d.is_user and _registered_only(d):
        problem = f"The formType {quote(op.form_type)} is not registered on this server."
        raise SessionwireError("forbidden", f"{problem} A user can start only those that are.")
    if op.schema is not None:
        return op.schema
    return earlier["schema"] if earlier else {}


def origin_of(d: Decision, op: FormStart, chosen: dict[str, Any], earlier: Form | None) -> Origin:
    if op.form_type in d.registry.forms or (chosen is op.schema and not d.is_user):
        return "backend"
    return "store" if earlier and same(chosen, earlier["schema"]) else "user"


def note_who_chose(d: Decision, op: FormStart, earlier: Form | None) -> None:
    if d.is_user and op.form_type not in d.registry.forms:
        if not earlier:
            d.note(("userSchemas", op.form_id), True)
    elif op.form_id in d.ledger["userSchemas"]:
        keeps_schema = earlier and earlier["status"] == "submitted" and not op.reset
        if not keeps_schema:
            d.forget(("userSchemas", op.form_id))


def check_schema_still_allowed(d: Decision, form: Form) -> None:
    """A user may have brought the schema before the app registered its own."""
    is_users = d.is_user and form["id"] in d.ledger["userSchemas"]
    if is_users and (form["formType"] in d.registry.forms or _registered_only(d)):
        problem = f"The form {quote(form['id'])} has a schema that this server no longer takes."
        raise SessionwireError("forbidden", f"{problem} Start it again, as a reload does.")


def _registered_only(d: Decision) -> bool:
    only = d.settings.registered_forms_only
    return bool(d.registry.forms) if only is None else only
