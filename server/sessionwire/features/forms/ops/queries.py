"""The `form` and `secrets` queries."""

from typing import Any

from sessionwire.protocol.queries import FormQuery, SecretsQuery
from sessionwire.protocol.state import Form

from .. import records
from ..records import FormRecord, Transaction
from ..sensitive.masks import by_field


def read_form(tx: Transaction, query: FormQuery) -> Form:
    return _find(tx, query.form_id).form


def read_secrets(tx: Transaction, query: SecretsQuery) -> dict[str, Any]:
    return by_field(_find(tx, query.form_id).meta.get("secrets", {}))


def _find(tx: Transaction, form_id: str) -> FormRecord:
    if not (record := records.find_latest(tx, form_id)):
        raise records.no_such_form(form_id)
    return record
