"""Removing sensitive values and secrets from forms at the idle timeout."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import orjson

from sessionwire.protocol.errors import SessionwireError
from sessionwire.protocol.frames import MAX_FRAME_BYTES
from sessionwire.protocol.patch import Path, Step
from sessionwire.protocol.state import Form, Review
from sessionwire.settings import KIB

from .. import records
from ..data.diffs import difference
from ..data.fields import join, split
from ..data.values import children, json_size, value_at, without_empty
from ..records import FormRecord, Transaction
from ..schema.costs import BYTES_PER_CHECK
from ..sensitive.marks import Marks, is_fully_marked, marks_at, marks_under, without_marked
from ..sensitive.masks import is_mask, masked_fields, without_masked_answers
from ..validation.answers import Answers
from ..validation.limits import MAX_CHECKS
from ..validation.progress import last_result, with_review, with_validation
from ..validation.results import SchemaResult, ValidationResult

# A timeout can't be refused, so its event has to fit in a frame. The other half of the frame is
# for the rest of the event, and for emptying the forms that didn't fit in this half.
_MAX_PATCH_BYTES = MAX_FRAME_BYTES // 2
# A timeout must not stall the server either, however many forms there are.
_MAX_VALUES = 100_000
_MAX_CHECKS = 15_000


class _ValidationBudget:
    def __init__(self) -> None:
        self._checks_left: float = _MAX_CHECKS
        self._digests: set[str] = set()

    def validate(self, record: FormRecord, data: dict[str, Any]) -> ValidationResult | None:
        """None once the budget is spent, or if the form exceeds a limit."""
        if self._checks_left <= 0:
            return None
        try:
            answers = Answers(record.schema, data)
            if record.meta["digest"] not in self._digests:
                self._digests.add(record.meta["digest"])
                self._checks_left -= record.schema.memory / BYTES_PER_CHECK
            result = SchemaResult(answers, accepted=record.form["status"] != "open")
        except SessionwireError:
            self._checks_left -= MAX_CHECKS / 4  # Counting checks is faster than running them.
            return None
        self._checks_left -= answers.checks
        return result


def scrub(tx: Transaction) -> None:
    """Scrub the smallest forms value by value, and empty those that exceed the limits."""
    budget, marked = _ValidationBudget(), []
    for form_id, meta in records.all_meta(tx).items():
        record = records.find(tx, form_id)
        if (kept := records.without_marked_start(record.discard_secrets(), meta["marks"])) != meta:
            record.save_meta(kept)
        if meta["marks"] or _loses_masks(record):
            marked.append((_count_values(record), record))
            # The backend may have quoted a sensitive value in any of its errors.
            record.save_backend_errors(())

    patches, too_large = [], []
    values_left, bytes_left = _MAX_VALUES, _MAX_PATCH_BYTES
    for values, record in sorted(marked, key=itemgetter(0)):
        if values_left < 0:
            too_large.append(record)
            continue
        values_left -= values
        steps = _steps(record.form, _scrubbed(record, budget))
        patches.append((json_size(steps), steps, record))
    for size, steps, record in sorted(patches, key=itemgetter(0)):
        bytes_left -= size
        if bytes_left >= 0:
            tx.patch += steps
        else:
            too_large.append(record)
    for record in too_large:
        tx.patch += _emptying_steps(record.form, budget.validate(record, {}))

    for row in records.take_unscrubbed(tx):
        form = _scrubbed(records.from_archive(tx, row.value), budget)
        tx.put_row("form", row.key, row.rank, {**row.value, "form": form})


def _loses_masks(record: FormRecord) -> bool:
    return "secrets" in record.meta and record.form["status"] == "open"


def _count_values(record: FormRecord) -> int:
    """Roughly how many values a scrub visits. A scrub doesn't look inside unmarked fields."""
    form, mark_sets, data = record.form, record.meta["marks"], record.form["data"]
    opened: list[Any] = [data] if _loses_masks(record) else []
    for marks in mark_sets:
        if type(marks) is list:
            inner = [data.get(key) for key, each in marks[0].items() if type(each) is list]
            opened.append(data if type(marks[1]) is list else inner)
    fields = len(data) + len(form["validation"]["touched"])
    fields += len(form["progress"]["requiredFields"]) + len(form["progress"]["completedFields"])
    values = fields * max(len(mark_sets), 1)
    for text in map(orjson.dumps, opened):
        if values > _MAX_VALUES:
            break
        # Counting separators is far faster than counting values. In prose, a space follows them.
        values += text.count(b",") - text.count(b", ") + text.count(b"[") + text.count(b"{")
    return values


def _scrubbed(record: FormRecord, budget: _ValidationBudget) -> Form:
    form = without_masked_answers(record.form) if _loses_masks(record) else record.form
    mark_sets = record.meta["marks"]
    # Untouch the scrubbed fields, so that nobody returns to errors in fields they had filled in.
    touched = [f for f in form["validation"]["touched"] if not _is_marked(split(f), mark_sets)]
    if (data := without_marked(form["data"], mark_sets)) != form["data"]:
        form = {**form, "data": data}  # Unchanged data stays the same object, which diffs faster.
    if not (result := budget.validate(record, form["data"])):
        result = last_result(form)
        for field in record.meta["refused"]:
            result.errors.pop(field, None)
        result.required = [f for f in result.required if not _is_marked(split(f)[:-1], mark_sets)]
    form = with_validation(form, result, touched, {})
    if True in mark_sets:
        form["submission"] = form["submission"].copy()
        form["submission"].pop("result", None)
    if rows := form.get("rows"):
        form["rows"] = {
            name: ids for name, ids in rows.items() if not _is_marked(_keys(name), mark_sets)
        }
    return with_review(form, _review(record))


def _review(record: FormRecord) -> dict[str, Review]:
    """Name the fields that an open form loses, and stop naming those inside a marked value."""
    form, mark_sets, data = record.form, record.meta["marks"], record.form["data"]
    review = {
        field: reason
        for field, reason in form.get("review", {}).items()
        if not (field and _is_marked(_keys(field)[:-1], mark_sets))
    }
    if form["status"] != "open":
        return review
    touched = set(form["validation"]["touched"])
    cleared = [
        field
        for marks in mark_sets
        for field in _marked_answers(data, marks)
        # An untouched false is a default, not an answer.
        if field in touched or value_at(data, field) is not False
    ]
    if _loses_masks(record):
        cleared += masked_fields(data)
    return review | dict.fromkeys(cleared, "cleared")


def _is_marked(path: Path, mark_sets: list[Marks]) -> bool:
    return True in marks_under(mark_sets, path)


def _keys(name: str) -> list[str]:
    """The path of a field that may have row ids in it. All rows of a list have the same marks."""
    return ["0" if key.startswith("#") else key for key in split(name)]


def _marked_answers(value: Any, marks: Marks, field: str = "") -> Iterator[str]:
    """The outermost marked fields that have an answer. The keys inside them are sensitive too."""
    if not marks or without_empty(value) is None:
        return
    has_marked_rows = type(value) is list and marks_at(marks, [0]) is True
    if is_fully_marked(value, marks) or is_mask(value) or has_marked_rows:
        yield field
        return
    for key, item in children(value):
        yield from _marked_answers(item, marks_at(marks, [key]), join(field, key))


def _steps(old: Form, new: Form) -> list[Step]:
    """Keys inside a sensitive value are sensitive too, so no step's path may contain one."""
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


def _emptying_steps(form: Form, result: ValidationResult | None) -> list[Step]:
    """The last resort: a few steps that take every answer out of a form of any size."""
    path = ("forms", form["id"])
    progress = with_validation(form, result or ValidationResult({}, [], {}, {}), (), {})["progress"]
    if json_size(progress) > KIB:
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
