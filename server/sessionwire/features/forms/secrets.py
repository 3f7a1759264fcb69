"""`x-secret` values: the ledger holds them, and the form shows a mask in the place of each."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.patch import Path
from sessionwire.protocol.state import Form
from sessionwire.settings import KIB

from . import records
from .changes import size_of
from .masks import Held, concealed, mask_paths, revealed, without_masks
from .paths import join, parents
from .progress import best_findings, reviewed
from .records import Notes
from .schema import Schema
from .sensitive import Marks
from .transaction import Transaction

# The limit on a state's size doesn't see the ledger.
_MAX_BYTES = 64 * KIB


def with_passwords_marked(node: Any) -> Any:
    """A schema in which what Pydantic writes for a `SecretStr` says `x-secret`, for all to read."""
    if type(node) is list:
        return [with_passwords_marked(item) for item in node]
    if type(node) is not dict:
        return node
    marked = {key: with_passwords_marked(item) for key, item in node.items()}
    if node.get("format") == "password" and node.get("writeOnly") is True:
        marked.setdefault("x-secret", True)
    return marked


def markings_of(schema: Schema, notes: Notes) -> list[Marks]:
    others = notes.get("secretMarks", [])
    if schema.secret_marks and schema.secret_marks not in others:
        return [*others, schema.secret_marks]
    return others


def whole_data(form: Form, notes: Notes) -> dict[str, Any]:
    """The data with its secrets in. It is for validating, and must never reach a patch."""
    return revealed(form["data"], notes.get("secrets", {}))


def hide(tx: Transaction, form_id: str, data: Any, markings: Sequence[Marks], before: Notes) -> Any:
    """Keep the secrets that are in the data, and no others. Returns what the form shows."""
    shown, held = concealed(data, markings)
    if size_of(held) > _MAX_BYTES:
        problem = f"A form holds at most {_MAX_BYTES} bytes of x-secret values."
        raise SessionwireError("too_large", f"{problem} Send large ones straight to the backend.")
    records.keep_secrets(tx, form_id, before, held)
    return shown


def discard(tx: Transaction, notes: Notes) -> Notes:
    """The notes without their secrets. If they ever had one, the commit drops its stored copies."""
    kept = notes.copy()
    if kept.pop("secrets", None) is not None:
        tx.scrubs = True
    return kept


def by_field(held: Held) -> dict[str, Any]:
    return {field_at(orjson.loads(path)): value for path, value in held.items()}


def field_at(path: Path) -> str:
    return reduce(join, path, "")


def without_lost_masks(form: Form, schema: Schema) -> Form:
    """A form whose secrets are gone, as in a copy. Only an open one asks for them again."""
    data, plain = concealed(form["data"], [schema.secret_marks])
    if form["status"] != "open":
        return {**form, "data": data} if plain else form
    if not mask_paths(data):
        return form
    form = unmasked({**form, "data": data})
    findings = best_findings(form, schema, form["data"])
    return reviewed(form, findings, form["validation"]["touched"], {})


def unmasked(form: Form) -> Form:
    """The form without its masks, yet to be assessed. Their fields are no longer touched."""
    lost = set(map(field_at, mask_paths(form["data"])))
    validation = form["validation"].copy()
    validation["touched"] = [
        field for field in validation["touched"] if lost.isdisjoint([field, *parents(field)])
    ]
    return {**form, "data": without_masks(form["data"]) or {}, "validation": validation}
