"""Reading forms, from the state and the archive alike."""

from sessionwire.protocol.ops import Object
from sessionwire.protocol.queries import CompletedFormsQuery, FormQuery, SecretsQuery
from sessionwire.protocol.state import Form
from sessionwire.records import RowRange
from sessionwire.settings import KIB

from . import records
from .records import Transaction
from .sensitive.marks import Marks, schema_of_others
from .sensitive.masks import by_field

_PAGE_FORMS = 20
_PAGE_BYTES = 256 * KIB


def read_form(tx: Transaction, query: FormQuery) -> Form:
    record = records.find(tx, query.form_id, or_archived=True)
    marks = record.meta["marks"]
    return _with_marks(record.form, marks, record.schema.sensitive_marks if marks else False)


def read_completed(tx: Transaction, query: CompletedFormsQuery) -> Object:
    before = tx.seq if query.cursor is None else query.cursor
    span = RowRange("form", before=before, limit=_PAGE_FORMS + 1, max_bytes=_PAGE_BYTES)
    rows = tx.get_rows(span)
    # The last row of a full read only shows that there is more, unless it is the only one.
    is_full = len(rows) > _PAGE_FORMS or tx.overflows(span)
    page = (rows[:-1] or rows) if is_full else rows
    # Each form gets all its marks, since finding its own would compile every schema on the page.
    forms = [_with_marks(row.value["form"], row.value["marks"], own=False) for row in page]
    return {"forms": forms, "cursor": page[-1].rank if is_full else None}


def read_secrets(tx: Transaction, query: SecretsQuery) -> Object:
    return by_field(records.find(tx, query.form_id, or_archived=True).meta.get("secrets", {}))


def _with_marks(form: Form, mark_sets: list[Marks], own: Marks) -> Form:
    """Marks that come after a form is archived are stored beside it, and not in it."""
    others = schema_of_others(mark_sets, own)
    return {**form, "alsoSensitive": others} if others else form
