"""Typing into a form: drafts, errors, progress, nested fields and rows."""

import json

import pytest

from harness import refused

TEXT = {"type": "string"}
LEAD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 2},
        "email": {"type": "string", "format": "email"},
        "age": {"type": "integer", "minimum": 0},
        "news": {"type": "boolean"},
        "terms": {"const": True},
    },
    "required": ["name", "email", "terms"],
    "x-steps": [["name", "email"], ["age", "news", "terms"]],
}
POLICY = {
    "properties": {
        "address": {"$ref": "#/$defs/Address"},
        "billing": {"$ref": "#/$defs/Address"},
        "drivers": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"name": {"type": "string", "minLength": 2}, "note": TEXT},
                "required": ["name"],
            },
        },
        "tags": {"type": "array", "items": {"type": "string", "minLength": 2}},
        "v1.2": {"type": "integer"},
    },
    "required": ["address"],
    "$defs": {
        "Address": {
            "type": "object",
            "properties": {"city": TEXT, "zip": {"type": "string", "pattern": "^[0-9]{5}$"}},
            "required": ["city", "zip"],
        }
    },
}
FILL_IN = "Fill in this field."


async def start(tab, schema, **args):
    await tab.op("form.start", formId="f", formType="t", schema=schema, **args)


async def put(tab, field, value):
    return await tab.op("form.set", formId="f", field=field, value=value)


def form(tab):
    return tab.state["forms"]["f"]


def errors(tab):
    return form(tab)["validation"]["errors"]


def progress(tab):
    return form(tab)["progress"]


async def test_an_invalid_draft_is_stored_and_only_touched_fields_show_errors(ada):
    await start(ada, LEAD)
    event = await put(ada, "email", "a@")
    assert event["name"] == "form-progress"
    assert event["data"] == {"formId": "f", "field": "email", "completion": 0}
    assert form(ada) == {
        "id": "f",
        "formType": "t",
        "schema": LEAD,
        "status": "open",
        "startedAt": ada.events[0]["at"],
        "lastUpdatedAt": event["at"],
        "data": {"email": "a@"},
        "validation": {
            "errors": {"email": "Enter an email address."},
            "warnings": {},
            "touched": ["email"],
        },
        "progress": {
            "requiredFields": ["name", "email", "terms"],
            "completedFields": [],
            "completion": 0,
            "currentStep": 1,
            "totalSteps": 2,
        },
        "submission": {"attempts": 0},
    }


@pytest.mark.parametrize(("schema", "field"), [(LEAD, "name"), (POLICY, "address.city")])
async def test_a_keystroke_is_a_small_patch_and_a_repeat_is_none(server, ada, schema, field):
    await start(ada, schema)
    await put(ada, field, "Ad")
    await server.clock.advance(1)
    event = await put(ada, field, "Ada")
    assert event["patch"] == [
        ["set", ["forms", "f", "data", *field.split(".")], "Ada"],
        ["set", ["forms", "f", "lastUpdatedAt"], event["at"]],
    ]
    assert await put(ada, field, "Ada") is None


async def test_two_tabs_keep_different_fields_and_agree_on_the_same_one(ada, tab):
    await start(ada, LEAD)
    await put(ada, "name", "Ada")
    await put(tab, "age", 36)
    await put(tab, "name", "Augusta")
    await ada.sync()
    assert form(ada) == form(tab)
    assert form(ada)["data"] == {"name": "Augusta", "age": 36}


async def test_zero_and_false_are_answers_but_a_box_that_must_be_ticked_is_not_done(ada):
    await start(ada, LEAD)
    for field, value in {"age": 0, "news": False, "terms": False, "name": "Ada"}.items():
        await put(ada, field, value)
    assert progress(ada)["completedFields"] == ["age", "news", "name"]
    assert errors(ada) == {"terms": "Tick this box to continue."}
    assert progress(ada)["completion"] == 33
    assert (await put(ada, "terms", True))["data"]["completion"] == 66
    assert await put(ada, "terms", 1), "1 is not true"
    assert "terms" in errors(ada)


@pytest.mark.parametrize("empty", [None, "", " \t", [], {}, {"a": {"b": " "}}])
async def test_an_empty_value_counts_as_missing(ada, empty):
    await start(ada, LEAD, data={"age": 3, "name": "Ada"})
    await put(ada, "age", empty)
    await put(ada, "name", empty)
    assert errors(ada) == {"name": FILL_IN}
    assert progress(ada)["completedFields"] == []
    assert form(ada)["data"] == ({} if empty is None else {"age": empty, "name": empty})


async def test_with_nothing_required_completion_counts_every_field(ada):
    await start(ada, {"properties": {"a": TEXT, "b": {"properties": {"c": TEXT, "d": TEXT}}}})
    assert (await put(ada, "a", "x"))["data"]["completion"] == 33
    assert (await put(ada, "b.c", "x"))["data"]["completion"] == 66


@pytest.mark.parametrize(
    "field", ["nope", "", "address.nope", "address.zip.0", "address.", "drivers.01", "v1.2"]
)
async def test_a_field_that_the_schema_does_not_name_is_invalid(ada, field):
    await start(ada, POLICY)
    with refused("invalid", json.dumps(field)):
        await put(ada, field, "x")


async def test_a_form_with_no_schema_takes_any_field(ada):
    await ada.op("form.start", formId="f", formType="t")
    await put(ada, "__proto__.x", 1)
    assert form(ada)["data"] == {"__proto__": {"x": 1}}


async def test_depth_adds_up_over_the_path_and_the_value(serve):
    tab = await (await serve(max_depth=4)).tab()
    await start(tab, {})
    await put(tab, "a.b.c", [1])
    for field, value in [("a.b.c", [[1]]), ("v.w.x.y.z", 1)]:
        with refused("invalid", "at most 4 levels"):
            await put(tab, field, value)
    with refused("invalid", "at most 4 levels"):
        await tab.op("form.insert", formId="f", field="a.b.c", value={})


async def test_an_objects_fields_are_required_once_it_is_required_or_started(ada):
    await start(ada, POLICY)
    assert progress(ada)["requiredFields"] == ["address.city", "address.zip"]
    await put(ada, "billing.zip", "1")
    assert form(ada)["data"] == {"billing": {"zip": "1"}}
    assert errors(ada) == {"billing.zip": "Enter this in the expected format."}
    assert progress(ada)["requiredFields"][2:] == ["billing.city", "billing.zip"]
    await put(ada, "billing.zip", "")
    assert errors(ada) == {}
    rejected = await ada.op("form.submit", formId="f")
    assert rejected["data"]["fields"] == ["address.city", "address.zip"]


async def test_setting_an_object_shows_its_invalid_answers_but_not_the_missing(ada):
    await start(ada, POLICY)
    await put(ada, "address", {"zip": "1", "city": None})
    assert form(ada)["data"] == {"address": {"zip": "1"}}
    assert list(errors(ada)) == ["address.zip"]


async def test_odd_names_keep_their_errors(ada):
    names = {"v1.2": r"v1\.2", "007": "007", "8": "8", "a/b~": "a/b~", "+1": "+1"}
    await start(ada, {"properties": {name: {"type": "integer"} for name in names}, "allOf": [{}]})
    for field in names.values():
        await put(ada, field, "x")
    assert form(ada)["data"] == dict.fromkeys(names, "x")
    assert errors(ada) == dict.fromkeys(names.values(), "Enter a whole number.")


async def test_rows_move_up_with_their_errors(ada):
    await start(ada, POLICY)
    for name in ["Ada", "B", "Cy", "D"]:
        await ada.op("form.insert", formId="f", field="drivers", value={"name": name})
    assert list(errors(ada)) == ["drivers.1.name", "drivers.3.name"]
    event = await ada.op("form.remove", formId="f", field="drivers.1")
    assert event["data"]["field"] == "drivers.1"
    assert event["patch"][0] == ["del", ["forms", "f", "data", "drivers", 1]]
    assert list(errors(ada)) == ["drivers.2.name"]
    assert sorted(progress(ada)["completedFields"]) == ["drivers.0.name", "drivers.1.name"]


async def test_an_empty_row_keeps_its_place(ada):
    await start(ada, POLICY, data={"address": {"city": "Bath", "zip": "12345"}})
    await ada.op("form.insert", formId="f", field="drivers", value={})
    await put(ada, "tags", ["ab", "c"])
    await put(ada, "tags.0", None)
    assert form(ada)["data"]["tags"] == ["", "c"]
    assert list(errors(ada)) == ["tags.1"]
    await ada.op("form.submit", formId="f")
    assert errors(ada) == {"tags.1": "Enter at least 2 characters.", "drivers.0.name": FILL_IN}


async def test_rows_must_exist_and_only_lists_have_them(ada):
    await start(ada, POLICY, data={"tags": ["ab"]})
    for field in ["drivers.0.name", "tags.1"]:
        with refused("not_found", field):
            await put(ada, field, "x")
    with refused("not_found"):
        await ada.op("form.remove", formId="f", field="tags.1")
    with refused("invalid", "not a row"):
        await ada.op("form.remove", formId="f", field="tags")
    with refused("invalid", "not a list"):
        await ada.op("form.insert", formId="f", field="address", value=1)


async def test_a_field_required_in_some_cases_blocks_only_those(ada):
    schema = {
        "properties": {"married": {"type": "boolean"}, "spouse": TEXT, "card": TEXT, "cvc": TEXT},
        "if": {"properties": {"married": {"const": True}}, "required": ["married"]},
        "then": {"required": ["spouse"]},
        "dependentRequired": {"card": ["cvc"]},
    }
    await start(ada, schema)
    await put(ada, "married", True)
    await put(ada, "card", "4242")
    await put(ada, "cvc", "123")
    assert progress(ada)["requiredFields"] == ["spouse", "cvc"]
    assert (await ada.op("form.submit", formId="f"))["data"]["fields"] == ["spouse"]
    await put(ada, "married", False)
    assert errors(ada) == {}
    assert progress(ada)["completion"] == 100
    assert (await ada.op("form.submit", formId="f"))["name"] == "form-submitted"


async def test_own_messages_replace_ours_and_warnings_block_nothing(ada):
    age = {
        "type": "integer",
        "x-message": "How old are you?",
        "x-warn": {"schema": {"$ref": "#/$defs/Likely"}, "message": "Are you sure?"},
    }
    schema = {"properties": {"age": age}, "$defs": {"Likely": {"maximum": 110}}}
    await start(ada, schema, data={"age": 200})
    assert form(ada)["validation"]["warnings"] == {}
    await put(ada, "age", "old")
    assert errors(ada) == {"age": "How old are you?"}
    assert (await put(ada, "age", 150))["data"]["completion"] == 100
    assert form(ada)["validation"]["warnings"] == {"age": "Are you sure?"}
    assert (await ada.op("form.submit", formId="f"))["name"] == "form-submitted"


async def test_steps_run_from_one_to_the_last(ada):
    await start(ada, LEAD)
    assert await ada.op("form.step", formId="f", step=1) is None
    event = await ada.op("form.step", formId="f", step=2)
    assert event["data"] == {"formId": "f", "completion": 0}
    assert progress(ada)["currentStep"] == 2
    for step in (0, 3):
        with refused("invalid", "from 1 to 2"):
            await ada.op("form.step", formId="f", step=step)
