"""A schema means what its draft says."""

import pytest

from harness import refused

TEXT = {"type": "string"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
CARD = {"properties": {"card": TEXT, "zip": TEXT}, "dependencies": {"card": ["zip"]}}


async def start(tab, schema, **args):
    await tab.op("form.start", formId="f", formType="t", schema=schema, **args)
    return tab.state["forms"]["f"]


async def errors(tab, schema, **data):
    await start(tab, schema, data=data, reset=True)
    await tab.op("form.submit", formId="f")
    return tab.state["forms"]["f"]["validation"]["errors"]


@pytest.mark.parametrize(
    "draft",
    [
        {},
        DRAFT_7,
        {"$schema": "https://json-schema.org/draft-04/schema"},
        {"$schema": "http://json-schema.org/draft-06/schema"},
        {"$schema": "https://json-schema.org/draft/2019-09/schema#"},
        {"$schema": "http://json-schema.org/schema#"},
    ],
)
async def test_old_keywords_are_honoured(tab, draft):
    above = {"minimum": 0, "exclusiveMinimum": True, "maximum": 9, "exclusiveMaximum": False}
    schema = draft | {
        "id": "urn:form#",
        "definitions": {"short": {"id": "#short", "maxLength": 1}},
        "parts": {"above": above},
        "properties": {
            "pair": {"$id": "#/properties/pair", "items": [TEXT], "additionalItems": above},
            "first": {"$ref": "#/properties/pair/items/0"},
            "rest": {"$ref": "urn:form#/properties/pair/additionalItems"},
            "short": {"$ref": "#short"},
            "low": {"$ref": "#/parts/above"},
            "high": {"$id": "urn:high", **above},
            "items": {"$ref": "#/dependencies/low/properties/why"},
        },
        "dependencies": {
            "high": ["zip"],
            "low": {"properties": {"why": TEXT}, "required": ["why"]},
        },
    }
    data = {"pair": [1, 0], "first": 1, "rest": 10, "short": "ab", "low": 0, "high": 9, "items": 1}
    assert await errors(tab, schema, **data) == {
        **dict.fromkeys(["pair.0", "first", "items"], "Enter text."),
        **dict.fromkeys(["pair.1", "low"], "Enter more than 0."),
        **dict.fromkeys(["zip", "why"], "Fill in this field."),
        "rest": "Enter 9 or less.",
        "short": "Enter at most 1 character.",
    }
    seq = tab.seq
    for again in (schema, tab.state["forms"]["f"]["schema"], None):
        await start(tab, again)
    assert tab.seq == seq


async def test_names_and_values_that_look_like_keywords_stay(ada):
    value = {"id": "#a", "items": [1], "dependencies": {"a": ["b"]}}
    fields = {
        "dependencies": {"const": value},
        "id": {"enum": [value]},
        "items": {"default": value},
    }
    schema = DRAFT_7 | {"properties": fields}
    assert (await start(ada, schema))["schema"] == schema


async def test_rules_beside_a_reference_count_from_2019_and_marks_always(tab):
    text = {"$ref": "#/definitions/any", "maxLength": 1, "default": "ab", "x-secret": True}
    box = {"$ref": "#/definitions/any", "properties": {"pin": {"x-secret": True}}}
    schema = {"definitions": {"any": {}}, "properties": {"a": text, "box": box}}
    assert await errors(tab, DRAFT_7 | schema, box={"pin": "1"}) == {}
    assert await tab.query("secrets", formId="f") == {"a": "ab", "box.pin": "1"}
    for draft in ({}, {"$schema": "https://json-schema.org/draft/2019-09/schema"}):
        assert list(await errors(tab, draft | schema)) == ["a"]


async def test_a_recursive_reference_is_refused(ada):
    with refused("too_large", "refers to itself"):
        await start(ada, {"properties": {"child": {"$recursiveRef": "#"}}})


async def test_a_registered_schema_is_read_by_its_draft(server, tab):
    pair = {"properties": CARD["properties"] | {"pair": {"items": [TEXT]}}}
    server.wire.register_form("t", DRAFT_7 | CARD | pair)
    assert list(await errors(tab, None, card="1")) == ["zip"]


@pytest.mark.parametrize(
    ("stored", "required"),
    [
        (DRAFT_7 | CARD, ["zip"]),
        (CARD | {"$schema": "urn:mine"}, []),
        (CARD | {"dependencies": {"card": {"$ref": "#"}}}, []),
    ],
)
async def test_a_form_that_was_stored_unconverted_opens(server, tab, stored, required):
    await start(tab, {"properties": CARD["properties"]}, data={"card": "1"})
    export = await server.wire.export_session("s1")
    export["state"]["forms"]["f"]["schema"] = stored
    await server.wire.import_session("old", export)
    old = await server.tab("old")
    await old.op("form.set", formId="f", field="card", value="2")
    form = await start(old, stored)
    assert (form["data"], form["progress"]["requiredFields"]) == ({"card": "2"}, required)
