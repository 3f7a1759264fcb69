"""Seeded random schemas and edits, against what must always hold."""

import random
from contextlib import suppress

import jsonschema
import pytest

from harness import Refused
from harness.extra import seeds

KINDS = [
    {"type": "string", "minLength": 2, "pattern": "^a"},
    {"type": "string", "x-message": "Words, please."},
    {"type": "integer", "minimum": 1, "x-warn": {"schema": {"maximum": 5}, "message": "So many?"}},
    {"anyOf": [{"type": "number", "x-message": "A number."}, {"type": "null"}]},
    {"oneOf": [{"const": "ab"}, {"type": "integer"}]},
    {"$ref": "#/$defs/Short"},
    {"const": True},
    {"enum": ["ab", 0]},
]
PERSON = {"type": "object", "properties": {"a": KINDS[0], "b": KINDS[2]}, "required": ["a"]}
NESTED = [PERSON, {"type": "array", "items": PERSON}, {"anyOf": [PERSON, {"type": "null"}]}]
VALUES = [None, "", " ", "a", "ab", "ab", "abcd", 0, 1, 9, 1.5, True, False, [], {"a": "ab"}, [{}]]


def random_schema(rng, kinds):
    return {
        "properties": {name: rng.choice(kinds) for name in "abcd"},
        "required": rng.sample("abcd", rng.choice([0, 1, 3])),
        "$defs": {"Short": {"type": "string", "maxLength": 2, "x-message": "Shorter."}},
    }


@pytest.mark.parametrize("seed", seeds(0, 1))
async def test_checking_one_field_agrees_with_checking_them_all(tab, seed):
    rng = random.Random(seed)
    for _ in range(5):
        schema = random_schema(rng, KINDS + rng.choice([[], NESTED]))
        # A condition, even one that says nothing, makes every edit validate the whole form.
        for form_id, source in {"short": schema, "long": schema | {"allOf": [{}]}}.items():
            await tab.op("form.start", formId=form_id, formType="t", schema=source, reset=True)
        for _ in range(30):
            edit = {"field": rng.choice("abcd"), "value": rng.choice(VALUES)}
            events = [await tab.op("form.set", formId=f, **edit) for f in ("short", "long")]
            assert bool(events[0]) == bool(events[1])
            short, long = tab.state["forms"]["short"], tab.state["forms"]["long"]
            for key in ("data", "validation", "progress"):
                assert short[key] == long[key], (schema, edit)


def answers(value):
    if isinstance(value, dict):
        kept = {key: answers(item) for key, item in value.items()}
        return {key: item for key, item in kept.items() if item not in (None, "", [], {})}
    if isinstance(value, list):
        return [answers(row) for row in value]
    return value.strip() if isinstance(value, str) else value


@pytest.mark.parametrize("seed", seeds(0, 1))
async def test_another_validator_agrees_with_each_submit(tab, seed):
    rng = random.Random(seed)
    for _ in range(10):
        schema = random_schema(rng, KINDS + NESTED * 3)
        schema |= {"if": {"required": ["a"]}, "then": {"required": [rng.choice("bcd")]}}
        await tab.op("form.start", formId="f", formType="t", schema=schema, reset=True)
        for _ in range(12):
            field = rng.choice("abcd") + rng.choice(["", "", ".a", ".b", ".0", ".0.a"])
            op = rng.choice(["form.set"] * 4 + ["form.insert", "form.remove"])
            args = {} if op == "form.remove" else {"value": rng.choice(VALUES)}
            with suppress(Refused):
                await tab.op(op, formId="f", field=field, **args)
            form = tab.state["forms"]["f"]
            assert form["validation"]["errors"].keys() <= set(form["validation"]["touched"])
            validator, draft = jsonschema.Draft202012Validator(schema), answers(form["data"])
            if (await tab.op("form.submit", formId="f"))["name"] == "form-submitted":
                assert validator.is_valid(tab.state["forms"]["f"]["data"]), (schema, draft)
            else:
                assert not validator.is_valid(draft), (schema, draft)
            await tab.op("form.fail", formId="f")
