"""Which schema a form gets: the registered one, the backend's or a user's."""

from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.ops import FormStart
from sessionwire.protocol.state import Form
from sessionwire.protocol.values import same

from ..records import Transaction, registered_forms
from ..schema.compiler import Origin, compile_schema, digest_of
from ..schema.dialects import upgrade_draft


def choose(tx: Transaction, op: FormStart, earlier: Form | None) -> dict[str, Any]:
    if registered := registered_forms(tx).get(op.form_type):
        return dict(orjson.loads(registered.schema))
    if tx.is_limited and earlier and (_registered_only(tx) or not has_user_schema(tx, op.form_id)):
        return earlier["schema"]
    if tx.is_limited and _registered_only(tx):
        problem = f"The formType {quote(op.form_type)} is not registered on this server."
        raise SessionwireError("forbidden", f"{problem} A user can start only those that are.")
    if op.schema is not None:
        return op.schema
    return earlier["schema"] if earlier else {}


def origin_of(
    tx: Transaction, op: FormStart, chosen: dict[str, Any], earlier: Form | None
) -> Origin:
    if op.form_type in registered_forms(tx) or (chosen is op.schema and not tx.is_limited):
        return "backend"
    return "store" if earlier and same(chosen, earlier["schema"]) else "user"


def save_owner(tx: Transaction, op: FormStart, earlier: Form | None) -> None:
    if tx.is_limited and op.form_type not in registered_forms(tx):
        if not earlier:
            tx.set_internal(("userSchemas", op.form_id), True)
    elif has_user_schema(tx, op.form_id):
        keeps_schema = earlier and earlier["status"] == "submitted" and not op.reset
        if not keeps_schema:
            tx.delete_internal(("userSchemas", op.form_id))


def check_schema_still_allowed(tx: Transaction, form: Form) -> None:
    """A user may have brought the schema before the app registered its own."""
    is_from_user = tx.is_limited and has_user_schema(tx, form["id"])
    if is_from_user and (form["formType"] in registered_forms(tx) or _registered_only(tx)):
        problem = f"The form {quote(form['id'])} has a schema that this server no longer takes."
        raise SessionwireError("forbidden", f"{problem} Start it again, as a reload does.")


def _registered_only(tx: Transaction) -> bool:
    only = tx.settings.registered_forms_only
    return bool(registered_forms(tx)) if only is None else only


def has_user_schema(tx: Transaction, form_id: str) -> bool:
    return form_id in tx.internal["userSchemas"]


def normalize(chosen: dict[str, Any], earlier: Form | None) -> dict[str, Any]:
    """The schema as clients get it. If upgrading a form's current schema fails, it stays as is."""
    marked = _with_passwords_marked(chosen)
    if not (earlier and same(marked, earlier["schema"])):
        return upgrade_draft(marked)
    try:
        source = upgrade_draft(marked)
        if source is not marked and compile_schema(digest_of(source), source).limit_error:
            return earlier["schema"]
    except SessionwireError:
        return earlier["schema"]
    return source


def _with_passwords_marked(node: Any) -> Any:
    """Add `x-secret` to what Pydantic writes for a `SecretStr`, so that clients see the mark."""
    if type(node) is list:
        return [_with_passwords_marked(item) for item in node]
    if type(node) is not dict:
        return node
    marked = {key: _with_passwords_marked(item) for key, item in node.items()}
    if node.get("format") == "password" and node.get("writeOnly") is True:
        marked.setdefault("x-secret", True)
    return marked
