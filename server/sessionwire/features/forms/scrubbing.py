"""Taking sensitive values out of forms when a session times out."""

from operator import itemgetter
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import MAX_FRAME_BYTES
from sessionwire.protocol.patch import Step
from sessionwire.protocol.state import Form
from sessionwire.records import RowRange
from sessionwire.settings import KIB

from . import records, secrets
from .answers import value_of
from .assessment import Assessment, Findings
from .changes import difference, size_of
from .effort import MAX_CHECKS
from .footprint import BYTES_PER_CHECK
from .masks import mask_paths
from .paths import parents, split
from .progress import reviewed, shown_findings
from .records import Filed, Notes
from .reviewing import marked_answers, with_review
from .schema import compiled, digest_of
from .sensitive import marks_at, without_marked
from .transaction import Transaction

# A timeout can't be refused, so its event has to fit in a frame. The other half is for the rest
# of that event, and for emptying the forms that didn't fit in this half.
_ROOM = MAX_FRAME_BYTES // 2
# Nor may it hold up the server, however many forms there are.
_MAX_VALUES = 100_000
_MAX_CHECKS = 15_000


class _Assessor:
    """Validates forms until the timeout has done its share. The rest go by what they show."""

    def __init__(self) -> None:
        self._checks_left: float = _MAX_CHECKS
        self._digests: set[str] = set()

    def findings(self, form: Form, digest: str) -> Findings | None:
        if self._checks_left <= 0:
            return None
        try:
            schema = compiled(digest, form["schema"])
            if digest not in self._digests:
                self._digests.add(digest)
                self._checks_left -= schema.footprint / BYTES_PER_CHECK
            assessment = Assessment(schema, form["data"], accepted=form["status"] != "open")
        except SessionwireError:
            self._checks_left -= MAX_CHECKS / 4  # Counting is faster than validating.
            return None
        self._checks_left -= assessment.checks
        return assessment


def scrub(tx: Transaction) -> None:
    assessor = _Assessor()
    marked = []
    for form_id, notes in records.all_notes(tx).items():
        form = tx.state["forms"][form_id]
        kept = records.without_marked_start(secrets.discard(tx, notes), notes["marks"])
        if kept != notes:
            records.keep_notes(tx, form_id, kept)
        if notes["marks"] or _loses_masks(form, notes):
            marked.append((_count_values(form, notes), form, notes))
            # The backend may have quoted a sensitive value in any of its errors.
            records.keep_refusals(tx, form_id, notes, ())

    plans, emptied = [], []
    values_left = _MAX_VALUES
    for values, form, notes in sorted(marked, key=itemgetter(0)):
        if values_left < 0:
            emptied.append((form, notes))
            continue
        values_left -= values
        new = secrets.unmasked(form) if _loses_masks(form, notes) else form
        new = _scrubbed(new, notes, assessor)
        steps = _steps(form, _with_cleared(form, new, notes))
        plans.append((size_of(steps), steps, form, notes))
    room = _ROOM
    for size, steps, form, notes in sorted(plans, key=itemgetter(0)):
        room -= size
        if room >= 0:
            tx.patch += steps
        else:
            emptied.append((form, notes))
    for form, notes in emptied:
        tx.patch += _emptying(form, assessor.findings({**form, "data": {}}, notes["digest"]))
    _scrub_archive(tx, assessor)


def _loses_masks(form: Form, notes: Notes) -> bool:
    return "secrets" in notes and form["status"] == "open"


def _with_cleared(old: Form, new: Form, notes: Notes) -> Form:
    """Name what an open form has lost, and drop the row ids of the lists that went."""
    fields = [field for marks in notes["marks"] for field in marked_answers(old["data"], marks)]
    touched = set(old["validation"]["touched"])
    # A default of false was nobody's answer.
    fields = [f for f in fields if f in touched or value_of(old["data"], f) is not False]
    if _loses_masks(old, notes):
        fields += map(secrets.field_at, mask_paths(old["data"]))
    review = {
        field: reason
        for field, reason in old.get("review", {}).items()
        if not _is_inside_marked(field, notes)
    }
    if old["status"] == "open":
        review |= dict.fromkeys(fields, "cleared")
    rows = old.get("rows", {})
    kept = {name: ids for name, ids in rows.items() if not _is_marked(name, notes)}
    return with_review({**new, "rows": kept} if rows else new, review)


def _is_inside_marked(field: str, notes: Notes) -> bool:
    return bool(field) and _is_marked((parents(field) or [""])[-1], notes)


def _is_marked(name: str, notes: Notes) -> bool:
    keys = ["0" if key.startswith("#") else key for key in split(name)]
    return any(marks_at(marks, keys) is True for marks in notes["marks"])


def _count_values(form: Form, notes: Notes) -> int:
    """Roughly how many the scrub has to go through. It leaves unmarked fields unopened."""
    data = form["data"]
    opened: list[Any] = [data] if _loses_masks(form, notes) else []
    for marks in notes["marks"]:
        if type(marks) is list:
            inner = [data.get(key) for key, each in marks[0].items() if type(each) is list]
            opened.append(data if type(marks[1]) is list else inner)
    fields = len(data) + len(form["validation"]["touched"])
    fields += len(form["progress"]["requiredFields"]) + len(form["progress"]["completedFields"])
    values = fields * max(len(notes["marks"]), 1)
    for text in map(orjson.dumps, opened):
        if values > _MAX_VALUES:
            break
        # Counting separators is far faster than counting values. In prose, a space follows them.
        values += text.count(b",") - text.count(b", ") + text.count(b"[") + text.count(b"{")
    return values


def _scrub_archive(tx: Transaction, assessor: _Assessor) -> None:
    if (rank := records.first_unscrubbed(tx)) is None:
        return
    for row in tx.get_rows(RowRange("form", after=rank - 1)):
        filed: Filed = row.value
        form, marks = filed["form"], filed["marks"]
        if marks:
            notes = Notes(digest=digest_of(form["schema"]), marks=marks, refused=[])
            form = _with_cleared(form, _scrubbed(form, notes, assessor), notes)
            tx.put_row("form", row.key, row.rank, {**filed, "form": form})
    records.note_archive_scrubbed(tx)


def _scrubbed(form: Form, notes: Notes, assessor: _Assessor) -> Form:
    data, touched = without_marked(form["data"], notes["marks"]), form["validation"]["touched"]
    for marks in notes["marks"]:
        # Nobody should come back to errors in fields that they had filled in.
        touched = [field for field in touched if marks_at(marks, split(field)) is not True]
    if data != form["data"]:  # Else the same object spares `difference` a slow comparison.
        form = {**form, "data": data}
    findings = assessor.findings(form, notes["digest"]) or _still_shown(form, notes)
    new = reviewed(form, findings, touched, {})
    if True in notes["marks"]:
        new["submission"] = form["submission"].copy()
        new["submission"].pop("result", None)
    return new


def _still_shown(form: Form, notes: Notes) -> Findings:
    findings = shown_findings(form)
    for field in notes["refused"]:
        findings.errors.pop(field, None)
    for marks in notes["marks"]:
        findings.required = [
            field for field in findings.required if marks_at(marks, split(field)[:-1]) is not True
        ]
    return findings


def _steps(old: Form, new: Form) -> list[Step]:
    """Keys inside a sensitive value are sensitive too, so no step's path may spell one out."""
    path = ("forms", old["id"])
    steps = difference((*path, "progress"), old["progress"], new["progress"])
    steps += difference((*path, "submission"), old["submission"], new["submission"])
    if old["data"] and not new["data"]:
        steps.append(("set", (*path, "data"), {}))
    else:
        steps += difference((*path, "data"), old["data"], new["data"])
    before, after = old["validation"], new["validation"]
    steps += difference((*path, "validation", "touched"), before["touched"], after["touched"])
    for key in ("errors", "warnings"):
        if before[key] != after[key]:
            steps.append(("set", (*path, "validation", key), after[key]))
    for part in ("rows", "review"):
        if old.get(part) != new.get(part):
            steps.append(("set", (*path, part), new.get(part, {})))
    return steps


def _emptying(form: Form, blank: Findings | None) -> list[Step]:
    """The last resort: a few steps that take every answer out of a form of any size."""
    path = ("forms", form["id"])
    progress = reviewed(form, blank or Findings({}, [], {}, {}), (), {})["progress"]
    if size_of(progress) > KIB:
        progress["requiredFields"] = []  # The next edit lists them again.
    steps: list[Step] = [
        ("set", (*path, "data"), {}),
        ("set", (*path, "validation"), {"errors": {}, "warnings": {}, "touched": []}),
        ("set", (*path, "progress"), progress),
    ]
    if form["status"] == "open":
        steps.append(("set", (*path, "review"), {"": "cleared"}))
    if "rows" in form:
        steps.append(("del", (*path, "rows")))
    if "result" in form["submission"]:
        steps.append(("del", (*path, "submission", "result")))
    return steps
