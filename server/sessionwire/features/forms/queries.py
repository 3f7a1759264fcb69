"""Reading forms, from the state and the archive alike."""

from sessionwire.protocol.ops import Object
from sessionwire.protocol.queries import CompletedFormsQuery, FormQuery, SecretsQuery
from sessionwire.protocol.state import Form
from sessionwire.records import RowRange

from . import records
from .records import FormRecord, Transaction
from .sensitive.marks import schema_of_others
from .sensitive.masks import by_field

_PAGE_FORMS = 20
_PAGE_BYTES = 256 * 1024


def read_form(tx: Transaction, query: FormQuery) -> Form:
    return _with_marks(records.find(tx, query.form_id, or_archived=True))


def read_completed(tx: Transaction, query: CompletedFormsQuery) -> Object:
    before = tx.seq if query.cursor is None else query.cursor
    span = RowRange("form", before=before, limit=_PAGE_FORMS + 1, max_bytes=_PAGE_BYTES)
    rows = tx.get_rows(span)
    # The last row of a full read only shows that there is more, unless it is the only one.
    is_full = len(rows) > _PAGE_FORMS or tx.overflows(span)
    page = (rows[:-1] or rows) if is_full else rows
    return {
        "forms": [_with_marks(records.from_archive(tx, row.value)) for row in page],
        "cursor": page[-1].rank if is_full else None,
    }


def read_secrets(tx: Transaction, query: SecretsQuery) -> Object:
    return by_field(records.find(tx, query.form_id, or_archived=True).meta.get("secrets", {}))


def _with_marks(record: FormRecord) -> Form:
    """An archived form takes later marks in its row only."""
    marks = record.meta["marks"]
    others = marks and schema_of_others(marks, record.schema.sensitive_marks)
    return {**record.form, "alsoSensitive": others} if others else record.form
