"""What is kept about forms out of clients' sight, in the ledger and in the archive."""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict

from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.patch import Path
from sessionwire.protocol.state import Form

from .changes import difference
from .masks import Held
from .schema import Schema, compiled
from .sensitive import Marks, marks_at, without_marked
from .transaction import Transaction

# The ledger's "forms" has up to two keys:
_LIVE = "live"  # The notes on each form in the state.
_UNSCRUBBED = "unscrubbed"  # The lowest rank of a filed form that may hold a sensitive value.


class Notes(TypedDict):
    digest: str
    marks: list[Marks]
    """What each schema that this form id ever had called sensitive."""
    refused: list[str]
    """The fields whose error came from the backend."""
    shownAt: NotRequired[int]
    """When it was completed, or came back completed."""
    secrets: NotRequired[Held]
    """It is here, if only empty, for as long as the store may hold a secret of this form."""
    start: NotRequired[dict[str, Any]]
    """The data that it started with, without secrets."""
    markedAt: NotRequired[int]
    """The `seq` of the latest edit to a sensitive or secret value."""
    secretMarks: NotRequired[list[Marks]]
    """What the schemas that it was started with since its last reset called secret."""


class Filed(TypedDict):
    """The archive's row for a form id: its latest completed form."""

    form: Form
    marks: list[Marks]


def all_notes(tx: Transaction) -> Mapping[str, Notes]:
    notes: Mapping[str, Notes] = tx.internal["forms"].get(_LIVE, {})
    return notes


def find(tx: Transaction, form_id: str) -> tuple[Form, Notes]:
    if (form := tx.state["forms"].get(form_id)) is None:
        raise no_such_form(form_id)
    return form, tx.internal["forms"][_LIVE][form_id]


def no_such_form(form_id: str) -> SessionwireError:
    return SessionwireError("not_found", f"There is no form {quote(form_id)}. Use form.start.")


def schema_of(form: Form, notes: Notes) -> Schema:
    return compiled(notes["digest"], form["schema"])


def keep_notes(tx: Transaction, form_id: str, notes: Notes) -> None:
    if _LIVE not in tx.internal["forms"]:
        tx.set_internal(("forms", _LIVE), {})
    tx.set_internal(("forms", _LIVE, form_id), notes)


def drop_notes(tx: Transaction, form_id: str) -> None:
    tx.delete_internal(("forms", _LIVE, form_id))


def refusals_of(form: Form, notes: Notes) -> dict[str, str]:
    return {field: form["validation"]["errors"][field] for field in notes["refused"]}


def keep_refusals(tx: Transaction, form_id: str, notes: Notes, fields: Iterable[str]) -> None:
    if (refused := list(fields)) != notes["refused"]:
        tx.set_internal(("forms", _LIVE, form_id, "refused"), refused)


def keep_secrets(tx: Transaction, form_id: str, notes: Notes, held: Held) -> None:
    path = ("forms", _LIVE, form_id, "secrets")
    if "secrets" in notes:
        tx.internal_patch += difference(path, notes["secrets"], held)
    elif held:
        tx.set_internal(path, held)
    if held:
        note_sensitive(tx)


def note_sensitive(tx: Transaction) -> None:
    if not tx.internal["sensitive"]:
        tx.set_internal(("sensitive",), True)


def note_write(tx: Transaction, notes: Notes, path: Iterable[str | int]) -> None:
    """Ask for a scrub at the next timeout, if a value at this path may be sensitive."""
    if notes["marks"] and any(marks_at(marks, path) for marks in notes["marks"]):
        note_sensitive(tx)


def note_edit(tx: Transaction, form_id: str, markings: Iterable[Marks], path: Path) -> None:
    if any(marks_at(marks, path) for marks in markings):
        note_marked_edit(tx, form_id)


def note_marked_edit(tx: Transaction, form_id: str) -> None:
    """A mask that a page saw before now may stand for another value."""
    tx.set_internal(("forms", _LIVE, form_id, "markedAt"), tx.seq)


def without_marked_start(notes: Notes, markings: Iterable[Marks]) -> Notes:
    return (
        {**notes, "start": without_marked(notes["start"], markings)} if "start" in notes else notes
    )


def file(tx: Transaction, form: Form, marks: list[Marks], rank: int) -> None:
    tx.put_row("form", form["id"], rank, Filed(form=form, marks=marks))
    lowest = first_unscrubbed(tx)
    if marks and (lowest is None or rank < lowest):
        tx.set_internal(("forms", _UNSCRUBBED), rank)


def first_unscrubbed(tx: Transaction) -> int | None:
    rank: int | None = tx.internal["forms"].get(_UNSCRUBBED)
    return rank


def note_archive_scrubbed(tx: Transaction) -> None:
    tx.delete_internal(("forms", _UNSCRUBBED))
