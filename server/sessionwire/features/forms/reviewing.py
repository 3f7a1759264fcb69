"""Answers that the person has to look at again, because they aren't what the page showed."""

from collections.abc import Iterator
from typing import Any

from sessionwire.protocol.state import Form, Review
from sessionwire.protocol.values import same

from .answers import answered
from .masks import is_mask
from .paths import join
from .sensitive import Marks, fits, marks_at
from .shape import Shape

_MAX_FIELDS = 100
"""With more, the whole form is named instead."""


def with_review(form: Form, review: dict[str, Review]) -> Form:
    new: Form = {**form, "review": review}
    if len(review) > _MAX_FIELDS:
        new["review"] = {"": next(iter(review.values()))}
    elif not review:
        del new["review"]
    return new


def differences(seen: Any, answers: Any, field: str = "", *, masks_match: bool) -> Iterator[str]:
    """A mask in what was seen stands for an answer that the page couldn't show."""
    if is_mask(seen):
        if not masks_match or answered(answers) is None:
            yield field
    elif type(answers) is dict and is_mask(answers):
        yield from [field] if answered(seen) is None else []
    elif {type(seen), type(answers)} <= {dict, type(None)}:
        seen, answers = seen or {}, answers or {}
        for key in seen | answers:
            inner = seen.get(key), answers.get(key), join(field, key)
            yield from differences(*inner, masks_match=masks_match)
    elif type(seen) is type(answers) is list and len(seen) == len(answers):
        for number, rows in enumerate(zip(seen, answers, strict=True)):
            yield from differences(*rows, join(field, number), masks_match=masks_match)
    elif not same(answered(seen), answered(answers)):
        yield field


def without_blank_rows(value: Any) -> Any:
    if type(value) is dict:
        return {key: without_blank_rows(item) for key, item in value.items()}
    if type(value) is list:
        return [without_blank_rows(row) for row in value if answered(row) is not None]
    return value


def named(shape: Shape, value: Any) -> Any:
    """Without what an earlier schema left behind, which no page draws."""
    if type(value) is list and shape.has_rows:
        return [named(shape.row(number), row) for number, row in enumerate(value)]
    if type(value) is not dict or not shape.names or is_mask(value):
        return value
    children = ((key, shape.child(key)) for key in value)
    return {key: named(child, value[key]) for key, child in children if child}


def marked_answers(value: Any, marks: Marks, field: str = "") -> Iterator[str]:
    """The outermost marked fields that have an answer. The keys inside them are sensitive too."""
    if not marks or answered(value) is None:
        return
    if not fits(value, marks) or is_mask(value) or (type(value) is list and marks[1] is True):  # type: ignore[index]
        yield field
        return
    for key, item in value.items() if type(value) is dict else enumerate(value):
        yield from marked_answers(item, marks_at(marks, [key]), join(field, key))
