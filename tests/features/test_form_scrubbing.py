"""What the idle timeout takes out of forms, and what it leaves."""

import json

import pytest

from harness import Tab
from sessionwire.protocol.state import empty_state

TEXT = {"type": "string"}
PRIVATE = {"type": "string", "x-sensitive": True}
OPEN = {"properties": {"name": TEXT, "ssn": TEXT}, "required": ["name", "ssn"]}
MARKED = OPEN | {"properties": {"name": TEXT, "ssn": PRIVATE}}
SSN = "078-05-1120"
DATA = {"name": "Ada", "ssn": SSN}


async def start(tab, schema, form_id="f", **args):
    return await tab.op("form.start", formId=form_id, formType="t", schema=schema, **args)


async def put(tab, field, value):
    await tab.op("form.set", formId="f", field=field, value=value)


async def time_out(server, tab):
    """Let the session go idle, check that the value is gone for good, and return the form."""
    assert SSN.encode() in server.stored_bytes()
    await server.clock.advance(30 * 60)
    events = await tab.sync()
    assert events[-1]["name"] == "session-timeout"
    form = await tab.query("form", formId="f")
    assert SSN not in json.dumps([events, tab.state, form])
    assert SSN.encode() not in server.stored_bytes()
    return form


async def test_a_sensitive_field_is_removed_and_the_others_stay(server, tab):
    await start(tab, MARKED)
    await put(tab, "name", "Ada")
    await put(tab, "ssn", SSN)
    form = await time_out(server, tab)
    assert form["data"] == {"name": "Ada"}
    assert form["validation"] == {"errors": {}, "warnings": {}, "touched": ["name"]}
    assert (form["progress"]["completedFields"], form["progress"]["completion"]) == (["name"], 50)
    await put(tab, "ssn", SSN)
    assert (await time_out(server, tab))["data"] == {"name": "Ada"}


async def test_marks_reach_through_references_unions_rows_and_maps(server, tab):
    person = {"$ref": "#/$defs/Person"}
    schema = {
        "properties": {
            "owner": {"anyOf": [person, {"type": "null"}]},
            "drivers": {"type": "array", "items": person},
            "cards": {"type": "array", "items": PRIVATE},
            "pair": {"prefixItems": [PRIVATE, TEXT]},
            "ids": {"properties": {"label": TEXT}, "additionalProperties": PRIVATE},
            "accounts": {"additionalProperties": {"type": "integer"}, "x-sensitive": True},
        },
        "if": {"required": ["owner"]},
        "else": {"properties": {"code": PRIVATE}},
        "$defs": {"Person": MARKED},
    }
    await start(tab, schema)
    for field, value in {
        "owner": DATA,
        "drivers": [DATA, {"ssn": SSN}],
        "cards": [SSN],
        "pair": [SSN, "kept"],
        "ids": {"label": "kept", "us": SSN},
        f"accounts.{SSN}": "a key is part of the value",
        "code": SSN,
    }.items():
        await put(tab, field, value)
    assert (await time_out(server, tab))["data"] == {
        "owner": {"name": "Ada"},
        "drivers": [{"name": "Ada"}, {}],
        "ids": {"label": "kept"},
    }


async def test_a_sensitive_form_loses_every_answer_but_is_not_submitted_twice(server, tab):
    schema = OPEN | {"x-sensitive": True}
    await start(tab, schema, data=DATA)
    await tab.op("form.submit", formId="f")
    await tab.op("form.complete", formId="f", result={"echo": SSN})
    assert (await time_out(server, tab))["data"] == {}
    await start(tab, schema)
    assert await tab.op("form.submit", formId="f") is None


async def test_a_value_that_was_removed_or_quoted_by_the_backend_goes_too(server, tab):
    await start(tab, MARKED, data=DATA)
    await put(tab, "ssn", None)
    await tab.op("form.fail", formId="f", errors={"": f"{SSN} is in use."})
    await time_out(server, tab)
    await put(tab, "name", "Augusta")


@pytest.mark.parametrize("way", ["deploy", "reset", "clean-up"])
async def test_a_field_once_sensitive_stays_so(server, tab, way):
    await start(tab, MARKED)
    if way == "clean-up":
        await tab.op("form.complete", formId="f")
        await server.clock.advance(5 * 60)
    await start(tab, OPEN, reset=way != "deploy")
    await server.restart()
    tab = await server.tab()
    await put(tab, "ssn", SSN)
    assert (await time_out(server, tab))["data"] == {}


@pytest.mark.parametrize("status", ["open", "submitted", "completed", "cleaned up"])
async def test_a_deploy_makes_a_stored_value_sensitive(server, tab, status):
    await start(tab, OPEN, data=DATA)
    if status != "open":
        await tab.op("form.submit" if status == "submitted" else "form.complete", formId="f")
    if status == "cleaned up":
        await server.clock.advance(60 * 60)
    await start(tab, MARKED)
    assert await start(tab, MARKED) is None
    assert (await time_out(server, tab))["data"] == {"name": "Ada"}


async def test_an_archived_form_is_scrubbed_after_a_reset_replaced_it(server, tab):
    await start(tab, OPEN, data=DATA)
    await tab.op("form.complete", formId="f")
    await start(tab, MARKED, reset=True)
    await time_out(server, tab)


async def test_queries_show_the_marks_that_came_after_a_form_was_archived(tab):
    await start(tab, OPEN, data=DATA)
    await tab.op("form.complete", formId="f")
    await start(tab, MARKED, reset=True)
    [archived] = (await tab.query("completedForms"))["forms"]
    assert archived["alsoSensitive"] == {"allOf": [{"properties": {"ssn": {"x-sensitive": True}}}]}
    assert await tab.query("form", formId="f") == tab.state["forms"]["f"]


async def test_a_form_with_nothing_sensitive_is_left_alone(server, tab):
    await start(tab, MARKED, data={"name": "Ada"})
    await server.clock.advance(30 * 60)
    [event] = await tab.sync()
    assert all(step[1][0] != "forms" for step in event["patch"])
    late = Tab(await server.peer(), "s1")
    late.state = empty_state("s1")
    assert (await late.subscribe(late.position))["resumed"]


async def test_the_timeout_fits_in_a_frame_however_much_there_is_to_scrub(server, tab):
    schema = {
        "properties": {"rows": {"items": {"properties": OPEN["properties"] | {"s": PRIVATE}}}}
    }
    rows = [{"name": "n" * 200, "s": SSN}] * 1000
    await start(tab, MARKED, data=DATA)
    for number in range(8):
        await start(tab, schema, f"{number:0128}", data={"rows": rows})
    assert (await time_out(server, tab))["data"] == {"name": "Ada"}
    left = [form["data"] for form in tab.state["forms"].values()]
    assert {"rows": [{"name": "n" * 200}] * 1000} in left
    assert {} in left


SECRET_INSIDE = {"type": "object", "properties": {"b": {"x-sensitive": True}}}


@pytest.mark.parametrize(
    ("field", "draft"),
    [
        (SECRET_INSIDE, "hush"),
        (SECRET_INSIDE, [{"b": "hush"}]),
        ({"type": "array", "items": SECRET_INSIDE}, {"b": "hush"}),
        ({"type": "array", "prefixItems": [{}, {"x-sensitive": True}]}, ["hush"]),
    ],
)
async def test_a_sensitive_value_in_the_wrong_place_goes_too(server, tab, field, draft):
    schema = {"type": "object", "properties": {"a": field}}
    await tab.op("form.start", formId="f", formType="t", schema=schema)
    await tab.op("form.set", formId="f", field="a", value=draft)
    await server.clock.advance(minutes=30)
    await tab.sync()
    assert b"hush" not in server.stored_bytes()
