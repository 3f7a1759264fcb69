"""How forms are stored: in the state, in the internal state and in the archive.

The string keys in this module are a stored format.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple, NotRequired, TypedDict

from sessionwire.kernel import transaction
from sessionwire.kernel.internal_state import InternalState
from sessionwire.protocol.errors import SessionwireError, quote
from sessionwire.protocol.patch import Path
from sessionwire.protocol.state import Form
from sessionwire.records import RowRange
from sessionwire.settings import KIB

from .data.diffs import difference, difference_by_key
from .data.values import json_size
from .schema.compiler import Schema, compile_schema, digest_of
from .sensitive.marks import Marks, marks_under, without_marked
from .sensitive.masks import Secrets, mask_secrets, with_secrets
from .validation.answers import Answers
from .validation.models import Model, model_errors
from .validation.progress import last_result
from .validation.results import SchemaResult, ValidationResult

# The keys of the internal state's "forms":
_LIVE = "live"  # The metadata of each form in the state.
_UNSCRUBBED = "unscrubbed"  # The lowest rank of an archived form that may hold a sensitive value.

_MAX_SECRET_BYTES = 64 * KIB  # The limit on a state's size doesn't cover the internal state.


class FormsInternalState(InternalState):
    forms: dict[str, Any]
    userSchemas: dict[str, bool]
    """The ids of the forms whose schema a user chose. A user can replace only those schemas."""


class Transaction(transaction.Transaction):
    """Only tells the type checker about these keys."""

    internal: FormsInternalState


class FormMeta(TypedDict):
    """What the server keeps about a form in the state. No client sees it."""

    digest: str
    """The schema's key in the cache."""
    marks: list[Marks]
    """The `x-sensitive` marks of every schema that this form id has had."""
    refused: list[str]
    """The fields whose error came from the backend."""
    shownAt: NotRequired[int]
    """When the form was completed, or came back from the archive."""
    secrets: NotRequired[Secrets]
    """Present, even if empty, for as long as the store may hold a secret of this form."""
    start: NotRequired[dict[str, Any]]
    """The data that the form started with, without secrets."""
    markedAt: NotRequired[int]
    """The `seq` of the latest edit to a sensitive or secret value."""
    secretMarks: NotRequired[list[Marks]]
    """The `x-secret` marks of every schema that the form has had since its last reset."""


class ArchivedForm(TypedDict):
    """The archive's row for a form id, which holds its latest completed form."""

    form: Form
    marks: list[Marks]


class RegisteredForm(NamedTuple):
    schema: bytes
    model: Model | None


def registered_forms(tx: Transaction) -> Mapping[str, RegisteredForm]:
    return tx.features.by_name["forms"].definitions


def new_meta(digest: str, marks: list[Marks], secret_marks: list[Marks] | None = None) -> FormMeta:
    meta = FormMeta(digest=digest, marks=marks, refused=[])
    if secret_marks:
        meta["secretMarks"] = secret_marks
    return meta


class FormRecord:
    """A form and its metadata within one transaction.

    The methods that write add steps to the transaction. They leave `form` and `meta` unchanged.
    """

    def __init__(
        self, tx: Transaction, form: Form, meta: FormMeta, schema: Schema | None = None
    ) -> None:
        self.tx, self.form, self.meta = tx, form, meta
        self.id = form["id"]
        self._schema = schema

    @property
    def schema(self) -> Schema:
        if self._schema is None:
            self._schema = compile_schema(self.meta["digest"], self.form["schema"])
        return self._schema

    def model(self) -> Model | None:
        registered = registered_forms(self.tx).get(self.form["formType"])
        return registered.model if registered else None

    @property
    def secret_marks(self) -> list[Marks]:
        stored, current = self.meta.get("secretMarks", []), self.schema.secret_marks
        return [*stored, current] if current and current not in stored else stored

    @property
    def all_marks(self) -> list[Marks]:
        return self.meta["marks"] + self.secret_marks

    @cached_property
    def data(self) -> dict[str, Any]:
        """The data with its secrets in place of the masks. This must never reach a patch."""
        return with_secrets(self.form["data"], self.meta.get("secrets", {}))

    @property
    def backend_errors(self) -> dict[str, str]:
        return {field: self.form["validation"]["errors"][field] for field in self.meta["refused"]}

    def validate(self, answers: Answers) -> SchemaResult:
        """Validate against the schema, and then against the registered model if there is one."""
        result = SchemaResult(answers)
        if model := self.model():
            result.model_errors = model_errors(model, result, self.schema.shape, self.all_marks)
            result.errors |= result.model_errors
        return result

    def try_validate(self, *, use_model: bool) -> ValidationResult:
        """For ops that must succeed: a form that exceeds a limit keeps its last result."""
        answers = Answers(self.schema, self.data)
        try:
            return self.validate(answers) if use_model else SchemaResult(answers)
        except SessionwireError:
            return last_result(self.form)

    def update(self, new: Form) -> bool:
        """Patch the form into `new`. Returns whether the transaction has changed anything."""
        tx, path = self.tx, ("forms", self.id)
        tx.patch += difference_by_key(path, self.form, new)
        if tx.patch:
            tx.set((*path, "lastUpdatedAt"), tx.now)
        return bool(tx.patch)

    def save_meta(self, meta: FormMeta) -> None:
        if _LIVE not in self.tx.internal["forms"]:
            self.tx.set_internal(("forms", _LIVE), {})
        self.tx.set_internal(("forms", _LIVE, self.id), meta)

    def save_completed(self, meta: FormMeta) -> None:
        """Save the metadata, and start the time for which a completed form stays in the state."""
        self.save_meta({**meta, "refused": [], "shownAt": self.tx.steady})
        self.tx.wake_by(self.tx.steady + self.tx.settings.form_ttl)

    def save_backend_errors(self, fields: Iterable[str]) -> None:
        if (refused := list(fields)) != self.meta["refused"]:
            self.tx.set_internal(("forms", _LIVE, self.id, "refused"), refused)

    def save_secrets(self, data: dict[str, Any]) -> Any:
        """Replace the stored secrets with those in `data`. Returns the data with masks."""
        masked, secrets = mask_secrets(data, self.secret_marks)
        if json_size(secrets) > _MAX_SECRET_BYTES:
            problem = f"A form holds at most {_MAX_SECRET_BYTES} bytes of x-secret values."
            advice = "Send large ones straight to the backend."
            raise SessionwireError("too_large", f"{problem} {advice}")
        path = ("forms", _LIVE, self.id, "secrets")
        if "secrets" in self.meta:
            self.tx.internal_patch += difference(path, self.meta["secrets"], secrets)
        elif secrets:
            self.tx.set_internal(path, secrets)
        if secrets:
            request_scrub(self.tx)
        return masked

    def discard_secrets(self) -> FormMeta:
        """Have the commit drop the stored copies of any secrets. Returns the metadata to save."""
        meta = self.meta.copy()
        if meta.pop("secrets", None) is not None:
            self.tx.scrubs = True
        return meta

    def request_scrub_if_marked(self, path: Path = ()) -> None:
        """Call this after a write at this path, so that the next timeout removes the value."""
        if any(marks_under(self.meta["marks"], path)):
            request_scrub(self.tx)

    def save_marked_edit(self) -> None:
        """From now on, a mask that a page saw earlier may stand for a different value."""
        self.tx.set_internal(("forms", _LIVE, self.id, "markedAt"), self.tx.seq)

    def delete(self) -> None:
        self.tx.delete(("forms", self.id))
        self.tx.delete_internal(("forms", _LIVE, self.id))


def all_meta(tx: Transaction) -> Mapping[str, FormMeta]:
    meta: Mapping[str, FormMeta] = tx.internal["forms"].get(_LIVE, {})
    return meta


def find(tx: Transaction, form_id: str, *, or_archived: bool = False) -> FormRecord:
    if (form := tx.state["forms"].get(form_id)) is not None:
        return FormRecord(tx, form, tx.internal["forms"][_LIVE][form_id])
    if or_archived and (record := find_latest(tx, form_id)):
        return record
    raise SessionwireError("not_found", f"There is no form {quote(form_id)}. Use form.start.")


def from_archive(tx: Transaction, archived: ArchivedForm) -> FormRecord:
    form = archived["form"]
    return FormRecord(tx, form, new_meta(digest_of(form["schema"]), archived["marks"]))


def find_latest(tx: Transaction, form_id: str) -> FormRecord | None:
    """The form in the state, or else the last one that was completed under this id."""
    if form_id in tx.state["forms"]:
        return find(tx, form_id)
    row = tx.get_row("form", form_id)
    return from_archive(tx, row.value) if row else None


def request_scrub(tx: Transaction) -> None:
    if not tx.internal["sensitive"]:
        tx.set_internal(("sensitive",), True)


def without_marked_start(meta: FormMeta, mark_sets: Iterable[Marks]) -> FormMeta:
    return {**meta, "start": without_marked(meta["start"], mark_sets)} if "start" in meta else meta


def archive(tx: Transaction, form: Form, marks: list[Marks], rank: int) -> None:
    tx.put_row("form", form["id"], rank, ArchivedForm(form=form, marks=marks))
    lowest = tx.internal["forms"].get(_UNSCRUBBED)
    if marks and (lowest is None or rank < lowest):
        tx.set_internal(("forms", _UNSCRUBBED), rank)


def take_unscrubbed(tx: Transaction) -> list[transaction.ArchivedValue]:
    """The archived forms that may hold a sensitive value. The caller has to scrub them."""
    if (rank := tx.internal["forms"].get(_UNSCRUBBED)) is None:
        return []
    tx.delete_internal(("forms", _UNSCRUBBED))
    return [row for row in tx.get_rows(RowRange("form", after=rank - 1)) if row.value["marks"]]
