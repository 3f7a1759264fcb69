"""Which schemas a form takes, and how their keywords are checked and worded."""

import json
from datetime import date
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from harness import refused

TEXT = {"type": "string"}


async def start(tab, schema, **args):
    await tab.op("form.start", formId="f", formType="t", schema=schema, reset=True, **args)


async def error_of(tab, field, value):
    await tab.op("form.set", formId="f", field=field, value=value)
    return tab.state["forms"]["f"]["validation"]["errors"].get(field)


def required(tab):
    return tab.state["forms"]["f"]["progress"]["requiredFields"]


class Plan(Enum):
    BASIC = "basic"
    FULL = "full"


class Driver(BaseModel):
    name: str = Field(min_length=2)
    born: date | None = None


class Card(BaseModel):
    kind: Literal["card"]
    number: str = Field(pattern=r"^\d{16}$")


class Invoice(BaseModel):
    kind: Literal["invoice"]
    company: str


class Quote(BaseModel):
    model_config = ConfigDict(extra="forbid")
    plan: Plan
    owner: Driver
    partner: Driver | None = None
    others: list[Driver] = []
    payment: Card | Invoice = Field(discriminator="kind")
    miles: dict[str, int] = {}
    spot: tuple[float, float] | None = None
    age: int | None = Field(None, ge=18, json_schema_extra={"x-message": "Adults only."})


async def test_a_pydantic_model_is_a_form(ada):
    await start(ada, Quote.model_json_schema())
    assert required(ada) == ["plan", "owner.name", "payment.kind"]
    assert await error_of(ada, "payment.kind", "card") is None
    assert required(ada) == ["plan", "owner.name", "payment.kind", "payment.number"]
    for field, bad, error, good in [
        ("plan", "gold", "Choose one of the options.", "full"),
        ("owner.name", "A", "Enter at least 2 characters.", "Ada"),
        ("partner.born", "soon", "Enter a date.", "1815-12-10"),
        ("partner.name", "", "Fill in this field.", "Bob"),
        ("payment.kind", "cash", "Choose one of the options.", "card"),
        ("payment.number", "42", "Enter this in the expected format.", "42" * 8),
        ("miles.2024", "far", "Enter a whole number.", 9000),
        ("spot", [1], "Add at least 2 items.", [1, 2]),
        ("spot.1", "x", "Enter a number.", 0.5),
        ("age", 17, "Adults only.", 36),
    ]:
        assert await error_of(ada, field, bad) == error
        assert await error_of(ada, field, good) is None
    await ada.op("form.insert", formId="f", field="others", value={"name": "Cy", "born": ""})
    assert (await ada.op("form.submit", formId="f"))["name"] == "form-submitted"
    assert Quote.model_validate(ada.state["forms"]["f"]["data"]).others == [Driver(name="Cy")]


async def test_errors_are_plain_words_that_never_repeat_the_value(ada):
    for keywords, value, error in [
        ({"maxLength": 1}, "hunter2", "Enter at most 1 character."),
        ({"minimum": 1.5}, 1, "Enter 1.5 or more."),
        ({"exclusiveMaximum": 10.0}, 77, "Enter less than 10."),
        ({"multipleOf": 0.01}, 19.99, None),
        ({"multipleOf": 0.01}, 19.999, "Enter a multiple of 0.01."),
        ({"type": ["null", "number"]}, "hunter2", "Enter a number."),
        ({"format": "uri"}, "hunter2", "Enter a full web address."),
        ({"format": "password"}, "hunter2", None),
        ({"uniqueItems": True}, [7, 7], "Remove the repeated items."),
        ({"not": {"const": "hunter2"}}, "hunter2", "Check this answer."),
        ({"oneOf": [TEXT, {"minLength": 1}]}, "hunter2", "Check this answer."),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, "hunter2", "Choose one of the options."),
        ({"pattern": "^(a+)+$"}, "a" * 5000 + "!", "Enter this in the expected format."),
        (False, "hunter2", "Leave this field out."),
    ]:
        await start(ada, {"properties": {"a": keywords}})
        assert await error_of(ada, "a", value) == error, keywords


async def test_times_may_be_written_as_html_inputs_write_them(ada):
    await start(ada, {"properties": {"at": {"format": "date-time"}, "t": {"format": "time"}}})
    for time in ["09:30", "09:30:15", "09:30:15.250", "09:30:15Z", "09:30:15+02:00"]:
        assert await error_of(ada, "t", time) is None
        assert await error_of(ada, "at", f"2026-02-28T{time}") is None
    for field, text in [("t", "25:00"), ("t", "2026-02-28T09:30"), ("at", "2026-02-30T09:30")]:
        assert await error_of(ada, field, text)


async def test_formats_take_what_people_rightly_type(ada):
    for name, good, bad in [
        ("uri", "https://example.org/wiki/Köln", "example.org/wiki/Köln"),
        ("uri", "https://köln.example/?tags[]=a|b", "https://exa|mple.org"),
        ("uri", "http://[::1]/ü", "https://example.org/a b"),
        ("uri-reference", "/wiki/Köln", "\\wiki"),
        ("email", "Jörg@Müller.example", "jörg@"),
        ("email", "o'brien+news@example.org", "a b@example.org"),
        ("hostname", "Öl.example", "öl..example"),
        ("date-time", "2026-02-28 09:30+02:00", "2026-02-28 09:30+25:00"),
    ]:
        await start(ada, {"properties": {"a": {"format": name}}})
        assert await error_of(ada, "a", good) is None, good
        assert await error_of(ada, "a", bad), bad


async def test_a_number_that_came_as_text_for_its_length_is_called_too_long(ada):
    whole = {"type": "integer"}
    await start(ada, {"properties": {"a": whole, "b": {"anyOf": [whole, {"type": "null"}]}}})
    for field in "ab":
        assert "too many digits" in await error_of(ada, field, "-1234567890123456789")
        assert await error_of(ada, field, "12") == "Enter a whole number."


async def test_one_of_two_fields_is_an_error_of_the_whole_form(ada):
    either = [{"required": ["email"]}, {"required": ["phone"]}]
    await start(ada, {"properties": {"email": TEXT, "phone": TEXT}, "anyOf": either})
    assert (await ada.op("form.submit", formId="f"))["data"]["fields"] == [""]
    await error_of(ada, "phone", "1")
    assert ada.state["forms"]["f"]["validation"]["errors"] == {}


async def test_references_inside_the_schema_are_followed(ada):
    references = ["#/$defs/a~1b%20c", "#short", "urn:form#short", "#/$defs/any/allOf/0"]
    short = {"$anchor": "short", "maxLength": 1}
    schema = {
        "$id": "urn:form",
        "properties": {f"f{n}": {"$ref": reference} for n, reference in enumerate(references)},
        "$defs": {"a/b c": short, "any": {"allOf": [{"maxLength": 1}]}},
    }
    await start(ada, schema)
    for field in schema["properties"]:
        assert await error_of(ada, field, "long") == "Enter at most 1 character."


async def test_no_reference_leaves_the_schema(server, ada, tmp_path):
    (file := tmp_path / "name.json").write_text(json.dumps(TEXT))
    for reference in [file.as_uri(), f"{server.url}/v1/schema.json", "name.json#/a"]:
        with refused("invalid", "leaves the schema"):
            await start(ada, {"properties": {"a": {"$ref": reference}}})


async def test_a_malformed_schema_is_refused_with_the_place_of_the_mistake(ada):
    for keywords, naming in [
        ({"type": "text"}, "#/properties/a/type"),
        ({"minimum": "1"}, "#/properties/a/minimum"),
        ({"required": "b"}, "#/properties/a/required"),
        ({"items": 1}, "#/properties/a/items"),
        ({"dependencies": ["b"]}, "dependencies"),
        ({"allOf": TEXT}, "list of schemas"),
        ({"pattern": "(?=a)"}, "lookaround"),
        ({"$ref": "#/$defs/Missing"}, "not in the schema"),
        ({"$dynamicRef": "#a"}, "Use $ref"),
        ({"$id": "urn:inner", "$ref": "#/$defs/a"}, "$id"),
        ({"x-secret": 1}, "true or false"),
        ({"x-sensitive": "yes"}, "true or false"),
        ({"x-message": 1}, "must be text"),
        ({"x-warn": {"message": "Hm."}}, "x-warn"),
        ({"x-warn": {"message": "Hm.", "schema": {"type": 1}}}, "x-warn/schema/type"),
    ]:
        with refused("invalid", naming):
            await start(ada, {"properties": {"a": keywords}})
    for keywords, naming in [
        ({"type": "array"}, '"object"'),
        ({"required": "a"}, "#/required"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "not a draft"),
        ({"x-steps": ["a"]}, "list of lists"),
        ({"x-steps": [["b"]]}, '"b"'),
    ]:
        with refused("invalid", naming):
            await start(ada, {"properties": {"a": TEXT}} | keywords)
    assert ada.seq == 0


class Tree(BaseModel):
    children: list["Tree"]


def chain(length, link):
    links = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return {"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": links | {f"d{length}": TEXT}}


def fields(count):
    return {"properties": {f"f{n}": {} for n in range(count)}}


TOO_LARGE = {
    "refers to itself": Tree.model_json_schema(),
    "10,000 subschemas": chain(40, lambda link: {"allOf": [link, link]}),
    "subschemas deep": chain(3000, lambda link: link),
    "1,000 characters": {"properties": {"a" * 1001: TEXT}},
    "pairs": fields(1000) | {"allOf": [{"additionalProperties": {}}] * 1000},
}


@pytest.mark.parametrize("naming", TOO_LARGE)
async def test_a_schema_that_would_take_too_much_work_is_refused(ada, naming):
    with refused("too_large", naming):
        await start(ada, TOO_LARGE[naming])


async def test_the_limit_is_ten_thousand_subschemas(ada):
    await start(ada, fields(9999))
    with refused("too_large", "10,000 subschemas"):
        await start(ada, fields(10_000))


async def test_rows_count_against_the_work_of_validating(ada):
    await start(ada, {"properties": {"rows": {"items": fields(1000)}}})
    with refused("too_large", "fewer rows"):
        await error_of(ada, "rows", [{}] * 10_000)


async def test_a_long_value_counts_once_for_each_subschema_that_it_could_fail(ada):
    await start(ada, {"properties": {"a": {"allOf": [{"maxLength": 1}] * 2000}}})
    with refused("too_large", "shorter values"):
        await error_of(ada, "a", "x" * 200_000)
