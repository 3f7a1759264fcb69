"""Resets and stale masks, where they meet read-only, secret and sensitive values."""

import pytest

MASK = {"$secret": True}
FIELDS = {
    "name": {"type": "string"},
    "price": {"type": "integer", "readOnly": True},
    "token": {"type": "string", "readOnly": True, "x-secret": True},
    "pin": {"type": "string", "x-secret": True},
    "ssn": {"type": "string", "x-sensitive": True},
    "codes": {"type": "array", "items": {"type": "string"}, "x-sensitive": True},
}


async def start(tab, **data):
    schema = {"properties": FIELDS}
    await tab.op("form.start", formId="f", formType="t", schema=schema, data=data, reset=True)


@pytest.mark.parametrize(
    ("op", "args"), [("form.reset", {}), ("form.start", {"formType": "t", "reset": True})]
)
async def test_a_reset_keeps_what_the_backend_last_wrote(ada, tab, op, args):
    await start(tab, price=10, token="abc")
    await tab.op("form.set", formId="f", field="price", value=20)
    await ada.op(op, formId="f", **args)
    assert ada.state["forms"]["f"]["data"] == {"price": 20, "token": MASK}
    assert await tab.query("secrets", formId="f") == {"token": "abc"}


async def test_a_completed_form_is_reset_without_masks(tab):
    await start(tab, name="Ada", token="abc")
    await tab.op("form.complete", formId="f")
    await tab.op("form.reset", formId="f")
    assert tab.state["forms"]["f"]["data"] == {"name": "Ada"}


async def test_starting_data_outlives_a_restart_but_its_marked_values_no_timeout(server, tab):
    await start(tab, name="Ada", pin="sesame-pin", ssn="sesame-ssn")
    await tab.op("form.set", formId="f", field="name", value="Bob")
    await server.clock.advance(hours=1)
    await tab.sync()
    await server.restart()
    assert b"sesame" not in server.stored_bytes()
    tab = await server.tab()
    await tab.op("form.reset", formId="f")
    assert tab.state["forms"]["f"]["data"] == {"name": "Ada"}


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("form.insert", {"field": "codes", "value": "c"}),
        ("form.remove", {"field": "codes.0"}),
        ("form.start", {"formType": "t", "reset": True, "data": {"codes": ["z"]}}),
    ],
)
async def test_a_mask_does_not_hold_once_its_value_has_changed(ada, tab, op, args):
    await start(tab, codes=["a", "b"])
    seen_at = tab.seq
    await tab.op(op, formId="f", **args)
    await ada.op("form.submit", formId="f", seen={"codes": MASK}, seenAt=seen_at)
    assert ada.state["forms"]["f"].get("review") == {"codes": "changed"}
